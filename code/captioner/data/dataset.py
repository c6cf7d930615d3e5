"""What every dataset comes down to: photos, each in one split, with their raw captions."""

from dataclasses import dataclass, fields
from pathlib import Path

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Photo:
    path: Path
    split: str  # one of SPLITS
    captions: tuple[str, ...]
    id: int | str  # the dataset's own id, or else the file name; unique within a dataset
    split_given: bool = True  # False where we drew the split, and the dataset did not give it


@dataclass(frozen=True)
class Choices:
    """The user's answers where a caption file can be read in several ways. None leaves it to the reader."""

    image_column: str | None = None
    caption_column: str | None = None
    split_column: str | None = None
    encoding: str | None = None


CHOICE_NAMES = tuple(field.name for field in fields(Choices))


@dataclass(frozen=True)
class Origin:
    """Where a run's data was, how it was read, and what it held."""

    path: str
    fingerprint: str = ""
    images: str | None = None
    limit: int | None = None
    image_column: str | None = None
    caption_column: str | None = None
    split_column: str | None = None
    encoding: str | None = None

    @property
    def choices(self) -> dict[str, str]:
        """Those that the user made, as keywords for `read_dataset`."""
        return {name: value for name in CHOICE_NAMES if (value := getattr(self, name))}
