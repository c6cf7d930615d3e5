"""Each decoder's training step, as a share of this machine's rate of matrix multiplication.

The operations are those of the matrix products, forwards and backwards, scaled to the share of real tokens.
The time is that of whole steps: reading the batch, and the optimizer, too.
"""

import math
from itertools import islice

import numpy as np

from captioner.data.tokenizers import WordTokenizer
from captioner.models.build import new_decoder
from captioner.models.model import PackedModel
from captioner.models.precision import TRAINING_DTYPE
from captioner.options.decoders import DECODERS
from captioner.pipeline.sources import open_corpus, origin_of
from captioner.runtime.backend import tf
from captioner.runtime.hardware import core_count
from captioner.storage.run import ModelSpec
from captioner.training.likelihood import adapt
from captioner.training.optimizers import make_optimizer
from captioner.training.recipes import choose_options
from harness import arguments, print_table, siglip_store, time_call

SIDE = 2048
STEPS = 48


def machine_rate() -> float:
    """Large products on every core: in training's type by TensorFlow, or in float32 by NumPy if faster."""
    arrays = np.random.default_rng(0).random((core_count(), SIDE, SIDE), np.float32)
    tensors = [tf.cast(array, TRAINING_DTYPE) for array in arrays]
    products = tf.function(lambda matrices: [m @ m for m in matrices])
    seconds = min(time_call(lambda: products(tensors), 6), time_call(lambda: arrays @ arrays[0], 4))
    return len(arrays) * 2 * SIDE**3 / seconds


def operations_for_a_token(model, batch) -> float:
    """Counted while one batch runs eagerly."""
    from tensorflow.python.framework import op_callbacks

    counted = []

    def count(kind, inputs, attributes, outputs, op_name=None, graph=None) -> None:
        if "MatMul" in str(kind):  # some operations give their name as bytes
            *_, rows, _ = outputs[0].shape
            depth = math.prod(inputs[0].shape[-2:]) // rows
            counted.append(2 * depth * math.prod(outputs[0].shape))

    op_callbacks.add_op_callback(count)
    with tf.GradientTape() as tape:
        features, tokens, positions, labels, weights = map(tf.constant, batch)
        logits = model(features, (tokens, positions), training=True)
        loss = model.loss_function(logits, labels, weights) + sum(model.losses)
    tape.gradient(loss, model.trainable_variables)
    op_callbacks.remove_op_callback(count)
    return sum(counted) / batch.tokens.size


def row(corpus, kind: str) -> tuple:
    options = choose_options({"type": kind}, corpus)
    tokenizer = WordTokenizer.fit(text for own in corpus.raw_captions(corpus.split("train")) for text in own)
    examples = corpus.examples("train", tokenizer, options.grid)
    shape = examples.read_features(np.arange(1), None).shape[1:]
    model = PackedModel(new_decoder(ModelSpec(options, len(tokenizer), 256, shape)))
    adapt(model.decoder, examples)
    model.compile(
        make_optimizer(options.optimizer, options.lr, options.weight_decay), options.label_smoothing
    )

    def batches():
        return islice(examples.batches(options.batch_size, np.random.default_rng(0)), STEPS)

    def steps() -> None:
        for batch in batches():
            model.run(model.train_packed, batch, np.float32(2000)).numpy()

    seconds, tokens = time_call(steps, 2), sum(batch.weights.sum() for batch in batches())
    usual = sorted(batches(), key=lambda batch: batch.tokens.size)[STEPS // 2]
    rate, peak = operations_for_a_token(model, usual) * tokens / seconds, machine_rate()
    figures = (1000 * seconds / STEPS, tokens / seconds, rate / 1e9, peak / 1e9)
    return kind, *(f"{figure:,.0f}" for figure in figures), f"{rate / peak:.0%}"


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--types", nargs="+", default=list(DECODERS))
    args = parser.parse_args()
    corpus = open_corpus(origin_of(siglip_store(args)))
    header = ("Decoder", "Step, ms", "Tokens/s", "GFLOP/s", "The machine's", "Share")
    print_table(header, (row(corpus, kind) for kind in args.types))
