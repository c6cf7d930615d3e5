"""Caption photos, and folders of them."""

import argparse
import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from captioner.cli.flags import add_options, given_options
from captioner.console import notice, printable
from captioner.errors import CaptionerError
from captioner.locations import existing, find_run
from captioner.options.decoding import DecodeOptions, chosen_search

if TYPE_CHECKING:
    from captioner.pipeline.export import Outcome

SIDECAR_KINDS = ("txt", "xmp")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="a photo, or a folder of them")
    parser.add_argument(
        "--model",
        metavar="RUN",
        action="append",
        help="a run folder (default: the shipped model); give several for an ensemble",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON object a line")
    add = parser.add_argument_group("saving").add_argument
    add("--csv", metavar="FILE", type=Path, help="write a table, to correct in a spreadsheet and train on")
    add(
        "--sidecar",
        choices=SIDECAR_KINDS,
        help="write a file beside each photo that has none: txt for training tools, xmp for photo managers",
    )
    add("--prefix", metavar="TEXT", default="", help="begin every caption with this text and a space")
    add("--overwrite", action="store_true", help="replace a CSV file, and the captions in existing sidecars")
    add_options(parser, DecodeOptions, "decoding")


def run(args: argparse.Namespace) -> int:
    options = given_options(args, DecodeOptions)
    chosen_search(options)
    for folder in args.model or ():
        find_run(folder)
    if not args.json and not any(path.exists() for path in args.paths):
        existing(args.paths[0], "a photo or a folder of photos")

    from captioner.data.folders import find_images
    from captioner.pipeline.caption import Captioner
    from captioner.pipeline.export import caption_photos

    images = find_images(args.paths)
    if args.sidecar:  # a pattern such as photos/* names the sidecars too
        images = [image for image in images if image.suffix.lower()[1:] not in SIDECAR_KINDS]
    if not images:
        raise CaptionerError(f"There are no images in {', '.join(map(str, args.paths))}.")
    describe = partial(Captioner.load(args.model).describe, **options)
    alone, failures = images == args.paths[:1], 0
    for outcome in caption_photos(images, describe, args.csv, args.sidecar, args.prefix, args.overwrite):
        failures += outcome.error is not None
        if outcome.skipped:
            continue
        if args.json:
            print(_json_line(outcome), flush=True)
        elif outcome.error:
            notice(f"error: {outcome.error}")
        else:
            cells = [outcome.caption] if alone else [outcome.photo, outcome.caption]
            print("\t".join(map(printable, cells)), flush=True)
    return int(failures > 0)


def _json_line(outcome: "Outcome") -> str:
    image = str(outcome.photo)
    if outcome.error:
        return json.dumps({"image": image, "error": str(outcome.error)})
    return json.dumps({"image": image, "caption": outcome.caption, "confidence": outcome.confidence})
