"""COCO's results format: a JSON list of `{"image_id", "caption"}`."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from captioner.data.names import photo_name, without_suffix
from captioner.data.text import CONTROL_CODES, MAX_CHARACTERS, MAX_WORDS, without_markers
from captioner.data.text_files import read_text
from captioner.errors import CaptionerError
from captioner.files import atomic_file

ImageId = int | str
FORMAT = 'Results are one JSON list of {"image_id": ..., "caption": ...}.'
OUR_START = '[\n{"image_id": '


def write_results(path: Path, ids: Iterable[ImageId], captions: Iterable[str]) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(_results_text(zip(ids, captions, strict=True)), encoding="ascii")


def _results_text(results: Iterable[tuple[ImageId, str]]) -> str:
    """One entry a line, in ASCII, so that any program reads the file whatever its default encoding."""
    entries = [json.dumps({"image_id": id, "caption": text}) for id, text in results]
    return "[\n" + ",\n".join(entries) + "\n]\n"


def is_our_results(path: Path) -> bool:
    """Whether `write_results` would write this very text. People's captions may have the same keys."""
    with (
        suppress(OSError, ValueError, KeyError, TypeError, RecursionError),
        path.open(encoding="ascii") as file,
    ):
        if (text := file.read(len(OUR_START))) == OUR_START:
            text += file.read()
            results = {entry["image_id"]: entry["caption"] for entry in json.loads(text)}
            return text == _results_text(results.items())
    return False


def read_results(path: Path) -> dict[ImageId, str]:
    """The caption of each image id, in the file's order."""
    results: dict[ImageId, str] = {}
    seen: dict[str, int] = {}
    for number, entry in enumerate(_entries(path), start=1):
        id, caption = _result(entry, place=f"{path}, entry {number}")
        first = seen.setdefault(str(id), number)
        if first != number:
            raise CaptionerError(
                f"{path}: entries {first} and {number} are both for image {id!r}. Keep one caption an image."
            )
        results[id] = caption
    return dict(zip(results, without_markers(list(results.values())), strict=True))


def references_for(
    ids: Iterable[ImageId], references: Mapping[ImageId, list[str]], source: Path
) -> list[list[str]]:
    """The references, read from `source`, of each id. `42`, `"42"` and `"042.jpg"` are alike."""
    by_text = {str(id): id for id in references}
    by_stem: dict[str, list[ImageId]] = {}
    for text, id in by_text.items():
        by_stem.setdefault(without_suffix(text), []).append(id)

    def match(text: str) -> ImageId | None:
        stem, with_suffix = without_suffix(text), by_stem.get(text, [])
        spellings = (text, *map(str, with_suffix if len(with_suffix) == 1 else ()), stem, stem.lstrip("0"))
        return next((by_text[spelling] for spelling in spellings if spelling in by_text), None)

    matches = {id: id if id in references else match(photo_name(str(id))) for id in ids}
    found = {id: [] if own is None else references[own] for id, own in matches.items()}
    if missing := [id for id, captions in found.items() if not captions]:
        raise CaptionerError(
            f"{source} has no captions for {len(missing):,} of the {len(found):,} results, such as image "
            f"{missing[0]!r}. Its ids look like {next(iter(references), None)!r}. "
            "Give the references of these images, or remove their results."
        )
    for own, count in Counter(matches.values()).most_common(1):
        if count > 1:
            raise CaptionerError(
                f"{count} results are for image {own!r} of {source}. Keep one caption an image."
            )
    return list(found.values())


def _entries(path: Path) -> list[object]:
    try:
        entries = json.loads(read_text(path), object_pairs_hook=partial(_without_repeats, path))
    except json.JSONDecodeError as error:
        raise CaptionerError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). {FORMAT}") from None
    except (ValueError, RecursionError):
        raise CaptionerError(f"{path} has an endless number or nesting. {FORMAT}") from None
    if isinstance(entries, dict) and (keyed := _keyed_by_image(entries)):
        return keyed
    if not isinstance(entries, list):
        raise CaptionerError(f"{path} is not a list. {FORMAT} Give results first and references second.")
    if not entries:
        raise CaptionerError(f"{path} holds no results. {FORMAT}")
    return entries


def _without_repeats(path: Path, pairs: list[tuple[str, object]]) -> dict[str, object]:
    """JSON would keep the last of two results under one key."""
    if len(unique := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise CaptionerError(f"{path} has the key {key!r} twice in one object. Keep one.")
    return unique


def _keyed_by_image(document: dict[str, object]) -> list[object] | None:
    """`{"a.jpg": "A dog."}`, or `{"a.jpg": ["A dog."]}` as COCO's scorers take it."""
    entries: list[object] = []
    for id, value in document.items():
        match value:
            case str(caption) | [str(caption)] | [{"caption": str(caption)}] | {"caption": str(caption)}:
                entries.append({"image_id": id, "caption": caption})
            case _:
                return None
    return entries


def _result(entry: object, place: str) -> tuple[ImageId, str]:
    if not isinstance(entry, dict):
        raise CaptionerError(f"{place} is not an object. {FORMAT}")
    for key in ("image_id", "caption"):
        if key not in entry:
            raise CaptionerError(f'{place} has no "{key}". {FORMAT}')
    id, caption = entry["image_id"], entry["caption"]
    if isinstance(id, float) and id.is_integer():  # as a data frame writes whole numbers
        id = int(id)
    if isinstance(id, bool) or not isinstance(id, ImageId):
        raise CaptionerError(f'{place}: "image_id" must be a whole number or a string.')
    if not isinstance(caption, str):
        raise CaptionerError(f'{place}: "caption" must be one string. Write "" for no caption.')
    if len(caption.split()) > MAX_WORDS or len(caption) > MAX_CHARACTERS:
        raise CaptionerError(
            f"{place} is over {MAX_WORDS:,} words or {MAX_CHARACTERS:,} characters. Shorten it."
        )
    return id.strip() if isinstance(id, str) else id, CONTROL_CODES.sub("", caption)
