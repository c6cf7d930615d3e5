"""Flags made from the option classes."""

import argparse
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import MISSING, Field
from typing import Any

from captioner.options.declare import check_values, declared, flag
from captioner.options.decoders import DECODERS
from captioner.options.training import ALL_OPTIONS, STOCK_OPTIMIZERS, Options


def add_options(parser: argparse.ArgumentParser, options_class: Any, title: str) -> None:
    """One flag an option. A flag that is left out stays None, so that a recipe can choose its value."""
    group = parser.add_argument_group(title)
    for name, field in _options_of(options_class).items():
        default = _training_default(name) if options_class is Options else field.default
        add_flag(group, flag(name), field, f" (default: {default})" if default != "" else "")


def add_flag(group: Any, name: str, field: Field, note: str = "") -> None:
    kind, text = field.metadata["type"], field.metadata["help"] + note
    if kind is bool:
        group.add_argument(name, action=argparse.BooleanOptionalAction, help=text)
    else:
        choices = field.metadata["choices"] or None
        metavar = (
            None if choices else {int: "N", float: "X", str: "PATH" if name != "--weights" else "X,X"}[kind]
        )
        group.add_argument(name, type=kind, choices=choices, metavar=metavar, help=text)


def given_options(args: argparse.Namespace, options_class: Any) -> dict[str, Any]:
    """The options that the user typed, checked."""
    options = _options_of(options_class)
    given = {name: value for name in options if (value := getattr(args, name, None)) is not None}
    check_values(options, given)
    return given


def _options_of(options_class: Any) -> Mapping[str, Field]:
    return ALL_OPTIONS if options_class is Options else declared(options_class)


def _training_default(name: str) -> str:
    """Such as "256 for transformer, rnn, attention; 100 for minds-eye"."""
    if name in declared(Options) and ALL_OPTIONS[name].default is not MISSING:
        return str(ALL_OPTIONS[name].default)
    users = defaultdict(list)
    for decoder in DECODERS:
        if name in (defaults := Options.of(type=decoder).as_dict()):
            users[defaults[name]].append(decoder)
    if name == "lr":
        for optimizer, rate in STOCK_OPTIMIZERS.items():
            users[rate].append(optimizer)
    return "; ".join(f"{value} for {', '.join(names)}" for value, names in users.items())
