"""The run folder: a trained decoder, and all that is needed to use it or to train it further.

`run.json` describes the run and names its arrays, which lie in safetensors files named after their
content. Those are written first and `run.json` is replaced last, so a reader never meets a half-saved run.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from captioner import course
from captioner.console import notice
from captioner.data.dataset import Origin
from captioner.data.tokenizers import Tokenizer
from captioner.errors import CaptionerError
from captioner.files import PARTIAL, atomic_file, check_writable, locked, writing
from captioner.locations import MANIFEST, find_run
from captioner.options.training import Options
from captioner.runtime.source import source_digest
from captioner.storage.run_migration import command_of_version_1, from_version_1

FORMAT = "captioner run"
VERSION = 2
LOCK = ".lock"
ARRAY_FILES = ("weights", "statistics", "probe", "checkpoint")
OURS = re.compile(rf"({'|'.join(ARRAY_FILES)})-[0-9a-f]{{16}}\.safetensors|\..*{re.escape(PARTIAL)}")

Arrays = dict[str, np.ndarray]


@dataclass
class Epoch:
    stage: str  # "likelihood" or "self-critical"
    seconds: float
    loss: float | None = None
    accuracy: float | None = None
    val_loss: float | None = None
    val_accuracy: float | None = None
    reward: float | None = None  # mean CIDEr-D of the samples, times 100
    val_cider: float | None = None


@dataclass(frozen=True)
class CourseDecoder:
    """A class of `decoder.py`, which `assignment.py` trained in place of the toolkit's own."""

    name: str
    arguments: dict[str, Any]  # of its constructor
    equals_toolkit: bool = False  # the toolkit's decoder of the run's type computes the same


@dataclass
class ModelSpec:
    """All that it takes to build an untrained decoder."""

    options: Options
    vocab_size: int
    window_size: int
    feature_shape: tuple[int, ...]  # cells, width
    course_decoder: CourseDecoder | None = field(default=None, kw_only=True)

    @property
    def noun_count(self) -> int:
        return 0

    @property
    def has_steps(self) -> bool:
        """Whether it can be run a word at a time, and so be converted to a graph or trained further."""
        return self.course_decoder is None or self.course_decoder.equals_toolkit

    def used_options(self) -> dict[str, Any]:
        """The options that had an effect. Those of a student's own decoder are its constructor's."""
        used = self.options.used()
        if self.has_steps or self.course_decoder is None:
            return used
        training = {name: value for name, value in used.items() if name not in self.options.architecture}
        return training | {k: v for k, v in self.course_decoder.arguments.items() if k != "vocab_size"}


