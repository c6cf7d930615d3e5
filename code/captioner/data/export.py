"""Captions as a CSV file or as a zip of sidecars. The command and the web app write the same bytes."""

import csv
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from captioner.data import sidecars
from captioner.data.cells import escape_cell

# Excel reads a file as UTF-8 only if it begins with this mark.
CSV_HEADER = "\ufeffimage,caption,confidence\r\n".encode()
NOT_TEXT = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")  # XML has no way to hold most of these


class Row(NamedTuple):
    image: str  # a path, with `/` between its parts
    caption: str
    confidence: float | None = None  # None unless the caption is fresh from a model


def one_line(caption: str) -> str:
    """With single spaces and no control codes. In a text sidecar, a second line would be a second caption."""
    return " ".join(NOT_TEXT.sub(" ", caption).split())


def csv_line(row: Row) -> bytes:
    line = io.StringIO()
    confidence = "" if row.confidence is None else f"{row.confidence:.2f}"
    csv.writer(line).writerow([escape_cell(row.image), escape_cell(one_line(row.caption)), confidence])
    return line.getvalue().encode(errors="backslashreplace")


def csv_file(rows: Iterable[Row]) -> bytes:
    return CSV_HEADER + b"".join(map(csv_line, rows))


def sidecar_zip(rows: Iterable[Row], kind: str) -> bytes:
    """Each sidecar lies at its photo's path, so that unpacking puts it beside the photo."""
    folders: dict[PurePosixPath, dict[str, str]] = defaultdict(dict)
    for row in rows:
        path = _inside_the_zip(row.image)
        folders[path.parent][path.name] = one_line(row.caption)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for folder, captions in folders.items():
            for photo, name in sidecars.names_for(captions, kind).items():
                archive.writestr(str(folder / name), sidecars.content(captions[photo], kind))
    return file.getvalue()


def _inside_the_zip(image: str) -> PurePosixPath:
    """A path that cannot lead out of the folder where the zip is unpacked."""
    parts = re.split(r"[/\\]", NOT_TEXT.sub("_", image))
    return PurePosixPath(*[part for part in parts if part.strip(".")] or ["photo"])
