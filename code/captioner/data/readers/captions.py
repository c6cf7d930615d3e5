"""From one cell or JSON value to the captions that it holds."""

import ast
import json
import re
import warnings
from typing import Any

from captioner.data.text import is_unspaced

STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
STRINGS = re.compile(STRING, re.DOTALL)
# As JSON, Python, NumPy and PostgreSQL print a list. NumPy puts no commas between the items.
ITEMS = rf"\s*(?:(?:{STRING}|nan|NaN|None|null)\s*,?\s*)*+"
PRINTED_LIST = re.compile(rf"\[(?!\w+\]){ITEMS}\]|[({{](?={STRING},){ITEMS}[)}}]", re.DOTALL)
BROKEN_LIST = re.compile(rf"""\[\s*{STRING},\s*["']""", re.DOTALL)
NESTED_STARTS = ("[{", '[["', "[['", '{"', "{'")
TEXT_KEYS = ("raw", "caption", "text", "sentence", "tokens")
# What spreadsheets, R, pandas and databases write in place of a missing value.
MISSING = frozenset(
    ("NA", "N/A", "#N/A", "<NA>", "nan", "NaN", "None", "null", "NULL", "\\N", "#REF!", "#VALUE!")
)
FEWEST_TOKENS = 4  # a list of this many single words is one tokenized caption


def captions_in(value: Any) -> list[str]:
    """Raises ValueError if `value` is neither text nor a list of texts."""
    if isinstance(value, str):
        if value.strip() in MISSING:
            return []
        return _from_text(value) if value.lstrip().startswith(("[", "(", "{")) else [value]
    match value:
        case None:
            return []
        case list() if _is_tokenized(value):
            return [" ".join(value)]
        case list():
            return [
                text for item in value for text in ([item] if isinstance(item, str) else captions_in(item))
            ]
        case dict() if key := next((key for key in TEXT_KEYS if key in value), None):
            is_tokens = key == "tokens" and isinstance(value[key], list)
            return [" ".join(map(str, value[key]))] if is_tokens else captions_in(value[key])
    raise ValueError(f"expected the text of a caption, but found {value!r:.60}")


def _is_tokenized(items: list[Any]) -> bool:
    return len(items) >= FEWEST_TOKENS and all(
        isinstance(item, str) and len(item.split()) == 1 and not is_unspaced(item) for item in items
    )


def _from_text(cell: str) -> list[str]:
    """A data frame writes a list of captions into one cell."""
    text = cell.strip()
    if PRINTED_LIST.fullmatch(text):
        items = [_literal(item) if "\\" in item else item[1:-1] for item in STRINGS.findall(text)]
        if None not in items:
            return captions_in(items)
    if text.startswith(NESTED_STARTS) and isinstance(nested := _literal(text), list | dict):
        return captions_in(nested)
    if BROKEN_LIST.match(text):
        raise ValueError("this list of captions is cut off or wrongly quoted")
    return [cell]


def _literal(text: str) -> Any:
    """The value that `text` spells in JSON or in Python, or None."""
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        try:
            with warnings.catch_warnings(action="ignore"):  # about a backslash that escapes nothing
                return ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return None
