"""Caption a split with a trained run, and score it as papers do."""

import argparse
import json
from pathlib import Path

from captioner.cli.flags import add_images, add_options, given_options
from captioner.console import notice
from captioner.data.dataset import SPLITS
from captioner.errors import CaptionerError
from captioner.files import check_writable
from captioner.locations import DATA, existing, find_run
from captioner.options.declare import flag
from captioner.options.decoding import DecodeOptions, RetrievalOptions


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
    parser.add_argument(
        "--retrieval", action="store_true", help="also rank sentences and images for each other"
    )
    add_options(parser, DecodeOptions, "decoding")
    add_options(parser, RetrievalOptions, "retrieval")


def run(args: argparse.Namespace) -> None:
    options = given_options(args, DecodeOptions)
    ranking = given_options(args, RetrievalOptions)
    if ranking and not args.retrieval:
        raise CaptionerError(f"{flag(min(ranking))} needs --retrieval.")
    for folder in args.runs:
        find_run(folder)
    if args.data:
        existing(args.data, DATA)
    if args.results:
        check_writable(args.results.parent)

    from captioner.data.results import check_replaceable, write_results
    from captioner.pipeline.evaluate import NOT_COMPARABLE, Split
    from captioner.pipeline.retrieve import retrieve
    from captioner.views.tables import score_notes, scores_table, text_table

    if args.results:
        check_replaceable(args.results)
    split = Split.open(args.runs, args.data, args.split, args.images)
    retrieval = retrieve(split, **ranking) if args.retrieval else None
    evaluation = split.evaluate(**options)
    if args.json:
        for note in score_notes(evaluation.scores):
            notice(note)
        print(json.dumps(evaluation.summary() | (retrieval.summary() if retrieval else {})))
    else:
        search = split.captioner.decode_options(**options).decode
        print(f"{len(evaluation.photos):,} {args.split} images, {search} decoding\n")
        print(scores_table(evaluation.scores))
        print(f"\nPerplexity {evaluation.perplexity:.2f}, accuracy {evaluation.accuracy:.3f}")
        if not evaluation.comparable:
            print(NOT_COMPARABLE)
        if retrieval:
            print("", text_table(*retrieval.table()), *retrieval.notes(), sep="\n")
    if args.results:
        write_results(args.results, (photo.id for photo in evaluation.photos), evaluation.captions)
