"""JSON, as a table: COCO's and Karpathy's files, JSON Lines, lists of objects, and objects keyed by photo."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from captioner.data.names import SPLIT_WORDS, has_photo_suffix
from captioner.data.readers.columns import choose_columns, is_caption_name, is_image_name
from captioner.data.readers.entries import NotCaptionsError, Reading, Request, first_few, most, spread
from captioner.data.readers.nested import CHAT_KEYS, are_objects, as_row
from captioner.data.readers.table import Table
from captioner.errors import CaptionerError

SUFFIXES = (".json", ".jsonl", ".ndjson")
JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')
GAP = re.compile(r"[\s\ufeff]*")
EXAMPLE = '{"image": "dog.jpg", "caption": "A dog."}'
MAX_KEYS = 200


def is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() in SUFFIXES or JSON_START.match(text) is not None


def read_json(path: Path, text: str, request: Request) -> Reading:
    values = list(_values(path, text))
    if len(values) == 1:
        items = _items(path, values[0][1], request)
        table = _table(path, items, list(range(1, len(items) + 1)), "item")
    else:
        table = _table(path, [value for _, value in values], [number for number, _ in values], "line")
    columns = choose_columns(table, request)
    reading = table.reading(columns)
    if set(table.names) - {"id", "score"} == {"image_id", "caption"}:
        entries = reading.parts[0].entries
        reading.has_results_format = len({entry.name for entry in entries}) == len(entries)
    return reading


def _values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with the number of the line on which it begins."""
    decoder = json.JSONDecoder(strict=False, parse_float=_number, parse_constant=lambda _: None)
    number, previous, end = 1, 0, 0
    while (gap := GAP.match(text, end)) and (start := gap.end()) < len(text):
        number += text.count("\n", previous, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            mentions_photos = re.search(r"image|file_?name|caption|\.jpe?g|\.png", text, re.IGNORECASE)
            raise (CaptionerError if mentions_photos else NotCaptionsError)(
                f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
                "Correct it, or copy the file again if it is cut off."
            ) from error
        except (RecursionError, ValueError) as error:
            raise NotCaptionsError(f"{path}, line {number}: this JSON does not hold captions.") from error
        previous = start
        yield number, value


def _number(text: str) -> int | float:
    """Data frames write the id 42 as 42.0."""
    return int(text[:-2]) if text.endswith(".0") else float(text)


def _items(path: Path, document: Any, request: Request) -> list[Any]:
    """The objects that a whole file's one value holds, one for each row."""
    match document:
        case list():
            return document
        case {"annotations": list(annotations), "images": list(images)} if are_objects(images):
            return _coco(path, annotations, images)
        case {"images": [{"sentences": _}, *_] as images} if are_objects(images):
            return [_karpathy(image) for image in images]
        case {"columns": list(names), "data": list(rows)} if all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
        case dict():
            return _items_of_object(path, document, request)
    raise NotCaptionsError(f"{path}: this JSON does not hold captions.")


def _items_of_object(path: Path, document: dict[str, Any], request: Request) -> list[Any]:
    keys = spread(list(document))
    if most(keys, has_photo_suffix):
        return _keyed(document)
    splits = [key for key in keys if key.lower() in SPLIT_WORDS and isinstance(document[key], list | dict)]
    if len(splits) > 1 or (splits and splits == keys):  # {"train": [...], "test": [...]}
        parts = [(split, _items(path, document[split], request)) for split in splits]
        return [
            item | {"split": split} if isinstance(item, dict) else item
            for split, own in parts
            for item in own
        ]
    image_key = request.choices.image_column or next(filter(is_image_name, keys), None)
    names_one_photo = isinstance(document.get(image_key or ""), str | int)
    if names_one_photo and any(is_caption_name(key) or key in CHAT_KEYS for key in keys):
        return [document]  # JSON Lines, of one line
    if image_key in document and (rows := _rows_of_columns(document)):
        return rows
    if most(keys, request.is_photo_name):
        return _keyed(document)
    if lists := [document[key] for key in keys if document[key] and are_objects(document[key])]:
        return max(lists, key=len)  # {"info": ..., "data": [...]}
    if names_one_photo:
        return [document]
    if all(isinstance(document[key], list) or key.isdigit() for key in keys):
        return _keyed(document)
    raise NotCaptionsError(
        f"{path}: its keys name no photo that is here. They are {first_few(list(map(repr, document)), 10)}. "
        "If they are photos, name their folder with --images."
    )


def _keyed(document: dict[str, Any]) -> list[Any]:
    """`{"dog.jpg": "A dog."}`, with a caption, a list of them or an object under each key."""
    return [
        {"key": key, **(value if isinstance(value, dict) else {"caption": value})}
        for key, value in document.items()
    ]


def _rows_of_columns(document: dict[str, Any]) -> list[Any]:
    """A data frame saved by columns: `{"image": [...], "caption": [...]}`. Empty if it is none."""
    if not all(isinstance(column, list | dict) for column in document.values()):
        return []
    columns = [list(column.values()) if isinstance(column, dict) else column for column in document.values()]
    if len(set(map(len, columns))) > 1:
        return []
    return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]


