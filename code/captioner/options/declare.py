"""How an option is declared and checked."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import field, fields
from typing import Any

from captioner.errors import CaptionerError


def option(default: Any, help: str, *choices: str, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata=dict(help=help, choices=choices, low=low, high=high))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check(options_class: Any, values: Mapping[str, Any]) -> None:
    """Refuse a name that is no option, and a value of the wrong type or out of range."""
    declared = {f.name: f for f in fields(options_class)}
    for name, value in values.items():
        if name not in declared:
            close = difflib.get_close_matches(name, declared, n=1)
            raise CaptionerError(f"There is no option '{name}'." + "".join(f" Try '{c}'." for c in close))
        expected, rules = type(declared[name].default), declared[name].metadata
        if type(value) is not expected and (type(value), expected) != (int, float):
            raise CaptionerError(f"{flag(name)} takes a value of type {expected.__name__}, not {value!r}.")
        if rules["choices"] and value not in rules["choices"]:
            raise CaptionerError(f"{flag(name)} must be one of {', '.join(rules['choices'])}, not {value!r}.")
        if expected in (int, float) and not (math.isfinite(value) and rules["low"] <= value <= rules["high"]):
            limit = f" and at most {rules['high']}" if rules["high"] < math.inf else ""
            raise CaptionerError(f"{flag(name)} must be at least {rules['low']}{limit}, not {value}.")
