"""Pretrained files, from the model hub or from the folder that `$CAPTIONER_WEIGHTS` names."""

import errno
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from captioner.console import notice
from captioner.errors import CaptionerError

DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class HubFile:
    repository: str
    revision: str
    sha256: str
    name: str = "model.safetensors"
    companions: tuple["HubFile", ...] = ()  # downloaded with it, so that they too are there offline

    def fetch(self) -> Path:
        """A checked local copy. The hub is contacted only if there is none."""
        inside = Path(self.repository.split("/")[1], self.name)
        if folder := os.environ.get("CAPTIONER_WEIGHTS"):
            if not self.matches(folder / inside):
                raise CaptionerError(
                    f"{folder / inside} is missing or is not {self.name} of {self.repository} "
                    f"(revision {self.revision[:8]}). Put that file there, or unset CAPTIONER_WEIGHTS."
                )
            return folder / inside

        from huggingface_hub import hf_hub_download, logging, try_to_load_from_cache

        cached = try_to_load_from_cache(self.repository, self.name, revision=self.revision)
        if isinstance(cached, str) and self.matches(Path(cached)):
            return Path(cached)
        notice(f"Downloading {self.name} of {self.repository}.")
        logging.set_verbosity_error()
        by_hand = f"Or set CAPTIONER_WEIGHTS to a folder that holds {inside}."
        try:
            path = hf_hub_download(
                self.repository, self.name, revision=self.revision, force_download=isinstance(cached, str)
            )
        except Exception as error:  # the hub's client passes on those of its HTTP library too
            raise CaptionerError(
                f"Cannot download {self.repository}: {_cause_and_remedy(error)} {by_hand}"
            ) from error
        if not self.matches(Path(path)):
            raise CaptionerError(f"The download of {self.repository} is damaged. Try again. {by_hand}")
        for companion in self.companions:
            companion.fetch()
        return Path(path)

    def matches(self, path: Path) -> bool:
        if not path.is_file():
            return False
        try:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256
        except OSError as error:
            raise CaptionerError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error


def _cause_and_remedy(error: BaseException) -> str:
    """The hub's client wraps most failures in one that blames the connection, so look at those beneath."""
    from huggingface_hub import constants

    causes, folder = list(_causes(error)), constants.HF_HUB_CACHE
    text = " ".join(map(str, causes))  # its native downloader passes on only the system's words
    responses = [response for cause in causes if (response := getattr(cause, "response", None)) is not None]
    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set. Unset it."
    if any(os.strerror(code) in text for code in DISK_IS_FULL):
        return f"there is no room in {folder}. Free some space, or set HF_HOME to a folder on another disk."
    for cause in causes:
        if isinstance(cause, OSError) and (cause.filename or cause.errno in (errno.ENOLCK, errno.ENOSYS)):
            return f"{folder} cannot be written ({cause.strerror}). Set HF_HOME to a local, writable folder."
    if "CERTIFICATE_VERIFY_FAILED" in text:
        return "the hub's certificate is not trusted. Behind a proxy, set SSL_CERT_FILE to its certificate."
    if responses:
        status = responses[0].status_code
        return f"the hub answered with status {status}. Try again later, and check HF_TOKEN and any proxy."
    reason = str(causes[-1]).strip(" .") or type(causes[-1]).__name__
    if any(isinstance(cause, OSError) for cause in causes):
        return f"the hub cannot be reached ({reason}). Go online."
    return f"{reason}. Try again."


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


@dataclass(frozen=True)
class Weights:
    """The tensors of a safetensors file whose names begin with `prefix`, each read when it is asked for."""

    path: Path
    prefix: str = ""

    def __truediv__(self, name: str | int) -> "Weights":
        return Weights(self.path, f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> np.ndarray:
        from safetensors import safe_open

        with safe_open(self.path, "numpy") as file:
            return file.get_tensor(self.prefix + name)
