"""What every dataset comes down to: photos, each in one split, with their raw captions."""

from dataclasses import dataclass
from pathlib import Path

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Photo:
    path: Path
    split: str  # one of SPLITS
    captions: tuple[str, ...]
    id: int | str  # the dataset's own id, or else the file name; unique within a dataset


@dataclass(frozen=True)
class Origin:
    """Where a run's data was, and what it held."""

    path: str
    fingerprint: str = ""
    images: str | None = None
    limit: int | None = None
