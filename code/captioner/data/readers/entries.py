"""What every format is read into: entries, which are then gathered into one record a photo."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from captioner.console import notice
from captioner.errors import CaptionerError

MAX_WORDS = 1000
MAX_CHARACTERS = 20 * MAX_WORDS  # for scripts that put no spaces between words
CONTROL_CODES = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x1b\ufeff]")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


class NotCaptionsError(CaptionerError):
    """The file is something else altogether, as opposed to a caption file with a fault."""


class Entry(NamedTuple):
    name: str  # the photo, as the file writes it
    caption: str
    place: str  # the file and line, for messages
    split: str = ""
    id: int | str | None = None


@dataclass
class Record:
    name: str
    id: int | str
    place: str
    split: str = ""  # empty where the dataset gives none
    captions: list[str] = field(default_factory=list)


def file_name(name: str) -> str:
    return name.rpartition("/")[2]


def report_skipped(what: str, examples: Sequence[str]) -> None:
    if examples:
        more = ", ..." if len(examples) > 3 else ""
        notice(f"Skipped {len(examples)} {what}: {', '.join(examples[:3])}{more}")


def gather(entries: Iterable[Entry]) -> list[Record]:
    """One record a photo, in order of first appearance."""
    records: dict[str, Record] = {}
    empty = []
    for entry in entries:
        caption = _checked_caption(entry)
        if not caption:
            empty.append(entry.place)
            continue
        name = entry.name.strip().replace("\\", "/").removeprefix("./")
        if not name:
            raise CaptionerError(f"{entry.place}: this caption names no image. Fill in its file name.")
        if name not in records:
            records[name] = Record(name, file_name(name) if entry.id is None else entry.id, entry.place)
        records[name].captions.append(caption)
        if entry.split.strip():
            _set_split(records[name], entry)
    report_skipped("empty caption(s)", empty)
    uses = Counter(record.id for record in records.values())
    for record in records.values():
        if uses[record.id] > 1:
            record.id = record.name
    return list(records.values())


def _checked_caption(entry: Entry) -> str:
    words = CONTROL_CODES.sub("", entry.caption).split(maxsplit=MAX_WORDS)
    caption = " ".join(words)
    if len(words) > MAX_WORDS or len(caption) > MAX_CHARACTERS:
        raise CaptionerError(
            f"{entry.place}: a caption may have at most {MAX_WORDS:,} words "
            f"({MAX_CHARACTERS:,} characters). Shorten or remove this one."
        )
    return unicodedata.normalize("NFC", caption.encode(errors="replace").decode())


def _set_split(record: Record, entry: Entry) -> None:
    split = SPLIT_NAMES.get(entry.split.strip().lower())
    if split is None:
        raise CaptionerError(f"{entry.place}: unknown split {entry.split[:40]!r}. Use train, val or test.")
    if record.split not in ("", split):
        raise CaptionerError(
            f"{entry.place}: {record.name} is in both {record.split} and {split}. Keep it in one split."
        )
    record.split = split