@dataclass
class Run(ModelSpec):
    """A decoder with its weights, and what it was trained on."""

    vocabulary: Tokenizer | None  # None for a model that was trained on bare arrays
    encoder: str | None
    origin: Origin | None
    weights: Arrays = field(default_factory=dict)  # of the best epoch
    statistics: Arrays = field(default_factory=dict)  # of the training captions and photos
    probe: Arrays = field(default_factory=dict)  # how `weights` answer a fixed input; see `models.probe`
    checkpoint: Arrays = field(default_factory=dict)  # what --resume needs; empty once the run has finished
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0  # counted from 1
    parameters: int = 0
    further_origins: list[Origin] = field(default_factory=list)  # of its other datasets, and of --text
    command: str = "train"  # or "assignment"

    @property
    def noun_count(self) -> int:
        return len(self.vocabulary.nouns) if self.vocabulary else 0

    @property
    def tokenizer(self) -> Tokenizer:
        if self.vocabulary is None:
            raise CaptionerError("This run was saved without its words. Train it from a data.p or a store.")
        return self.vocabulary

    @property
    def decoder_identity(self) -> str:
        """A cache key for what the decoder computes: its code, its shape and its weights."""
        files = [course.FOLDER / "layers.py", course.FOLDER / "transformer.py"]
        if self.course_decoder:
            files += sorted(course.decoder_folder().glob("*.py"))
        shape = self.options.decoder, self.course_decoder, self.window_size
        return f"{source_digest('models', *files)} {shape} {arrays_digest(self.weights)}"

    @property
    def finished(self) -> bool:
        return not self.checkpoint

    @classmethod
    def open(cls, path: Path | str) -> "Run":
        """`path` may also be the word `shipped`."""
        folder = find_run(path)
        try:
            saved, arrays = _read(folder)
            if saved["version"] == 1:
                saved, arrays = from_version_1(saved, arrays)
            return cls(
                options=Options.of(**saved["options"]),
                course_decoder=saved["course_decoder"] and CourseDecoder(**saved["course_decoder"]),
                feature_shape=tuple(saved["feature_shape"]),
                vocabulary=saved["tokenizer"] and Tokenizer.from_json(saved["tokenizer"]),
                origin=saved["origin"] and Origin(**saved["origin"]),
                further_origins=[Origin(**origin) for origin in saved.get("further_origins", [])],
                history=[Epoch(**epoch) for epoch in saved["history"]],
                **{
                    key: saved[key]
                    for key in ("vocab_size", "window_size", "encoder", "best_epoch", "parameters", "command")
                },
                **arrays,
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise CaptionerError(
                f"The run {folder} is damaged ({error}). Restore it or train again."
            ) from error

    @classmethod
    def open_for_use(cls, path: Path | str) -> "Run":
        """As `open`, but says so if the training has not ended."""
        run = cls.open(path)
        if not run.finished:
            notice(f"{path} is unfinished, at epoch {len(run.history)}. `captioner train --resume` goes on.")
        return run

    def save(self, folder: Path) -> None:
        """Write into a folder that is `claimed`."""
        files = {
            kind: _write_arrays(folder, kind, getattr(self, kind))
            for kind in ARRAY_FILES
            if getattr(self, kind)
        }
        saved = {
            "format": FORMAT,
            "version": VERSION,
            "command": self.command,
            "options": self.options.as_dict(),
            "course_decoder": self.course_decoder and asdict(self.course_decoder),
            **{key: getattr(self, key) for key in ("vocab_size", "window_size", "feature_shape", "encoder")},
            "origin": self.origin and asdict(self.origin),
            "further_origins": [asdict(origin) for origin in self.further_origins],
            "parameters": self.parameters,
            "best_epoch": self.best_epoch,
            "history": [{k: v for k, v in asdict(epoch).items() if v is not None} for epoch in self.history],
            "files": files,
            "tokenizer": self.vocabulary and self.vocabulary.to_json(),
        }
        with atomic_file(folder / MANIFEST) as scratch:
            scratch.write_text(json.dumps(saved, indent=1) + "\n")
        for stale in folder.iterdir():
            if OURS.fullmatch(stale.name) and stale.name not in files.values():
                stale.unlink()


def is_run(folder: Path) -> bool:
    try:
        return bool(_manifest(folder))
    except (OSError, ValueError):
        return False


def written_by(folder: Path) -> str:
    """The `command` of the run in `folder`, even if its arrays are damaged."""
    saved = _manifest(folder)
    return saved.get("command") or command_of_version_1(saved)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the sole right to write a run in `folder`, which must be new, empty or a run already."""
    with writing(folder):
        if folder.exists() and not (is_run(folder) or _is_unused(folder)):
            raise CaptionerError(f"{folder} exists and is not a run. Choose a new or an empty folder.")
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / LOCK):
        check_writable(folder)
        yield


def arrays_digest(arrays: Arrays) -> str:
    """Arrays are read in place, since every caption waits for this."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def _is_unused(folder: Path) -> bool:
    """Empty, but for what a run leaves behind if it is killed before its first save."""
    return folder.is_dir() and all(
        path.name in (LOCK, ".DS_Store") or OURS.fullmatch(path.name) for path in folder.iterdir()
    )


def _manifest(folder: Path) -> dict:
    saved = json.loads((folder / MANIFEST).read_bytes())
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise ValueError(f"its {MANIFEST} is not one of ours")
    return saved


def _read(folder: Path) -> tuple[dict, dict[str, Any]]:
    """The manifest and its arrays. A run that is being trained may replace them in between."""
    saved = _manifest(folder)
    if saved["version"] > VERSION:
        raise CaptionerError(f"{folder} was saved by a later captioner. Upgrade to open it.")
    try:
        return saved, {kind: _read_arrays(folder, kind, name) for kind, name in saved["files"].items()}
    except FileNotFoundError:
        if _manifest(folder)["files"] == saved["files"]:
            raise
        return _read(folder)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _write_arrays(folder: Path, kind: str, arrays: Arrays) -> str:
    content = safetensors.numpy.save(arrays)
    path = folder / f"{kind}-{_digest(content)}.safetensors"
    with atomic_file(path) as scratch:
        scratch.write_bytes(content)
    return path.name


def _read_arrays(folder: Path, kind: str, name: str) -> Arrays:
    content = (folder / Path(name).name).read_bytes()
    if name != f"{kind}-{_digest(content)}.safetensors":
        raise ValueError(f"{name} is cut off or changed")
    return safetensors.numpy.load(content)
