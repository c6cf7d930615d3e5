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
from captioner.metrics import Scores
from captioner.metrics.scores import paired_bootstrap
from captioner.pipeline.evaluate import Split
from captioner.pipeline.prepare import prepare
from captioner.storage.run import Run
from harness import arguments, print_table


def measure(run: Run, photos: list[Photo], precision: str) -> tuple[np.ndarray, float, dict[str, Scores]]:
    """The pooled features, the perplexity, and each search's scores."""
    os.environ["CAPTIONER_PRECISION"] = precision
    with tempfile.TemporaryDirectory() as folder:
        store = prepare(photos, Path(folder), str(run.encoder).partition(":")[0])
        split = Split.open(run, store.path, "test")
        pooled = unit(split.inputs(np.arange(len(split.photos)))[0][:, 0].astype(np.float32))
        scores = {
            method: split.score(split.captions(decode=method), meteor=False)
            for method in ("beam", "consensus")
        }
        return pooled, split.perplexity_and_accuracy()[0], scores


def rows(name: str, photos: list[Photo]) -> Iterator[tuple]:
    run = Run.open(name)
    pooled, (before, after), (exact, rounded) = zip(
        *(measure(run, photos, p) for p in ("float32", "auto")), strict=True
    )
    cosines = np.multiply(*pooled).sum(1)
    yield name, f"Cosine on {len(cosines)} photos", "", f"{cosines.mean():.4f}, least {cosines.min():.4f}", ""
    yield name, "Perplexity", f"{before:.3f}", f"{after:.3f}", f"{after / before - 1:+.2%}"
    for method in exact:
        change = "{:+.1f} ({:+.1f} to {:+.1f})".format(
            *paired_bootstrap(rounded[method], exact[method], "cider")
        )
        yield (
            name,
            f"CIDEr, {method}",
            *(f"{own[method].values['cider']:.1f}" for own in (exact, rounded)),
            change,
        )


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", default=["shipped"])
    parser.add_argument("--photos", type=int, default=1000, help="of the validation split")
    args = parser.parse_args()
    chosen = [photo for photo in read_dataset(args.data) if photo.split == "val"][: args.photos]
    chosen = [replace(photo, split="test", split_given=True) for photo in chosen]
    header = ("Run", "Figure", "float32", "Eight bits", "Change")
    print_table(header, (row for name in args.runs for row in rows(name, chosen)))
