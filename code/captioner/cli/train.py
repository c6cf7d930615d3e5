"""Train a captioner on a store, a data.p, or a dataset's folder or caption file."""

import argparse
from pathlib import Path

from captioner.cli.dataset_flags import add_dataset_flags, dataset_keywords
from captioner.cli.flags import add_options, given_options
from captioner.console import printable
from captioner.locations import DATA, existing, find_run
from captioner.options.training import DEFAULT_ENCODER, ENCODER_NAMES, Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        metavar="DATA",
        type=Path,
        nargs="+",
        help="a store, a data.p, or a dataset; several train together",
    )
    parser.add_argument("-o", "--output", metavar="RUN", type=Path, required=True, help="the folder to write")
    existing_run = parser.add_mutually_exclusive_group()
    existing_run.add_argument(
        "--resume", action="store_true", help="go on from RUN's last epoch, if it has one"
    )
    existing_run.add_argument("--overwrite", action="store_true", help="replace the run in RUN")
    add_dataset_flags(parser)
    parser.add_argument("--limit", type=int, metavar="N", help="use only this many of a dataset's photos")
    parser.add_argument("--encoder", choices=ENCODER_NAMES, help=f"for a dataset; default: {DEFAULT_ENCODER}")
    add_options(parser, Options, "options")


def run(args: argparse.Namespace) -> None:
    given = given_options(args, Options)
    for path in args.data:
        existing(path, DATA)
    if args.word_vectors not in (None, "", "captions"):
        existing(Path(args.word_vectors), "a word2vec or GloVe file, or the word `captions`")
    if args.init_from:
        find_run(args.init_from)

    from captioner.pipeline.train import train

    where = dict(limit=args.limit, encoder=args.encoder) | dataset_keywords(args)
    trained = train(args.data, args.output, resume=args.resume, overwrite=args.overwrite, **where, **given)
    print(
        printable(
            f"Saved {args.output}, with the weights of epoch {trained.best_epoch} of {len(trained.history)}."
        )
    )
