"""Find the photos in a folder that match a description."""

import argparse
import json
from pathlib import Path

from captioner.console import printable
from captioner.errors import CaptionerError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("text", metavar="TEXT", help='a description in English, such as "a dog in the snow"')
    add("folder", type=Path, metavar="FOLDER", help="indexed at the first search; later, only what changed")
    add("--top", type=int, default=10, metavar="N", help="how many photos to list (default: %(default)s)")
    add("--json", action="store_true", help="print a JSON object for each photo")


def run(args: argparse.Namespace) -> None:
    if args.top < 1:
        raise CaptionerError(f"--top must be at least 1, not {args.top}.")
    if not args.folder.is_dir():
        raise CaptionerError(f"{args.folder} is not a folder. Give the text first, then a folder of photos.")

    from captioner.pipeline.photo_search import search_photos

    for image, score in search_photos(args.text, args.folder, args.top):
        if args.json:
            print(json.dumps({"image": str(image), "score": round(score, 4)}))
        else:
            print(f"{score:6.3f}  {printable(image)}")
