"""The grading scheme: points, perplexity limits, and limits on time and memory."""

import math
import sys
from pathlib import Path
from typing import NamedTuple

from .parts import GradingError

if sys.version_info >= (3, 11):  # noqa: UP036
    import tomllib
else:
    import tomli as tomllib  # pytest brings it

DEFAULT_SCHEME = Path(__file__).with_name("grading.toml")


class Scheme(NamedTuple):
    points: dict[str, float]
    perplexity: dict[str, float]
    limits: dict[str, float]


def read_scheme(path: Path | None = None) -> Scheme:
    """The default scheme, with whatever the file at `path` changes."""
    tables = tomllib.loads(DEFAULT_SCHEME.read_text(encoding="utf-8"))
    try:
        changes = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
    except UnicodeError:
        raise GradingError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise GradingError(f"{path}: {error}. A scheme is TOML, with lines such as training = 12.") from None
    if path and not changes:
        raise GradingError(f"{path} is empty. Start from `captioner grade --show-scheme`.")
    for table, values in changes.items():
        if table not in tables or not isinstance(values, dict):
            raise GradingError(f"{path}: '{table}' must stand under one of [{'], ['.join(tables)}].")
        for key, value in values.items():
            if key not in tables[table]:
                raise GradingError(f"{path}: [{table}] has no '{key}'. It has {', '.join(tables[table])}.")
            is_number = type(value) in (int, float) and math.isfinite(value)
            if not is_number or value < 0 or (value == 0 and table != "points"):
                wanted = "0 or more" if table == "points" else "above 0"
                raise GradingError(f"{path}: {key} must be a number {wanted}, without quotes, not {value!r}.")
            tables[table][key] = value
    return Scheme(**tables)
