"""Taking the clear one of a folder's readings, or naming the rivals."""

import re
from collections import Counter
from pathlib import Path

from captioner.data.names import has_photo_suffix, photo_name, split_of_name
from captioner.data.readers.entries import (
    CaptionEntry,
    NotCaptionsError,
    Reading,
    Request,
    UnknownColumnsError,
    first_few,
    spread,
)
from captioner.errors import CaptionerError

USUAL_NAME = re.compile(r"(captions|metadata)\.\w+|dataset_\w+\.json", re.IGNORECASE)
ADD_CAPTIONS = "Add a CSV file with image and caption columns, or a .txt beside each photo."

Refusals = dict[Path, CaptionerError]  # why each other file could not be read


def clear_reading(folder: Path, readings: list[Reading], refusals: Refusals, request: Request) -> Reading:
    fitting = readings
    if len(fitting) > 1:
        fitting = [reading for reading in fitting if _names_photos(reading, request)] or fitting
        fitting = [reading for reading in fitting if not _seems_results(reading)] or fitting
        fitting = _without_repeats(_with_splits_joined(_without_repeats(fitting)))
    usual = _usually_named(fitting, folder)
    _raise_faults(refusals, fitting, has_usual_name=bool(usual))
    fitting = usual or fitting
    if not fitting:
        hints = sorted(refusals.values(), key=lambda refusal: not isinstance(refusal, UnknownColumnsError))
        raise NotCaptionsError(f"Found no captions in {folder}. {hints[0] if hints else ADD_CAPTIONS}")
    if len(fitting) > 1:
        rivals = "; ".join(reading.label for reading in fitting[:10])
        remedy = "Give the file to use in place of the folder"
        if any(reading.is_sidecars for reading in fitting):
            remedy += ", or choose those beside the photos with --caption-column .txt (or .caption)"
        raise CaptionerError(f"{folder} has several caption files that differ: {rivals}. {remedy}.")
    (chosen,) = fitting
    chosen.passed_over += [reading.label for reading in readings if reading.files[0] not in chosen.files]
    return chosen


def depth_in(folder: Path, path: Path) -> int:
    """0 for a file at the top of `folder`."""
    return len(path.parts) - len(folder.parts) - 1


def _entries(reading: Reading) -> list[tuple[str, CaptionEntry]]:
    """Each with its split."""
    return [(part.split or entry.split, entry) for part in reading.parts for entry in part.entries]


def _names_photos(reading: Reading, request: Request) -> bool:
    """A split whose photos are all missing counts, so that they are reported."""
    (part,) = reading.parts
    names = [photo_name(entry.name) for entry in spread(part.entries)]
    return any(request.is_photo_name(name) or (part.split and has_photo_suffix(name)) for name in names)


def _seems_results(reading: Reading) -> bool:
    """It has COCO's results format, and its name does not say that it is the dataset."""
    path = reading.files[0]
    return reading.has_results_format and not USUAL_NAME.fullmatch(path.name) and not split_of_name(path.stem)


def _with_splits_joined(readings: list[Reading]) -> list[Reading]:
    """Files that are named after splits are one reading, unless two describe the same photo of a split."""
    named = [reading for reading in readings if reading.parts[0].split]
    photos = [{(split, entry.id or entry.name) for split, entry in _entries(reading)} for reading in named]
    if len(named) < 2 or max(Counter(photo for own in photos for photo in own).values()) > 1:
        return readings
    joined = Reading(
        label=first_few([reading.label for reading in named], 6),
        files=[path for reading in named for path in reading.files],
        parts=[part for reading in named for part in reading.parts],
        details=list(dict.fromkeys(detail for reading in named for detail in reading.details)),
        splits_from=named[0].splits_from,
        passed_over=list(dict.fromkeys(column for reading in named for column in reading.passed_over)),
    )
    return [joined, *(reading for reading in readings if not reading.parts[0].split)]


def _without_repeats(readings: list[Reading]) -> list[Reading]:
    """Readings with the same captions for the same names are no rivals. One that gives splits says more."""
    alike: dict[frozenset[tuple[str, str]], list[Reading]] = {}
    for reading in readings:
        content = frozenset((entry.name.strip(), entry.caption.strip()) for _, entry in _entries(reading))
        alike.setdefault(content, []).append(reading)
    kept = []
    for same in alike.values():
        by_splits: dict[frozenset[tuple[str, str]], Reading] = {}
        for reading in same:
            if reading.splits_from:
                by_splits.setdefault(frozenset((split, e.name) for split, e in _entries(reading)), reading)
        kept += list(by_splits.values()) or same[:1]
    return kept


def _usually_named(readings: list[Reading], folder: Path) -> list[Reading]:
    """`captions.csv` is the dataset, unless another table lies nearer the top or has splits that it lacks."""
    tables = [reading for reading in readings if not reading.is_sidecars]
    top = min((depth_in(folder, reading.files[0]) for reading in tables), default=0)
    usual = [
        reading
        for reading in tables
        if USUAL_NAME.fullmatch(reading.files[0].name)
        and depth_in(folder, reading.files[0]) == top
        and not (reading.has_results_format or reading.has_our_columns or reading.parts[0].split)
    ]
    lacks_splits = any(table.splits_from for table in tables) and not any(own.splits_from for own in usual)
    return [] if lacks_splits else usual


def _raise_faults(refusals: Refusals, readings: list[Reading], has_usual_name: bool) -> None:
    """A file that cannot be read must not be passed over if it may be the dataset, or one of its splits."""
    has_split_files = any(reading.parts[0].split for reading in readings)
    for path, refusal in refusals.items():
        is_faulty = not isinstance(refusal, NotCaptionsError)
        is_a_split = has_split_files and any(map(split_of_name, (path.stem, path.parent.name)))
        if is_a_split or path.stem.lower() == "captions":
            if is_faulty or isinstance(refusal, UnknownColumnsError):
                raise refusal
        elif is_faulty and not has_usual_name:
            raise refusal
