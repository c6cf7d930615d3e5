"""Write the course assignment for a class: the files with their parts left blank, the tests and the data."""

import argparse
from pathlib import Path

from captioner.console import notice
from captioner.errors import CaptionerError
from captioner.locations import existing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="where to write it")
    add(
        "--data", metavar="data.p", type=Path, help="the class's data (default: data/data.p, or the demo set)"
    )
    add("--scheme", metavar="FILE", type=Path, help="points and limits, as for `captioner grade`")
    add("--overwrite", action="store_true", help="replace files in DIR that differ from the stencil's")


def run(args: argparse.Namespace) -> None:
    if args.folder.exists() and not args.folder.is_dir():
        raise CaptionerError(f"{args.folder} is a file. Name a folder to write.")

    from captioner.teaching.handouts import scheme_at
    from captioner.teaching.stencil import DATA, write_stencil

    scheme = scheme_at(args.scheme)
    if args.data:
        data, is_demo = existing(args.data, "the data.p that the class is to train on"), False
    else:
        from captioner.pipeline.preprocessing import course_data_path

        data, is_demo = course_data_path(None)
    write_stencil(args.folder, data, scheme, args.overwrite)
    source = "the demo set, on which almost any model meets the perplexity limits" if is_demo else data
    notice(f"Wrote {args.folder}, with {source}. Grade with --data {args.folder / DATA}.")
