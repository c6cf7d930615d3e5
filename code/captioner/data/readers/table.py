"""Rows under named columns, which is what CSV and JSON files both come down to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from captioner.data.names import SPLIT_WORDS
from captioner.data.readers.captions import captions_in
from captioner.data.readers.entries import CaptionEntry, Reading, ReadingPart, spread
from captioner.errors import CaptionerError

WHOLE_NUMBER = re.compile("[0-9]{1,18}")
SPLIT_CELLS = {"": "", "hold-out": SPLIT_WORDS["holdout"], "held-out": SPLIT_WORDS["heldout"], **SPLIT_WORDS}
# Those of `captioner caption --csv` and `--json`.
OUR_COLUMNS = {"image", "caption", "confidence"}

Row = tuple[Any, ...]  # the garbage collector passes over tuples of text, which matters for a million


class Columns(NamedTuple):
    """Where each thing is in a row."""

    image: int
    captions: tuple[int, ...]  # several in a table with `caption_1`, `caption_2`, ...
    split: int | None = None
    id: int | None = None
    folder: int | None = None
    passed_over: tuple[int, ...] = ()  # others with sentences


@dataclass
class Table:
    path: Path
    names: list[str]
    rows: list[Row]
    numbers: list[int]  # of each row's line or item, for messages
    unit: str = "line"
    noun: str = "column"  # JSON has keys
    has_header: bool = True  # without one, the columns are named 1, 2, ...
    _samples: dict[int, list[Any]] = field(default_factory=dict)

    def sample(self, column: int) -> list[Any]:
        """Some of a column's filled cells, taken evenly from top to bottom."""
        if column not in self._samples:
            self._samples[column] = _filled(spread(self.rows), column) or spread(_filled(self.rows, column))
        return self._samples[column]

    def reading(self, columns: Columns) -> Reading:
        def named(*chosen: int | None) -> str:
            return " and ".join(self.column_label(column) for column in chosen if column is not None)

        return Reading(
            label=self.path.name,
            files=[self.path],
            parts=[ReadingPart(list(self._entries(columns)), self.path.parent)],
            details=[
                f"photos in {named(columns.folder, columns.image)}",
                f"captions in {named(*columns.captions)}",
            ],
            splits_from="" if columns.split is None else named(columns.split),
            passed_over=[self.column_label(column) for column in columns.passed_over],
            has_our_columns=set(self.names) - {"error"} == OUR_COLUMNS,
        )

    def column_label(self, column: int) -> str:
        return repr(self.names[column]) if self.has_header else f"column {self.names[column]}"

    def _entries(self, columns: Columns) -> Iterator[CaptionEntry]:
        prefix = f"{self.path}, {self.unit} "
        for number, row in zip(self.numbers, self.rows, strict=True):
            place = f"{prefix}{number}"
            try:
                name, photo_id = self._name_and_id(row, columns)
                split = (
                    "" if columns.split is None else split_in(row[columns.split], self.names[columns.split])
                )
                captions = _captions_of(row, columns)
            except ValueError as error:
                raise CaptionerError(f"{place}: {error}. Correct or remove this {self.unit}.") from None
            if split is None:
                raise CaptionerError(
                    f"{place}: unknown split {row[columns.split or 0]!r:.40}. "
                    "Use train, val or test, or add --split-column none."
                )
            for caption in captions or [""]:
                yield CaptionEntry(name, caption, place, split, photo_id)

    def _name_and_id(self, row: Row, columns: Columns) -> tuple[str, int | str]:
        cell = row[columns.image]
        name = name_in(cell)
        if columns.folder is not None and (folder := name_in(row[columns.folder]).strip().rstrip("/\\")):
            name = f"{folder}/{name.strip()}"
        if columns.id is None:
            return name, cell if isinstance(cell, int) else ""
        if isinstance(photo_id := row[columns.id], int):
            return name, photo_id
        given = name_in(photo_id).strip()
        is_number = self.noun == "column" and WHOLE_NUMBER.fullmatch(given)  # JSON says so itself
        return name, int(given) if is_number else given


def split_in(cell: Any, column_name: str) -> str | None:
    """The split that a cell names: "" if it is blank, and None if it is no split's name."""
    text = "" if cell is None else str(cell).strip().lower()
    if text in SPLIT_CELLS:
        return SPLIT_CELLS[text]
    answer = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}.get(text)
    asked = re.fullmatch(r"is[ _]?(train|test)", column_name.strip().lower())
    if asked and answer is not None:
        return "test" if answer == (asked[1] == "test") else "train"
    return None


def name_in(cell: Any) -> str:
    """Raises ValueError if `cell` cannot be a photo's name."""
    if isinstance(cell, str):
        return cell
    match cell:
        case None:
            return ""
        case [str(name)]:
            return name
        case int() if not isinstance(cell, bool):
            return str(cell)
    raise ValueError(f"expected the name of one photo, but found {cell!r:.60}")


def _captions_of(row: Row, columns: Columns) -> list[str]:
    if len(columns.captions) == 1:
        return captions_in(row[columns.captions[0]])
    return [text for i in columns.captions for text in captions_in(row[i]) if text.strip()]


def _filled(rows: list[Row], column: int) -> list[Any]:
    cells = (row[column] for row in rows if column < len(row))
    return [cell for cell in cells if cell not in (None, []) and (not isinstance(cell, str) or cell.strip())]
