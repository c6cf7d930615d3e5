"""Beam search with the decoder's cache, against the same batched search that re-reads every prefix."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from captioner.decoding import decode
from captioner.models.weights import build_model
from captioner.pipeline.caption import MOST_IMAGES_TOGETHER
from captioner.pipeline.evaluate import Split
from captioner.runtime.backend import tf
from captioner.runtime.hardware import core_count
from captioner.runtime.parallel import parallel_map
from harness import arguments, print_table, siglip_store, time_call


class Uncached:
    """Each step is a compiled full pass over the image and the words so far."""

    def __init__(self, decoder) -> None:
        signature = [tf.TensorSpec([None, *decoder.feature_shape]), tf.TensorSpec([None, None], tf.int32)]
        self.last = tf.function(lambda *inputs: tf.nn.log_softmax(decoder(*inputs)[:, -1]), signature)

    def start(self, features: np.ndarray) -> dict:
        return {"image": features.astype(np.float32), "words": np.zeros((len(features), 0), np.int32)}

    def step(self, state: dict, tokens: np.ndarray) -> tuple:
        words = np.column_stack([state["words"], tokens])
        features = state["image"].repeat(len(tokens) // len(state["image"]), axis=0)
        return self.last(features, words).numpy(), {"words": words}, {}


def rows(run: str, data: Path, counts: list[int]) -> Iterator[tuple]:
    split = Split.open(run, data)
    captioner, options = split.captioner, split.captioner.decode_options(decode="beam", beam_size=5)
    steppers, found = (captioner.stepper, Uncached(build_model(captioner.runs[0]).decoder)), {}

    def search(stepper, count: int) -> None:
        def job(chunk: np.ndarray) -> list:
            return decode(stepper, split.inputs(chunk)[0], captioner.language, options, chunk.tolist())

        chunks = np.array_split(np.arange(count), -(-count // MOST_IMAGES_TOGETHER))
        found[stepper] = [candidates[0].tokens for own in parallel_map(job, chunks) for candidates in own]

    for stepper in steppers:
        search(stepper, 3)
    for count in counts:
        ours, baseline = (time_call(partial(search, stepper, count)) for stepper in steppers)
        same = np.mean([a == b for a, b in zip(*found.values(), strict=True)])
        kind = captioner.runs[0].options.type
        yield kind, count, f"{ours:.2f} s", f"{baseline:.2f} s", f"{baseline / ours:.1f}x", f"{same:.0%}"


if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(core_count())  # the baseline gets every core
    parser = arguments(__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", default=["shipped"])
    parser.add_argument("--store", type=Path, help="the runs' features; by default, SigLIP's")
    parser.add_argument("--images", type=int, nargs="+", default=[10, 1000])
    args = parser.parse_args()
    header = ("Decoder", "Images", "Cached", "Uncached", "Speed", "Same caption")
    store = args.store or siglip_store(args)
    print_table(header, (row for run in args.runs for row in rows(run, store, args.images)))
