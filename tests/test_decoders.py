"""Every decoder keeps the contract of `models/contract.py`."""

from itertools import product

import numpy as np
import pytest

from captioner.data.batches import Examples
from captioner.data.mixture import Mixture, Weighted
from captioner.data.tokenizers import SPECIALS, WordTokenizer
from captioner.decoding import decode
from captioner.decoding.forcing import force
from captioner.decoding.statistics import count_statistics, language_of
from captioner.models.build import load_decoder, new_decoder
from captioner.models.model import PackedModel
from captioner.models.precision import set_training_dtype
from captioner.models.stepping import tensorflow_stepper
from captioner.models.weights import get_weights
from captioner.options.decoders import DECODERS
from captioner.options.decoding import DecodeOptions
from captioner.options.training import Options
from captioner.pipeline.caption import graph_stepper
from captioner.runtime.backend import keras, tf
from captioner.runtime.hardware import has_eight_bit, has_vnni
from captioner.storage.run import Run
from captioner.training.likelihood import adapt, scheduled
from captioner.training.optimizers import make_optimizer

VOCABULARY, WIDTH = 13, 6
CAPTIONS = [
    [[1, 4, 5, 6, 2], [1, 4, 5, 2]],
    [[1, 7, 8, 9, 10, 11, 2]],
    [[1, 12, 2], [1, 12, 3, 7, 2], [1, 12, 3, 2]],
]
# The first of each type also goes through the slow checks: training and conversion.
VARIANTS = {
    "transformer": dict(type="transformer", grid=True, layers=2, heads=2, ff_size=16, word_hints=True),
    "transformer-pooled": dict(
        type="transformer", grid=False, layers=1, heads=3, ff_size=16, word_hints=False
    ),
    "rnn": dict(type="rnn", cell="lstm", inject="first", layers=2, embed_size=10, image_size=7),
    "rnn-first": dict(type="rnn", cell="gru", inject="first", embed_size=16, image_size=7),
    "rnn-all": dict(type="rnn", cell="gru", inject="all", embed_size=16, image_size=7),
    "rnn-init": dict(type="rnn", cell="gru", inject="init", embed_size=16, image_size=7),
    "rnn-every": dict(type="rnn", cell="rnn", inject="every", embed_size=16, image_size=7),
    "rnn-merge": dict(type="rnn", cell="gru", inject="merge", embed_size=16, image_size=7),
    "rnn-blind": dict(type="rnn", cell="lstm", inject="none", embed_size=16, image_size=7),
    "attention": dict(type="attention", grid=True, score="bahdanau", layers=2, embed_size=10, image_size=7),
    "attention-luong": dict(type="attention", grid=True, score="luong", embed_size=10, image_size=7),
    "minds-eye": dict(type="minds-eye", embed_size=10, class_size=4),
    "minds-eye-blind": dict(type="minds-eye", embed_size=10, class_size=4)
    | dict(image_input=False, visual_layer=False, word_classes=False, max_entropy=False),
}


def make(name, **changes):
    usual = dict(hidden_size=16, dropout=0.0, feature_dropout=0.0)
    usual |= {} if "minds-eye" in name else dict(feature_mixing=0.0)
    options = Options.of(**usual | VARIANTS[name] | changes)
    run = Run(options, VOCABULARY, 8, (5 if options.grid else 1, WIDTH), None, None, None)
    keras.utils.set_random_seed(0)
    model, rng = PackedModel(new_decoder(run)), np.random.default_rng(0)
    for weight in model.trainable_weights:  # so that nothing hides behind a weight that starts at zero
        weight.assign(weight + rng.normal(0, 0.1, weight.shape).astype(np.float32))
    features = rng.random((len(CAPTIONS), *run.feature_shape), np.float32) * 4
    return run, model, features


def log_softmax(logits):
    logits = np.asarray(logits, np.float64)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def one_by_one(model, features):
    """Each caption's log-probability, from a full pass over it alone."""
    totals = np.zeros((len(CAPTIONS), 3))
    for image, own in enumerate(CAPTIONS):
        for k, caption in enumerate(own):
            log_probs = log_softmax(model(features[image : image + 1], np.array([caption[:-1]]))[0])
            totals[image, k] = log_probs[np.arange(len(caption) - 1), caption[1:]].sum()
    return totals


def test_every_type_is_covered():
    assert DECODERS.keys() <= VARIANTS.keys()


@pytest.mark.parametrize("name", VARIANTS)
def test_steps_and_packed_rows_equal_the_full_pass(name):
    _, model, features = make(name)
    expected = one_by_one(model, features)
    stepped = force(tensorflow_stepper(model.decoder, traced=False), features, CAPTIONS)
    np.testing.assert_allclose(stepped.log_probs, expected, atol=1e-3)
    batch = Examples(CAPTIONS, lambda images, _: features[images]).batch(np.arange(3))
    np.testing.assert_allclose(model.test_packed(batch)[0], -expected.sum(), rtol=1e-4)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_future_is_hidden_and_the_image_is_not(name):
    _, model, features = make(name)
    tokens = np.array([[1, 4, 5, 6], [1, 4, 9, 9], [1, 4, 5, 6]])
    logits = np.asarray(model(features[[0, 0, 1]], tokens))
    assert logits.shape == (3, 4, VOCABULARY)
    np.testing.assert_allclose(logits[0, :2], logits[1, :2], atol=1e-5)
    assert np.abs(logits[0, 2:] - logits[1, 2:]).max() > 1e-3
    assert (np.abs(logits[0] - logits[2]).max() > 1e-4) == ("blind" not in name)


