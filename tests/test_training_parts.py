"""Batches, the optimizer, the schedule, the norm and word vectors, each against an independent answer."""

import gzip
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captioner import CaptionerError
from captioner.course.layers import Dropout, cross_entropy, layer_norm
from captioner.course.model import loss_function
from captioner.data.batches import Examples
from captioner.data.tokenizers import WordTokenizer
from captioner.data.vectors import read_vectors
from captioner.runtime.backend import keras, tf
from captioner.training.cluster import in_cluster, is_chief
from captioner.training.optimizers import Trapezoid, make_optimizer

CAPTIONS = st.lists(st.lists(st.lists(st.integers(1, 9), min_size=2, max_size=9), min_size=1, max_size=12))


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(CAPTIONS.filter(len), st.integers(1, 30))
def test_an_epoch_holds_each_caption_once_beside_its_own_image(captions, batch_size):
    examples, seen = Examples(captions, lambda images, _: images), []
    batches = list(examples.batches(batch_size, np.random.default_rng(0)))
    for batch in batches:
        for image, tokens, positions, labels, weights in zip(*batch, strict=True):
            for token, position, label in np.stack([tokens, positions, labels], 1)[weights > 0].tolist():
                if position == 0:
                    seen.append((image, [token]))
                assert seen[-1][1][position] == token
                seen[-1][1].append(label)
    assert sorted(seen) == sorted((image, caption) for image, own in enumerate(captions) for caption in own)
    assert len(batches) == examples.batch_count(batch_size)


def test_a_very_long_caption_does_not_pad_a_whole_batch():
    captions = [[[1, 4, 2]] * 5] * 31 + [[[1, 4, 2], [1, *[5] * 1000, 2], [1, 4, 2]]]
    examples = Examples(captions, lambda images, _: images)
    batches = list(examples.batches(160, np.random.default_rng(0)))
    assert len(batches) == examples.batch_count(160)
    assert sum(batch.weights.sum() for batch in batches) == 157 * 2 + 1001
    assert max(batch.tokens.size for batch in batches) < 4000


def test_fused_adam_follows_keras():
    ends = []
    for optimizer in make_optimizer("adamw", 0.1), keras.optimizers.Adam(0.1, beta_2=0.98):
        weight = keras.Variable([1.0, -2.0, 3.0])
        for _ in range(20):
            optimizer.apply([tf.sin(weight * 3) + weight], [weight])
        ends.append(weight.numpy())
    np.testing.assert_allclose(*ends, atol=1e-4)


@pytest.mark.parametrize("stock", [keras.optimizers.Adam, keras.optimizers.RMSprop, keras.optimizers.SGD])
def test_the_stock_optimizers_are_keras_own(stock):
    ours = make_optimizer(stock.__name__.lower(), 0.25)
    assert type(ours) is stock
    assert ours.get_config() | {"name": ""} == stock(0.25).get_config() | {"name": ""}


def test_adamw_decays_matrices_and_spares_biases():
    kernel, bias = keras.Variable([1.0], name="kernel"), keras.Variable([1.0], name="bias")
    optimizer = make_optimizer("adamw", 0.1, weight_decay=0.1)
    for _ in range(16):
        optimizer.apply([tf.zeros(1)] * 2, [kernel, bias])
    np.testing.assert_allclose([kernel[0], bias[0]], [0.99**16, 1], rtol=1e-5)


def test_shampoo_moves_as_far_along_a_faint_direction_as_along_a_loud_one():
    kernel, gradient = keras.Variable(np.zeros((2, 3), np.float32), name="kernel"), [[9, 0, 0], [0, 1, 0]]
    make_optimizer("shampoo", 1.0).apply([tf.constant(gradient, tf.float32)], [kernel])
    loud, faint = -np.diag(kernel.numpy())
    assert 0.5 < faint / loud < 2


def test_the_learning_rate_rises_holds_and_falls():
    schedule = Trapezoid(2.0)
    assert schedule(0) == schedule(5000) == 2
    schedule.plan(first=7, steps=1000)
    rates = [float(schedule(7 + step)) for step in (0, 29, 300, 650, 1000)]
    np.testing.assert_allclose(rates, [2 / 30, 2, 2, 1, 0], rtol=1e-6)


