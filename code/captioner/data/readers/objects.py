"""JSON: COCO's caption files, Karpathy's splits, JSON Lines and plain lists of objects."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from captioner.data.readers.columns import find_columns
from captioner.data.readers.entries import Entry, NotCaptionsError
from captioner.errors import CaptionerError

JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')
GAP = re.compile(r"\s*")

_columns = lru_cache(maxsize=64)(find_columns)


def is_json(path: Path, text: str) -> bool:
    return path.suffix.lower() in (".json", ".jsonl", ".ndjson") or JSON_START.match(text) is not None


def read_json(path: Path, text: str) -> Iterator[Entry]:
    values = list(_values(path, text))
    match values:
        case [(_, {"annotations": list()} as document)]:
            return _coco(path, document)
        case [(_, {"images": [{"sentences": _}, *_] as images})]:
            return _karpathy(path, images)
        case [(_, list(items))]:
            return _objects([(f"{path}, item {number}", item) for number, item in enumerate(items, start=1)])
    return _objects([(f"{path}, line {number}", item) for number, item in values])


def _values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with the number of the line on which it begins."""
    decoder = json.JSONDecoder(strict=False, parse_float=_number)
    number, previous, end = 1, 0, 0
    while (gap := GAP.match(text, end)) and (start := gap.end()) < len(text):
        number += text.count("\n", previous, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise CaptionerError(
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


def _coco(path: Path, document: dict[str, Any]) -> Iterator[Entry]:
    annotations = document["annotations"]
    if not any(isinstance(item, dict) and "caption" in item for item in annotations):
        raise NotCaptionsError(f"{path} has no 'caption' annotations. COCO's are in captions_*.json.")
    images = {}
    for number, image in enumerate(_field(document, "images", list, str(path), default=[]), start=1):
        place = f"{path}, image {number}"
        photo_id = _field(image, "id", int | str, place)
        images[str(photo_id)] = _field(image, "file_name", str, place, default=str(photo_id)), photo_id
    for number, item in enumerate(annotations, start=1):
        place = f"{path}, annotation {number}"
        photo_id = _field(item, "image_id", int | str, place)
        name, photo_id = images.get(str(photo_id), (str(photo_id), photo_id))
        yield Entry(name, _field(item, "caption", str, place, default=""), place, id=photo_id)


def _karpathy(path: Path, images: list[Any]) -> Iterator[Entry]:
    for number, image in enumerate(images, start=1):
        place = f"{path}, image {number}"
        name = _field(image, "filename", str, place)
        if folder := _field(image, "filepath", str, place, default=""):
            name = f"{folder}/{name}"
        split = _field(image, "split", str, place, default="")
        photo_id = _field(image, "cocoid", int | str, place) if "cocoid" in image else None
        for sentence in _field(image, "sentences", list, place):
            yield Entry(name, _caption(sentence, place), place, split, photo_id)


def _objects(items: list[tuple[str, Any]]) -> Iterator[Entry]:
    for index, (place, item) in enumerate(items):
        keys = tuple(item) if isinstance(item, dict) else ()
        columns = _columns(keys)
        if columns is None:
            error = CaptionerError if index else NotCaptionsError
            raise error(f'{place}: expected an object such as {{"image": "dog.jpg", "caption": "A dog."}}.')
        name = _field(item, keys[columns.image], int | str, place)
        split = "" if columns.split is None else _field(item, keys[columns.split], str, place, default="")
        photo_id = name if isinstance(name, int) else None
        if columns.id is not None:
            photo_id = _field(item, keys[columns.id], int | str, place)
        for value in (item[keys[i]] for i in columns.captions):
            for caption in value if isinstance(value, list) and value else [value or ""]:
                yield Entry(str(name), _caption(caption, place), place, split, photo_id)


def _caption(value: Any, place: str) -> str:
    match value:
        case str(text) | {"raw": str(text)}:
            return text
        case {"tokens": list(tokens)}:
            return " ".join(map(str, tokens))
    raise CaptionerError(f"{place}: expected the text of a caption, but found {value!r:.60}.")


def _field(item: Any, key: str, kind: Any, place: str, default: Any = None) -> Any:
    if not isinstance(item, dict):
        raise CaptionerError(f"{place}: expected an object with the key {key!r}.")
    value = default if item.get(key) is None else item[key]
    if not isinstance(value, kind):
        raise CaptionerError(
            f"{place}: {key!r} is missing or has the wrong type. Correct or remove this entry."
        )
    return value
