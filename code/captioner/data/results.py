"""COCO's results format: a JSON list of `{"image_id", "caption"}`."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from captioner.data.readers.entries import MAX_CHARACTERS, MAX_WORDS
from captioner.data.text import read_text
from captioner.errors import CaptionerError
from captioner.files import atomic_file

ImageId = int | str
FORMAT = 'Results are one JSON list of {"image_id": ..., "caption": ...}.'


def write_results(path: Path, ids: Iterable[ImageId], captions: Iterable[str]) -> None:
    """One entry a line, in ASCII, so that any program reads the file whatever its default encoding."""
    entries = [json.dumps({"image_id": id, "caption": text}) for id, text in zip(ids, captions, strict=True)]
    with atomic_file(path) as scratch:
        scratch.write_text("[\n" + ",\n".join(entries) + "\n]\n", encoding="ascii")


def check_replaceable(path: Path) -> None:
    """Earlier results may be written over. A dataset's captions, or anything else, may not."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    with suppress(OSError, ValueError, AttributeError, TypeError):
        if all(entry.keys() == {"image_id", "caption"} for entry in json.loads(path.read_bytes())):
            return
    raise CaptionerError(f"{path} exists and is not a results file. Choose another name.")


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
    return results


def references_for(
    ids: Iterable[ImageId], references: Mapping[ImageId, list[str]], source: Path
) -> list[list[str]]:
    """The references, read from `source`, of each id. `"42"` and `42` name the same image."""
    by_text = {str(id): captions for id, captions in references.items()}
    found = {id: references.get(id) or by_text.get(str(id), []) for id in ids}
    if missing := [id for id, captions in found.items() if not captions]:
        raise CaptionerError(
            f"{source} has no captions for {len(missing):,} of the {len(found):,} results, such as image "
            f"{missing[0]!r}. Its ids look like {next(iter(references), None)!r}. "
            "Give the references of these images, or remove their results."
        )
    return list(found.values())


def _entries(path: Path) -> list[object]:
    try:
        entries = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise CaptionerError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). {FORMAT}") from None
    except (ValueError, RecursionError):
        raise CaptionerError(f"{path} has an endless number or nesting. {FORMAT}") from None
    if not isinstance(entries, list):
        raise CaptionerError(f"{path} is not a list. {FORMAT} Give results first and references second.")
    if not entries:
        raise CaptionerError(f"{path} holds no results. {FORMAT}")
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
    return id.strip() if isinstance(id, str) else id, caption
