"""The flags of every command that reads a dataset."""

import argparse
from pathlib import Path
from typing import Any

from captioner.data.dataset import CHOICE_NAMES


def add_dataset_flags(parser: argparse.ArgumentParser, images: bool = True) -> None:
    """`images=False` is for a command that reads the captions alone."""
    add = parser.add_argument_group("reading a dataset (needed only where a message asks)").add_argument
    if images:
        add("--images", type=Path, metavar="DIR", help="the photos' folder, if they lie elsewhere")
    add("--image-column", metavar="NAME", help="the column or key that names the photo")
    add("--caption-column", metavar="NAME", help="the column or key with the captions; several as A,B")
    add(
        "--split-column", metavar="NAME", help="the column or key with the split; `none` ignores given splits"
    )
    add("--encoding", metavar="NAME", help="the caption file's text encoding, such as cp1250 or mac-roman")


def dataset_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """The flags that the user typed, as keywords for `read_dataset` and `origin_of`."""
    return {name: value for name in ("images", *CHOICE_NAMES) if (value := getattr(args, name, None))}
