"""Caption a split with a trained run, and score it as papers do."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from captioner.cli.dataset_flags import add_dataset_flags, dataset_keywords
from captioner.cli.flags import add_options, given_options
from captioner.console import notice
from captioner.data.dataset import SPLITS
from captioner.errors import CaptionerError
from captioner.locations import DATA, existing, find_run
from captioner.options.declare import flag
from captioner.options.decoding import DecodeOptions, RetrievalOptions
from captioner.outputs import check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", metavar="RUN", nargs="+", help="a run folder or `shipped`; several make an ensemble"
    )
    parser.add_argument("--data", type=Path, help="a store, a data.p or a dataset (default: the run's own)")
    parser.add_argument(
        "--split", choices=SPLITS, help="(default: test, or every unseen photo of --data that has no splits)"
    )
    parser.add_argument(
        "--results", type=Path, metavar="FILE", help="write the captions in COCO's results format"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="let --results replace a file that it did not write"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--retrieval", action="store_true", help="also rank sentences and images for each other"
    )
    add_dataset_flags(parser)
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

    from captioner.data.results import is_our_results, write_results
    from captioner.pipeline.evaluate import NOT_COMPARABLE, Split
    from captioner.pipeline.retrieve import retrieve
    from captioner.views.tables import score_notes, scores_table, text_table

    if args.results:
        check_output(args.results, is_our_results, args.overwrite, _inputs(args))
    split = Split.open(args.runs, args.data, args.split, **dataset_keywords(args))
    if args.results:  # only now are the photos known
        check_output(
            args.results, is_our_results, args.overwrite, (photo.path for photo in split.corpus.photos)
        )
    retrieval = retrieve(split, **ranking) if args.retrieval else None
    evaluation = split.evaluate(**options)
    if args.json:
        for note in score_notes(evaluation.scores):
            notice(note)
        print(json.dumps(evaluation.summary() | (retrieval.summary() if retrieval else {})))
    else:
        search = split.captioner.decode_options(**options).decode
        print(f"{len(evaluation.photos):,} {split.name} images, {search} decoding\n")
        print(scores_table(evaluation.scores))
        print(f"\nPerplexity {evaluation.perplexity:.2f}, accuracy {evaluation.accuracy:.3f}")
        if not evaluation.comparable:
            print(NOT_COMPARABLE)
        if retrieval:
            print("", text_table(*retrieval.table()), *retrieval.notes(), sep="\n")
    if args.results:
        write_results(args.results, (photo.id for photo in evaluation.photos), evaluation.captions)


def _inputs(args: argparse.Namespace) -> Iterator[Path]:
    """The files of the runs and of their data."""
    from captioner.pipeline.sources import files_of, origin_of
    from captioner.storage.run import Run

    for folder in args.runs:
        yield from (
            path
            for path in find_run(folder).iterdir()
            if path.name == "run.json" or path.suffix == ".safetensors"
        )
        origin = origin_of(args.data, **dataset_keywords(args)) if args.data else Run.open(folder).origin
        yield from files_of(origin) if origin else ()
