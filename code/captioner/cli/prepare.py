"""Extract a dataset's image features into a store."""

import argparse
import re
from collections import Counter
from pathlib import Path

from captioner.cli.dataset_flags import add_dataset_flags, dataset_keywords
from captioner.console import counted, printable
from captioner.errors import CaptionerError
from captioner.options.training import DEFAULT_ENCODER, ENCODER_NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="SOURCE", help="a dataset's folder or caption file")
    add("-o", "--output", type=Path, required=True, metavar="STORE", help="the folder to write or update")
    add("--encoder", choices=ENCODER_NAMES, help=f"default: the store's own, or {DEFAULT_ENCODER}")
    add("--no-grid", dest="grid", action="store_false", help="keep one vector an image, and no spatial grid")
    add(
        "--augment",
        type=int,
        default=0,
        metavar="N",
        help="add N cropped and flipped views of training photos",
    )
    add("--limit", type=int, metavar="N", help="take only N photos")
    add("--shard", type=shard, metavar="I/N", help="do only part I of N, counting from 1")
    add_dataset_flags(parser)


def shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"give I/N with I from 1 to N, such as 1/4, not {text!r}")
    return int(match[1]), int(match[2])


def run(args: argparse.Namespace) -> None:
    if args.augment < 0:
        raise CaptionerError(f"--augment must be 0 or more, not {args.augment}.")

    from captioner.data.dataset import SPLITS
    from captioner.data.readers import read_dataset
    from captioner.pipeline.prepare import prepare

    photos = read_dataset(args.source, limit=args.limit, **dataset_keywords(args))
    store = prepare(photos, args.output, args.encoder, args.grid, args.augment, args.shard, limit=args.limit)
    counts = Counter(photo.split for photo in store.photos)
    splits = ", ".join(f"{counts[split]} {split}" for split in SPLITS)
    part = "Shard {}/{} of ".format(*args.shard) if args.shard else ""
    print(printable(f"{part}{args.output} holds {counted(len(store.photos), 'photo')} ({splits})."))