def _coco(path: Path, annotations: list[Any], images: list[dict[str, Any]]) -> list[Any]:
    """Each annotation, with its photo's file name and split."""
    sample = {
        key: value for item in spread(annotations) if isinstance(item, dict) for key, value in item.items()
    }
    if not any(isinstance(value, str) or "caption" in key for key, value in sample.items()):
        raise NotCaptionsError(
            f"{path} has no 'caption' annotations. Their keys are {first_few(list(map(repr, sample)), 30)}. "
            "COCO's captions are in captions_*.json."
        )
    by_id = {str(image.get("id")): image for image in images}
    for item in annotations:
        if isinstance(item, dict) and "image_id" in item:
            image = by_id.get(str(item["image_id"]), {})
            item["image_id"] = image.get("id", item["image_id"])
            item["file_name"] = image.get("file_name") or image.get("filename") or str(item["image_id"])
            item.pop("id", None)  # the annotation's own
            if "split" in image:
                item["split"] = image["split"]
    return annotations


def _karpathy(image: dict[str, Any]) -> dict[str, Any]:
    row = {key: value for key, value in image.items() if key not in ("sentids", "imgid")}
    if are_objects(sentences := image.get("sentences", [])):
        row["sentences"] = [
            own.get("raw") or " ".join(map(str, own.get("tokens") or ())) for own in sentences
        ]
    return row


def _table(path: Path, items: Sequence[Any], numbers: list[int], unit: str) -> Table:
    if items and all(isinstance(item, list) for item in items):
        width = max(map(len, items))
        rows = [(*item, *[None] * (width - len(item))) for item in items]
        return Table(path, [str(i + 1) for i in range(width)], rows, numbers, unit, has_header=False)
    flat: list[dict[str, Any]] = []
    names: dict[str, Any] = {}  # in order of first appearance
    for number, item in zip(numbers, items, strict=True):
        if not isinstance(item, dict):
            error = CaptionerError if flat else NotCaptionsError
            raise error(f"{path}, {unit} {number}: expected an object such as {EXAMPLE}.")
        flat.append(as_row(item))
        names |= flat[-1]
    if not names or len(names) > MAX_KEYS:
        raise NotCaptionsError(f"{path} holds no captions.")
    spellings = {name.lower(): name for name in reversed(names)}
    if len(spellings) < len(names) and not any(len({key.lower() for key in row}) < len(row) for row in flat):
        flat = [{spellings[key.lower()]: value for key, value in row.items()} for row in flat]
        names = dict.fromkeys(reversed(spellings.values()))
    return Table(path, list(names), [tuple(map(item.get, names)) for item in flat], numbers, unit, noun="key")
