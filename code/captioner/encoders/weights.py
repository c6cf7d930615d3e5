"""Pretrained files, from the model hub or from the folder that `$CAPTIONER_WEIGHTS` names."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from captioner.console import notice
from captioner.errors import CaptionerError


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
        remedy = f"Go online, or set CAPTIONER_WEIGHTS to a folder that holds {inside}."
        try:
            path = hf_hub_download(
                self.repository, self.name, revision=self.revision, force_download=isinstance(cached, str)
            )
        except Exception as error:  # the hub's client passes on those of its HTTP library too
            raise CaptionerError(
                f"Cannot download {self.repository} ({type(error).__name__}). {remedy}"
            ) from error
        if not self.matches(Path(path)):
            raise CaptionerError(f"The download of {self.repository} is damaged. {remedy}")
        for companion in self.companions:
            companion.fetch()
        return Path(path)

    def matches(self, path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256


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
