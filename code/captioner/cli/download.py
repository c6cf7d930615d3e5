"""Fetch a dataset and unpack it. An interrupted download resumes."""

import argparse
from pathlib import Path

from captioner.console import printable
from captioner.errors import CaptionerError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset", choices=["flickr8k"], help="8,091 photos with five captions each, about 1 GB"
    )
    parser.add_argument(
        "folder", nargs="?", type=Path, default=Path("data"), metavar="DIR", help="default: data"
    )
    parser.add_argument("--url", help="a mirror: the address of a folder that holds both archives")


def run(args: argparse.Namespace) -> None:
    if args.folder.exists() and not args.folder.is_dir():
        raise CaptionerError(f"{args.folder} is a file. Name a folder for the dataset.")
    if args.url is not None and not args.url.startswith(("http://", "https://")):
        raise CaptionerError(f"--url must begin with http:// or https://, not {args.url!r}.")

    from captioner.data.download import FLICKR8K_URL, download_flickr8k

    download_flickr8k(args.folder, args.url or FLICKR8K_URL)
    print(printable(f"Flickr8k is in {args.folder}"))
