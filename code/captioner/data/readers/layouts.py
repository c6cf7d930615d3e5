"""Gathering the ways to read a file or a folder."""

import re
from pathlib import Path

from captioner.data.folders import absolute, files_in, is_photo
from captioner.data.names import SUFFIX
from captioner.data.readers import delimited, objects, sidecars
from captioner.data.readers.entries import NotCaptionsError, Reading, Request
from captioner.data.readers.finder import DEPTH, PhotoFinder
from captioner.data.readers.named_splits import SplitNames
from captioner.data.readers.rivals import Refusals, clear_reading, depth_in
from captioner.data.results import is_our_results
from captioner.data.text_files import UnclearEncodingError, decode_file
from captioner.errors import CaptionerError

COCO = re.compile(r"captions_(train|val)\d*\.json", re.IGNORECASE)
# Published datasets come with other tables, which are no rivals. The Flickr authors' file comes first.
PUBLISHED = (re.compile(r"flickr8k\.token\.txt|.*\.token", re.IGNORECASE), COCO)
PHOTO_IN_BYTES = re.compile(SUFFIX.encode(), re.IGNORECASE)
SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers", ".parquet")
SUFFIXES = (".csv", ".tsv", ".txt", ".token", *objects.SUFFIXES, *SPREADSHEETS)


def read_file(path: Path, request: Request) -> Reading:
    """`path` by itself, in the split that it is named after."""
    return _read_table(path, SplitNames(path.parent).of_file(path), request)


def read_folder(folder: Path, finder: PhotoFinder, request: Request) -> Reading:
    choices, names = request.choices, SplitNames(folder)
    files = [path for path in files_in(folder, DEPTH) if not is_photo(path)]
    wants_sidecars = choices.caption_column in sidecars.SUFFIXES
    wants_table = not wants_sidecars and (choices.caption_column or choices.image_column)
    tables = [] if wants_sidecars else [path for path in files if _may_be_table(path, folder, names)]
    for pattern in PUBLISHED:
        if published := [path for path in tables if pattern.fullmatch(path.name)]:
            return clear_reading(folder, *_read_tables(published, folder, names, request), request)
    if pascal := sidecars.pascal(folder, choices):
        finder.may_be_flat = True
        return pascal
    photo_folder = finder.root if finder.root_given else absolute(folder)
    beside, used = sidecars.beside_photos(folder, files, photo_folder, choices)
    readings, refusals = _read_tables([path for path in tables if path not in used], folder, names, request)
    return clear_reading(folder, readings + ([] if wants_table else beside), refusals, request)


def _may_be_table(path: Path, folder: Path, names: SplitNames) -> bool:
    """At the top or one folder down, or deeper if it is a split's, as `data/train/metadata.jsonl` is."""
    return path.suffix.lower() in SUFFIXES and (depth_in(folder, path) <= 1 or bool(names.of_file(path)))


def _read_tables(
    paths: list[Path], folder: Path, names: SplitNames, request: Request
) -> tuple[list[Reading], Refusals]:
    readings: list[Reading] = []
    refusals: Refusals = {}
    for path in paths:
        try:
            reading = _read_human_captions(path, names.of_file(path), request)
        except CaptionerError as refusal:
            refusals[path] = refusal
        else:
            reading.label = path.relative_to(folder).as_posix()
            readings.append(reading)
    return readings, refusals


def _read_human_captions(path: Path, split: str, request: Request) -> Reading:
    """Our CSV file is written to be corrected and trained on, so it is refused only as references."""
    is_being_scored = request.results is not None and path.resolve() == request.results.resolve()
    if not is_being_scored and not is_our_results(path):
        reading = _read_table(path, split, request)
        is_draft = path.suffix.lower() == ".csv" and not request.for_scoring
        if is_draft or not reading.has_our_columns:
            return reading
    raise NotCaptionsError(f"{path} holds a model's results. To read them as captions, name that file.")


def _read_table(path: Path, split: str, request: Request) -> Reading:
    if path.suffix.lower() in SPREADSHEETS:
        raise NotCaptionsError(f"{path} is a spreadsheet. Save it as CSV.")
    if is_photo(path) or path.suffix.lower() in (".zip", ".gz", ".tar"):
        raise NotCaptionsError(f"{path} is not a caption file. Give the dataset's unpacked folder.")
    try:
        text, guess = decode_file(path, request.choices.encoding)
    except UnclearEncodingError as error:
        is_note = path.suffix.lower() == ".txt" and not PHOTO_IN_BYTES.search(path.read_bytes())
        raise (NotCaptionsError if is_note else CaptionerError)(str(error)) from None
    read = objects.read_json if objects.is_json(path, text) else delimited.read_delimited
    reading = read(path, text, request)
    reading.details += [guess] if guess else []
    (part,) = reading.parts
    if not any(entry.caption for entry in part.entries):
        raise NotCaptionsError(f"{path} holds no captions.")
    # Some libraries write `train` in every row that they save, so one value does not overrule the name.
    is_by_flag = request.choices.split_column and reading.splits_from
    if split and not is_by_flag and len({entry.split for entry in part.entries}) == 1:
        part.split, reading.splits_from = split, "file name"
    return reading