def test_layer_norm_and_its_gradient_equal_layer_normalization():
    x, upstream = tf.random.stateless_normal((2, 3, 8), (1, 2)), tf.random.stateless_normal((2, 3, 8), (3, 4))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        ours, theirs = layer_norm(x), keras.layers.LayerNormalization()(x)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    np.testing.assert_allclose(
        tape.gradient(ours, x, upstream), tape.gradient(theirs, x, upstream), atol=1e-5
    )


def test_dropout_keeps_the_mean_and_changes_its_mask():
    dropout, ones = Dropout(0.25), tf.ones((500, 64))
    first, second = (dropout(ones, training=True).numpy() for _ in range(2))
    assert (first.mean(), (first == 0).mean()) == pytest.approx((1, 0.25), abs=0.02)
    assert (first != second).any()
    np.testing.assert_array_equal(dropout(ones), ones)


WORDS = WordTokenizer.fit(["a café in paris"], min_count=1)
GLOVE = "a 1 2\nzebra 0 0\nParis 3 4\nCafé 9 9\ncafé 5 6\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        ("word2vec.vec", f"5 2\n{GLOVE}".replace("\n", " \r\n").encode("utf-8-sig")),
        ("glove.txt.gz", gzip.compress(GLOVE.encode(), mtime=0)),
        ("word2vec.bin", b"3 2\n" + b"".join(
            word.encode() + b" " + np.float32(values).tobytes() + b"\n"
            for word, values in [("a", [1, 2]), ("Paris", [3, 4]), ("café", [5, 6])]
        )),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_every_vector_format_gives_the_same(tmp_path, name, content):
    pytest.importorskip("gensim")
    (tmp_path / name).write_bytes(content)
    vectors = {WORDS.pieces[token]: list(v) for token, v in read_vectors(tmp_path / name, WORDS).items()}
    assert vectors == {"a": [1, 2], "paris": [3, 4], "café": [5, 6]}


@pytest.mark.parametrize(("text", "message"), [("a 1 2\nin 1\n", "line 2"), ("dog 1 2\n", "none of")])
def test_bad_vectors_get_a_message(tmp_path, text, message):
    pytest.importorskip("gensim")
    (tmp_path / "vectors.txt").write_text(text)
    with pytest.raises(CaptionerError, match=message):
        read_vectors(tmp_path / "vectors.txt", WORDS)


def test_label_smoothing_equals_that_of_keras():
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(2, 3, 7)).astype(np.float32), rng.integers(7, size=(2, 3))
    mask = np.float32([[1, 1, 1], [1, 0, 0]])
    logits = tf.Variable(logits)
    with tf.GradientTape(persistent=True) as tape:
        ours = tf.reduce_sum(cross_entropy(logits, labels, smoothing=0.1) * mask)
        theirs = keras.losses.categorical_crossentropy(np.eye(7)[labels], logits, True, label_smoothing=0.1)
        theirs *= mask
    np.testing.assert_allclose(tape.gradient(ours, logits), tape.gradient(theirs, logits), atol=1e-6)
    assert ours == loss_function(logits, labels, mask)


@pytest.mark.parametrize(
    ("task", "jobs", "expected"),
    [
        (None, {}, (False, True)),
        (("worker", "0"), {"worker": ["a", "b"]}, (True, True)),
        (("worker", "1"), {"worker": ["a", "b"]}, (True, False)),
        (("worker", 0), {"chief": ["a"], "worker": ["b"]}, (True, False)),
        (("chief", "0"), {"chief": ["a"], "worker": ["b"]}, (True, True)),
    ],
)
def test_tf_config_is_read_as_tensorflow_reads_it(monkeypatch, task, jobs, expected):
    config = {"cluster": jobs, "task": {"type": task[0], "index": task[1]}} if task else {}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    assert (in_cluster(), is_chief()) == expected


@pytest.mark.parametrize("text", ["[1]", "worker", '{"cluster": {"worker": ["a"]}}'])
def test_a_faulty_tf_config_is_named(monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(CaptionerError, match="TF_CONFIG"):
        is_chief()
