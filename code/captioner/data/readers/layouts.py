"""Telling from a folder or a file which format it holds."""

import re
from collections.abc import Iterator
from pathlib import Path

from captioner.data.folders import is_photo, levels
from captioner.data.readers import flickr, objects, sentences, tables
from captioner.data.readers.entries import SPLIT_NAMES, Entry, NotCaptionsError
from captioner.data.text import read_text
from captioner.errors import CaptionerError

COCO = r"captions_(train|val)\d*\.json"
WELL_KNOWN = (  # in order of precedence
    r"flickr8k\.token\.txt|.*\.token",
    COCO,
    r"(captions|metadata)\.(txt|csv|tsv|jsonl?)|results\.csv|dataset_\w+\.json",
)
SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson")
SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")


def read_file(path: Path) -> list[Entry]:
    if path.suffix.lower() in SPREADSHEETS:
        raise NotCaptionsError(f"{path} is a spreadsheet. Save it as CSV.")
    if is_photo(path) or path.suffix.lower() in (".zip", ".gz", ".tar"):
        raise NotCaptionsError(f"{path} is not a caption file. Give the dataset's unpacked folder.")
    text = read_text(path)
    if objects.is_json(path, text):
        return list(objects.read_json(path, text))
    read = flickr.read_tokens if flickr.is_token_file(text) else tables.read_table
    return list(read(path, text))


def read_folder(folder: Path, images: Path | None) -> tuple[list[Entry], Path]:
    """The captions of the dataset in `folder`, and the folder in which their file was found."""
    nested = levels(folder)
    top, below = _caption_files(next(nested)), _caption_files(next(nested, []))
    for pattern in WELL_KNOWN:
        for files in (top, below):
            if known := [path for path in files if re.fullmatch(pattern, path.name.lower())]:
                return _joined(folder, {path: read_file(path) for path in known})
    if entries := list(sentences.pascal(folder)):
        return entries, folder
    refusals: list[CaptionerError] = []
    if readable := dict(_readable(top, refusals)):
        return _joined(folder, readable)
    if entries := list(sentences.beside_photos(folder, images or folder)):
        return entries, folder
    if readable := dict(_readable(below, refusals)):
        return _joined(folder, readable)
    hint = (
        refusals[0]
        if refusals
        else "Add a CSV file with image and caption columns, or a .txt beside each photo."
    )
    raise NotCaptionsError(f"Found no captions in {folder}. {hint}")


def _caption_files(files: list[Path]) -> list[Path]:
    """Those that might describe a whole dataset, which a file named after one photo does not."""
    photos = {str(name).lower() for path in files if is_photo(path) for name in (path, path.with_suffix(""))}
    candidates = [path for path in files if path.suffix.lower() in (*SUFFIXES, *SPREADSHEETS, ".token")]
    return [path for path in candidates if str(path.with_suffix("")).lower() not in photos]


def _readable(files: list[Path], refusals: list[CaptionerError]) -> Iterator[tuple[Path, list[Entry]]]:
    for path in files:
        try:
            if entries := read_file(path):
                yield path, entries
        except NotCaptionsError as refusal:
            refusals.append(refusal)


def _joined(folder: Path, files: dict[Path, list[Entry]]) -> tuple[list[Entry], Path]:
    """One file's captions, or those of several files that are each named after a split."""
    first = next(iter(files))
    if len(files) == 1:
        return files[first], first.parent
    splits = {path: _split_in_name(path.relative_to(folder)) for path in files}
    if "" in splits.values() or len(set(splits.values())) < len(files):
        names = ", ".join(str(path.relative_to(folder)) for path in list(files)[:5])
        raise CaptionerError(f"{folder} has several caption files ({names}). Name the one to use.")
    if re.fullmatch(COCO, first.name.lower()):  # COCO's test captions are not public
        splits = {path: "test" if split == "val" else split for path, split in splits.items()}
    entries = []
    for path, split in splits.items():
        prefix = (
            f"{path.parent.name}/"
            if path.parent != folder and path.parent.name.lower() in SPLIT_NAMES
            else ""
        )
        entries += [entry._replace(name=prefix + entry.name, split=split) for entry in files[path]]
    return entries, folder


def _split_in_name(path: Path) -> str:
    words = re.findall("[a-z]+", str(path).lower())
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), "")
