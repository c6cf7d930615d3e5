"""Score captions against references: BLEU, METEOR, ROUGE-L and CIDEr, with intervals."""

import argparse
import json
from pathlib import Path

from captioner.cli.dataset_flags import add_dataset_flags, dataset_keywords
from captioner.console import notice
from captioner.errors import CaptionerError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        metavar="RESULTS",
        type=Path,
        help='a JSON list of {"image_id", "caption"}, or {image: caption}',
    )
    parser.add_argument(
        "references", metavar="REFERENCES", type=Path, help="a dataset's folder or caption file"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_dataset_flags(parser, images=False)


def run(args: argparse.Namespace) -> None:
    for path in (args.results, args.references):
        if not path.exists():
            raise CaptionerError(f"{path} does not exist. Give a results file, then its references.")

    from captioner.data.readers import read_references
    from captioner.data.results import read_results, references_for
    from captioner.metrics import score
    from captioner.views.tables import score_notes, scores_table

    results = read_results(args.results)
    references = read_references(args.references, results, args.results, **dataset_keywords(args))
    matched = references_for(results, references, args.references)
    if len(results) < len(references):
        notice(f"Scoring the {len(results):,} of {len(references):,} images that have a result.")
    scores = score(list(results.values()), matched)
    if args.json:
        for note in score_notes(scores):
            notice(note)
    print(json.dumps(scores.values) if args.json else scores_table(scores))
