"""Caption a split with a trained run, and score it as papers do."""

import argparse
import json
from pathlib import Path

from captioner.cli.flags import add_images, add_options, given_options
from captioner.console import notice
from captioner.data.dataset import SPLITS
from captioner.locations import existing, find_run
from captioner.options import DecodeOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", metavar="RUN", nargs="+", help="a run folder or `shipped`; several make an ensemble"
    )
    parser.add_argument("--data", type=Path, help="a store, a data.p or a dataset (default: the run's own)")
    add_images(parser)
    parser.add_argument("--split", choices=SPLITS, default="test", help="(default: test)")
    parser.add_argument(
        "--results", type=Path, metavar="FILE", help="write the captions in COCO's results format"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_options(parser, DecodeOptions, "decoding")


def run(args: argparse.Namespace) -> None:
    options = given_options(args, DecodeOptions)
    for folder in args.runs:
        find_run(folder)
    if args.data:
        existing(args.data, "a store, a data.p, or a dataset's folder or caption file")

    from captioner.data.results import write_results
    from captioner.pipeline.evaluate import NOT_COMPARABLE, Split
    from captioner.views.tables import score_notes, scores_table

    split = Split.open(args.runs, args.data, args.split, args.images)
    evaluation = split.evaluate(**options)
    if args.json:
        for note in score_notes(evaluation.scores):
            notice(note)
        print(json.dumps(evaluation.summary()))
    else:
        search = split.captioner.decode_options(**options).decode
        print(f"{len(evaluation.photos):,} {args.split} images, {search} decoding\n")
        print(scores_table(evaluation.scores))
        print(f"\nPerplexity {evaluation.perplexity:.2f}, accuracy {evaluation.accuracy:.3f}")
        if not evaluation.comparable:
            print(NOT_COMPARABLE)
    if args.results:
        write_results(args.results, (photo.id for photo in evaluation.photos), evaluation.captions)
