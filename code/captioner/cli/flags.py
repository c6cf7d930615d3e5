"""Flags made from the option classes, and those that several commands share."""

import argparse
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from captioner.options.declare import check, flag
from captioner.options.training import DECODERS, Options


def add_options(
    parser: argparse.ArgumentParser,
    options_class: Any,
    title: str,
    only: Collection[str] = (),
    snake: bool = False,
) -> None:
    """One flag a field. A flag that is left out stays None, so that a recipe can choose its value."""
    group = parser.add_argument_group(title)
    for field in fields(options_class):
        if only and field.name not in only:
            continue
        name, text = f"--{field.name}" if snake else flag(field.name), field.metadata["help"]
        if not snake and field.default != "":
            text += f" (default: {_defaults(options_class, field.name)})"
        if isinstance(field.default, bool):
            group.add_argument(name, action=argparse.BooleanOptionalAction, help=text)
        else:
            choices = field.metadata["choices"] or None
            metavar = None if choices else {int: "N", float: "X", str: "PATH"}[type(field.default)]
            group.add_argument(name, type=type(field.default), choices=choices, metavar=metavar, help=text)


def given_options(args: argparse.Namespace, options_class: Any) -> dict[str, Any]:
    """The options that the user typed, checked."""
    values = {field.name: getattr(args, field.name, None) for field in fields(options_class)}
    given = {name: value for name, value in values.items() if value is not None}
    check(options_class, given)
    return given


def add_images(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--images", type=Path, metavar="DIR", help="a dataset's photos, if they lie elsewhere"
    )


def _defaults(options_class: Any, name: str) -> str:
    usual = getattr(options_class, name)
    if options_class is not Options:
        return str(usual)
    recipes = {kind: recipe.architecture | recipe.training for kind, recipe in DECODERS.items()}
    special = [f"{own[name]} for {kind}" for kind, own in recipes.items() if own.get(name, usual) != usual]
    return ", ".join([str(usual), *special])
