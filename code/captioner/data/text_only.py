"""Captions that have no photo."""

import json
from pathlib import Path

from captioner.data.text_files import read_text
from captioner.errors import CaptionerError


def read_text_only(path: Path) -> list[tuple[str, ...]]:
    """The captions of each missing photo: one a line, or in a .jsonl file a list of them under "captions"."""
    lines = [(number, line.strip()) for number, line in enumerate(read_text(path).split("\n"), start=1)]
    is_json = path.suffix.lower() == ".jsonl"
    groups = [
        _listed(line, f"{path}, line {number}") if is_json else (line,) for number, line in lines if line
    ]
    if not groups:
        raise CaptionerError(f"--text: {path} holds no caption. Write one a line.")
    return groups


def _listed(line: str, place: str) -> tuple[str, ...]:
    try:
        captions = json.loads(line)["captions"]
    except (ValueError, KeyError, TypeError):
        captions = None
    if not (isinstance(captions, list) and captions and all(isinstance(one, str) for one in captions)):
        raise CaptionerError(f'{place} is not of the form {{"captions": ["A dog.", "A puppy."]}}.')
    return tuple(captions)
