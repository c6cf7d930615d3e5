"""Turn Flickr8k into data.p: the course's split and vocabulary, with ResNet-50 features."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from captioner.cli import exit_code
from captioner.errors import CaptionerError
from captioner.pipeline.preprocessing import DATA_FOLDER, create_pickle, has_flickr8k


def run(args: argparse.Namespace) -> None:
    if args.data_folder == DATA_FOLDER and not has_flickr8k(DATA_FOLDER):
        raise CaptionerError(
            f"Flickr8k is not in {DATA_FOLDER}. Run `captioner download flickr8k {DATA_FOLDER}`, "
            "or name its folder with --data_folder."
        )
    if not args.data_folder.is_dir():
        raise CaptionerError(f"--data_folder: there is no folder {args.data_folder}.")
    if args.output and args.output.is_dir():
        raise CaptionerError(
            f"--output: {args.output} is a folder. Name a file, such as {args.output / 'data.p'}."
        )
    create_pickle(args.data_folder, args.output)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="preprocessing.py", description=__doc__)
    parser.add_argument(
        "--data_folder",
        type=Path,
        default=DATA_FOLDER,
        metavar="DIR",
        help="Flickr8k in Kaggle's layout or the authors' (default: the repository's data/)",
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help="default: data.p in the data folder")
    args = parser.parse_args(argv)
    return exit_code(lambda: run(args))
