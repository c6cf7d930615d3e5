"""What eight-bit arithmetic does to a run's features and scores, paired with float32 on the same photos."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from captioner.data.dataset import Photo
from captioner.data.readers import read_dataset
from captioner.data.vectors import unit
from captioner.pipeline.evaluate import Split
from captioner.pipeline.prepare import prepare
from captioner.storage.run import Run
from harness import arguments, print_table


def measure(run: Run, photos: list[Photo], precision: str) -> tuple[np.ndarray, dict[str, float]]:
    """The pooled features, and the scores."""
    os.environ["CAPTIONER_PRECISION"] = precision
    with tempfile.TemporaryDirectory() as folder:
        store = prepare(photos, Path(folder), str(run.encoder).partition(":")[0])
        split = Split.open(run, store.path, "test")
        figures = {"Perplexity": split.perplexity_and_accuracy()[0]}
        for method in "beam", "consensus":
            figures[f"CIDEr, {method}"] = split.score(split.captions(decode=method), meteor=False).values[
                "cider"
            ]
        return unit(split.inputs(np.arange(len(split.photos)))[0][:, 0].astype(np.float32)), figures


def rows(name: str, photos: list[Photo]) -> Iterator[tuple]:
    run = Run.open(name)
    (exact, before), (rounded, after) = (measure(run, photos, precision) for precision in ("float32", "auto"))
    cosines = (exact * rounded).sum(1)
    yield name, f"Cosine on {len(cosines)} photos", "", f"{cosines.mean():.4f}, least {cosines.min():.4f}", ""
    for figure, value in before.items():
        yield name, figure, f"{value:.3f}", f"{after[figure]:.3f}", f"{after[figure] / value - 1:+.2%}"


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", default=["shipped"])
    parser.add_argument("--photos", type=int, default=1000, help="of the validation split")
    args = parser.parse_args()
    chosen = [photo for photo in read_dataset(args.data) if photo.split == "val"][: args.photos]
    chosen = [replace(photo, split="test", split_given=True) for photo in chosen]
    header = ("Run", "Figure", "float32", "Eight bits", "Change")
    print_table(header, (row for name in args.runs for row in rows(name, chosen)))
