"""How an option is declared and checked: as a dataclass field with a help text and limits."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import MISSING, Field, field, fields
from typing import Any

from captioner.errors import CaptionerError

LARGEST_INT = 2**63 - 1


def option(default: Any, help: str, *choices: str, low: float = 0, high: float = math.inf) -> Any:
    """A type in place of the `default` declares an option whose default stands elsewhere."""
    has_default = not isinstance(default, type)
    kind = type(default) if has_default else default
    metadata = dict(type=kind, help=help, choices=choices, low=low, high=high)
    return field(default=default if has_default else MISSING, metadata=metadata)


def declared(*options_classes: Any) -> dict[str, Field]:
    """The options of some dataclasses, by name."""
    return {each.name: each for cls in options_classes for each in fields(cls) if each.metadata}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check(options_class: Any, values: Mapping[str, Any]) -> None:
    check_values(declared(options_class), values)


def check_values(options: Mapping[str, Field], values: Mapping[str, Any]) -> None:
    """Refuse a name that is none of the `options`, and a value of the wrong type or out of range."""
    for name, value in values.items():
        if name not in options:
            close = difflib.get_close_matches(name, options, n=1)
            raise CaptionerError(f"There is no option '{name}'." + "".join(f" Try '{c}'." for c in close))
        rules = options[name].metadata
        expected = rules["type"]
        if type(value) is int and abs(value) > LARGEST_INT:
            raise CaptionerError(f"The number given for {flag(name)} is far too large.")
        if type(value) is not expected and (type(value), expected) != (int, float):
            raise CaptionerError(f"{flag(name)} takes a value of type {expected.__name__}, not {value!r}.")
        if rules["choices"] and value not in rules["choices"]:
            raise CaptionerError(f"{flag(name)} must be one of {', '.join(rules['choices'])}, not {value!r}.")
        if expected in (int, float) and not (math.isfinite(value) and rules["low"] <= value <= rules["high"]):
            limit = f" and at most {rules['high']}" if rules["high"] < math.inf else ""
            raise CaptionerError(f"{flag(name)} must be at least {rules['low']}{limit}, not {value}.")


def is_valid(options: Mapping[str, Field], name: str, value: Any) -> bool:
    try:
        check_values(options, {name: value})
    except CaptionerError:
        return False
    return True