@pytest.mark.parametrize("name", VARIANTS)
def test_reloads_to_the_same_logits(name, tmp_path):
    run, model, features = make(name)
    run.weights = get_weights(model.decoder)
    assert len(run.weights) == len(model.weights)
    run.save(tmp_path)
    tokens = np.array([[1, 4, 5]] * 3)
    np.testing.assert_array_equal(load_decoder(Run.open(tmp_path))(features, tokens), model(features, tokens))


@pytest.mark.parametrize("name", DECODERS)
def test_overfits_one_batch(name):
    _, model, features = make(name)
    examples = Examples([own[:1] for own in CAPTIONS], lambda images, _: features[images])
    adapt(model.decoder, examples)
    model.compile(make_optimizer("adamw", 0.03, 0.1))
    with scheduled(model.optimizer, steps=150):
        for epoch in range(150):
            model.train_epoch(Mixture([Weighted(examples)]), 3, np.random.default_rng(epoch))
    assert model.test_epoch(examples, 3).accuracy == 1


@pytest.mark.parametrize("name", DECODERS)
def test_gradients_in_bfloat16_are_near_those_in_float32(name):
    _, model, features = make(name)
    batch, gradients = Examples(CAPTIONS, lambda images, _: features[images]).batch(np.arange(3)), []
    for dtype in tf.float32, tf.bfloat16:
        set_training_dtype(model.decoder, dtype)
        with tf.GradientTape() as tape:
            logits = model(batch.features, (batch.tokens, batch.positions), training=True)
            loss = model.loss_function(logits, batch.labels, batch.weights) + sum(model.losses)
        parts = tape.gradient(loss, model.trainable_variables)
        gradients.append(np.concatenate([np.ravel(tf.convert_to_tensor(part)) for part in parts]))
    assert 0 < np.linalg.norm(np.subtract(*gradients)) < 0.1 * np.linalg.norm(gradients[0])


@pytest.mark.parametrize(
    ("name", "default_size"), [*product(DECODERS, [True]), ("rnn", False), ("attention", False)]
)
def test_converted_graphs_equal_the_full_pass_and_serve_every_search(
    name, default_size, tmp_path, monkeypatch
):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))
    monkeypatch.setenv("CAPTIONER_PRECISION", "float32")
    sizes = Options.of(type=name).architecture if default_size else {}  # OpenVINO's kernels depend on them
    run, model, features = make(name, **sizes)
    run.weights = get_weights(model.decoder)
    stepper = graph_stepper(run)
    stepped = force(stepper, features, CAPTIONS)
    np.testing.assert_allclose(stepped.log_probs, one_by_one(model, features), atol=5e-3)

    tokenizer = WordTokenizer([*SPECIALS, *map(str, range(len(SPECIALS), VOCABULARY))])
    language = language_of(tokenizer, count_statistics(CAPTIONS, tokenizer))
    for method in "greedy", "beam", "sample", "consensus", "minds-eye":
        options = DecodeOptions(method, samples=8, max_length=6)
        together = decode(stepper, features, language, options, [0, 1, 2])
        (alone,) = decode(stepper, features[2:], language, options, [2])
        assert alone[0].tokens == together[2][0].tokens
        assert all(min(found[0].tokens) >= len(SPECIALS) for found in together)


@pytest.mark.skipif(not (has_eight_bit() and has_vnni()), reason="this machine's decoders are float32")
@pytest.mark.parametrize(
    "name", ["transformer", *(pytest.param(name, marks=pytest.mark.slow) for name in ("rnn", "attention"))]
)
def test_a_graph_in_eight_bits_stays_close_whatever_the_batch(name, tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))
    run, model, features = make(name, **Options.of(type=name).architecture)  # only large layers are rounded
    run.weights = get_weights(model.decoder)
    stepper, exact = graph_stepper(run), one_by_one(model, features)
    together = force(stepper, features, CAPTIONS).log_probs
    assert 1e-4 < np.linalg.norm(together - exact) / np.linalg.norm(exact) < 0.02
    np.testing.assert_allclose(force(stepper, features[2:], CAPTIONS[2:]).log_probs, together[2:], atol=5e-3)


@pytest.mark.parametrize("cell", ["gru", "lstm", "rnn"])
def test_cells_equal_those_of_keras(cell):
    from captioner.models.recurrent import PackedRecurrent, Timeline

    ours, x = PackedRecurrent(cell, 3, 4), np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
    theirs = dict(gru=keras.layers.GRU, lstm=keras.layers.LSTM, rnn=keras.layers.SimpleRNN)[cell](
        4, return_sequences=True
    )
    theirs.build(x.shape)
    order = dict(gru=[1, 0, 2], lstm=[0, 1, 3, 2], rnn=[0])[cell]
    for target, source in (theirs.cell.kernel, ours.gates), (theirs.cell.recurrent_kernel, ours.recurrent):
        target.assign(source.kernel.numpy().reshape(-1, len(order), 4)[:, order].reshape(target.shape))
    timeline = Timeline(np.tile(np.arange(5, dtype=np.int32), (2, 1)))
    gates = ours.gates(x.reshape(10, 3)[timeline.order])
    outputs = timeline.by_row(ours.run(gates, ours.initial_state(np.zeros((2, 4))), timeline))
    np.testing.assert_allclose(outputs, theirs(x), atol=1e-5)
    np.testing.assert_allclose(ours(x, initial_state=np.zeros((2, 4))), theirs(x), atol=1e-5)
