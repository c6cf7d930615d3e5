"""Caption photos, and folders of them."""

import argparse
import json
from pathlib import Path

from captioner.cli.flags import add_options, given_options
from captioner.console import notice, printable
from captioner.errors import CaptionerError
from captioner.locations import existing, find_run
from captioner.options.decoding import DecodeOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="a photo, or a folder of them")
    parser.add_argument(
        "--model",
        metavar="RUN",
        action="append",
        help="a run folder (default: the shipped model); give several for an ensemble",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON object a line")
    add_options(parser, DecodeOptions, "decoding")


def run(args: argparse.Namespace) -> int:
    options = given_options(args, DecodeOptions)
    for folder in args.model or ():
        find_run(folder)
    if not args.json and not any(path.exists() for path in args.paths):
        existing(args.paths[0], "a photo or a folder of photos")

    from captioner.data.folders import find_images
    from captioner.pipeline.caption import Captioner

    images = find_images(args.paths)
    if not images:
        raise CaptionerError(f"There are no images in {', '.join(map(str, args.paths))}.")
    alone, failures = images == args.paths[:1], 0
    for image, result in zip(images, Captioner.load(args.model).describe(images, **options), strict=True):
        failed = isinstance(result, CaptionerError)
        text = str(result) if isinstance(result, CaptionerError) else result[0].text
        failures += failed
        if args.json:
            print(json.dumps({"image": str(image), "error" if failed else "caption": text}), flush=True)
        elif failed:
            notice(f"error: {text}")
        else:
            print(printable(text) if alone else f"{printable(image)}\t{printable(text)}", flush=True)
    return int(failures > 0)
