"""Train the shipped model on the datasets that you name, and copy it into the package."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from screen import is_acceptable

import captioner
from captioner.data.readers import read_dataset
from captioner.data.text_only import read_text_only
from captioner.locations import SHIPPED
from captioner.pipeline.prepare import prepare
from captioner.runtime import startup
from captioner.storage.run import Run

NOUNS = Path(__file__).with_name("nouns.csv")
RECIPE = dict(layers=3, ff_size=768, min_count=15, epochs=7, batch_size=240, lr=4e-3, weight_decay=0.1)
RECIPE |= dict(dropout=0.1, feature_dropout=0.25, feature_mixing=0.25)
FEWEST_PHOTOS = 6  # a rarer phrase is left out of the statistics, to keep the folder under 30 MB


def screened_store(dataset: Path, work: Path, number: int) -> Path:
    """A store of the dataset without the training captions that the model must not learn from."""
    photos = [
        replace(photo, captions=tuple(filter(is_acceptable, photo.captions)))
        if photo.split == "train"
        else photo
        for photo in read_dataset(dataset)
    ]
    return prepare([photo for photo in photos if photo.captions], work / f"{number}-{dataset.name}").path


def screened_text(file: Path, work: Path) -> str:
    groups = (list(filter(is_acceptable, own)) for own in read_text_only(file))
    path = work / "text.jsonl"
    path.write_text("".join(json.dumps({"captions": own}) + "\n" for own in groups if own))
    return str(path)


def for_the_package(run: Run) -> Run:
    """At half precision, and without this machine's paths."""
    weights = {name: value.astype(np.float16) for name, value in run.weights.items()}
    kept = run.statistics["counts"] >= FEWEST_PHOTOS
    statistics = run.statistics | {name: run.statistics[name][kept] for name in ("hashes", "counts")}
    options = run.options.changed(nouns=NOUNS.name, text=Path(run.options.text).name)
    return replace(
        run, options=options, weights=weights, statistics=statistics, origin=None, further_origins=[]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+")
    parser.add_argument("--weights", default="", help="as for `captioner train`")
    parser.add_argument("--text", type=Path, help="captions without photos")
    parser.add_argument("--text-weight", type=float, default=0.5)
    parser.add_argument("--work", type=Path, required=True, help="a folder for the stores and the run")
    args = parser.parse_args()
    startup.in_own_process = True

    stores = [screened_store(dataset, args.work, number) for number, dataset in enumerate(args.datasets, 1)]
    options = RECIPE | dict(weights=args.weights, nouns=str(NOUNS))
    if args.text:
        options |= dict(text=screened_text(args.text, args.work), text_weight=args.text_weight)
    for_the_package(captioner.train(stores, args.work / "run", resume=True, **options)).save(SHIPPED)
