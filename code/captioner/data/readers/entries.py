"""What every format is read into: a reading, whose entries are then gathered into one record a photo."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from captioner.console import notice
from captioner.data.dataset import Choices
from captioner.data.names import photo_name
from captioner.data.text import CONTROL_CODES, MAX_CHARACTERS, MAX_WORDS, without_markers
from captioner.errors import CaptionerError

T = TypeVar("T")

SAMPLE_SIZE = 100


class NotCaptionsError(CaptionerError):
    """The file is something else altogether, as opposed to a caption file with a fault."""


class UnknownColumnsError(NotCaptionsError):
    """The file may well hold captions, but its columns do not say where."""


class Request(NamedTuple):
    """What a reader knows besides the file."""

    choices: Choices
    is_photo_name: Callable[[str], bool]  # whether a cell names a photo that is known to exist
    results: Path | None = None  # the file that is being scored, if any
    for_scoring: bool = False  # whether the captions will be references


class CaptionEntry(NamedTuple):
    name: str  # the photo, as the file writes it
    caption: str
    place: str  # the file and line, for messages
    split: str = ""
    id: int | str = ""  # empty where the dataset gives none


@dataclass
class ReadingPart:
    """The entries of one caption file, or of all the text files beside the photos."""

    entries: list[CaptionEntry]
    home: Path  # the folder from which their names start
    split: str = ""  # that of every entry, where the file is named after one


@dataclass
class Reading:
    """One way to read a dataset."""

    label: str  # what messages call it
    files: list[Path]
    parts: list[ReadingPart]
    details: list[str] = field(default_factory=list)  # the columns and the encoding
    splits_from: str = ""  # in words; empty where it gives no splits
    is_sidecars: bool = False
    has_results_format: bool = False  # COCO's, with one caption an image
    has_our_columns: bool = False  # those that `captioner caption` writes
    uncaptioned: list[str] = field(default_factory=list)  # photos that lack a text file
    passed_over: list[str] = field(default_factory=list)  # other files and columns that hold captions


@dataclass(slots=True)
class Record:
    name: str
    id: int | str
    place: str
    split: str = ""  # empty where the dataset gives none
    captions: list[str] = field(default_factory=list)
    home: Path | None = None


def report_skipped(what: str, examples: Sequence[str]) -> None:
    if examples:
        notice(f"Skipped {len(examples)} {what}: {first_few(examples)}")


def most(items: Iterable[Any], test: Callable[[Any], object]) -> bool:
    """Whether at least half pass. False if there are none."""
    passed = [bool(test(item)) for item in items]
    return 2 * sum(passed) >= len(passed) > 0


def spread(items: list[T]) -> list[T]:
    """A sample, taken evenly from first to last."""
    return items[:: len(items) // SAMPLE_SIZE + 1]


def first_few(examples: Sequence[str], count: int = 3) -> str:
    return ", ".join([*examples[:count], "..."] if len(examples) > count else examples)


def gather(reading: Reading) -> list[Record]:
    """One record for each name and split in each part, in order of first appearance."""
    gathered: list[Record] = []
    empty = []
    for part in reading.parts:
        records: dict[tuple[str, str], Record] = {}
        captions = without_markers([_checked_caption(entry) for entry in part.entries])
        for entry, caption in zip(part.entries, captions, strict=True):
            if not caption:
                empty.append(entry.place)
                continue
            key = name, split = photo_name(entry.name), part.split or entry.split
            if not name:
                raise CaptionerError(f"{entry.place}: this caption names no image. Fill in its file name.")
            if record := records.get(key):
                record.captions.append(caption)
            else:
                records[key] = Record(name, entry.id, entry.place, split, [caption], part.home)
        gathered += records.values()
    report_skipped("empty caption(s)", empty)
    return gathered


def _checked_caption(entry: CaptionEntry) -> str:
    text = entry.caption
    words = (text if text.isprintable() else CONTROL_CODES.sub("", text)).split(maxsplit=MAX_WORDS)
    caption = " ".join(words)
    if len(words) > MAX_WORDS or len(caption) > MAX_CHARACTERS:
        raise CaptionerError(
            f"{entry.place}: a caption may have at most {MAX_WORDS:,} words "
            f"({MAX_CHARACTERS:,} characters). Shorten or remove this one."
        )
    if caption.isascii():
        return caption
    return unicodedata.normalize("NFC", caption.encode(errors="replace").decode())
