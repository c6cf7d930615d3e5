"""The autograder: `pytest hw4_test.py` grades code/, and `HW4_CODE=DIR pytest hw4_test.py` any other folder.

It uses the course's interface alone and works out the right answers in NumPy. A wrong answer is compared with
what each common mistake would give, so that the failure can name it.

The perplexity limits apply where rnn_model/, transformer_model/ and data/data.p lie beside the graded folder.
HW4_RNN_MODEL, HW4_TRANSFORMER_MODEL and HW4_DATA name others.
"""

import importlib
import itertools
import os
import pickle
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

MODULES = ["assignment", "decoder", "model", "preprocessing", "transformer"]
PERPLEXITY_LIMITS = {"rnn": 20, "transformer": 18}
DECODER_PARTS = {
    "RNNDecoder": ["image_embedding", "embedding", "decoder", "classifier"],
    "TransformerDecoder": ["image_embedding", "encoding", "decoder", "classifier"],
}
VOCABULARY, HIDDEN, WINDOW, FEATURES, PAD = 23, 24, 6, 64, 16


# The graded code


class Course:
    """The graded modules as attributes, imported on first use so that a broken file fails only its tests."""

    def __init__(self, folder):
        self.folder = folder
        self.tf = importlib.import_module("tensorflow")
        self.tf.keras.utils.set_random_seed(0)

    def __getattr__(self, name):
        require((self.folder / f"{name}.py").is_file(), f"{self.folder} has no {name}.py. Check HW4_CODE.")
        return importlib.import_module(name)

    def run(self, function, *arrays):
        """Call a layer or a function with tensors, and give its answer as an array."""
        return np.asarray(function(*self.tf.nest.map_structure(self.tf.constant, arrays)), float)


@contextmanager
def graded(folder):
    """Make `import model` and the like find that folder's files, and never another folder's."""
    others = {name: sys.modules.pop(name) for name in MODULES if name in sys.modules}
    sys.modules.update({name: None for name in MODULES if not (folder / f"{name}.py").is_file()})
    sys.path.insert(0, str(folder))
    try:
        yield Course(folder)
    finally:
        sys.path.remove(str(folder))
        for name in MODULES:
            sys.modules.pop(name, None)
        sys.modules.update(others)


@pytest.fixture(scope="module")
def course():
    with graded(Path(os.environ.get("HW4_CODE") or Path(__file__).parent / "code").resolve()) as modules:
        yield modules


# Comparing and diagnosing


def require(condition, message):
    if not condition:
        pytest.fail(message, pytrace=False)


def require_parts(layer, names):
    missing = [f".{name}" for name in names if getattr(layer, name, None) is None]
    require(not missing, f"{type(layer).__name__} has no {', '.join(missing)}.")


def close(actual, expected, tolerance=1e-3):
    return np.shape(actual) == np.shape(expected) and np.allclose(actual, expected, tolerance, tolerance)


def expect(name, actual, reference, mistakes, otherwise, tolerance=1e-3):
    """Require `actual` to be `reference()`. `mistakes` maps a diagnosis to the arguments that imitate it."""
    expected = reference()
    if close(actual, expected, tolerance):
        return
    for suspects in itertools.chain(*(itertools.combinations(mistakes, count) for count in (1, 2))):
        changes = {key: value for suspect in suspects for key, value in mistakes[suspect].items()}
        with np.errstate(all="ignore"):
            matches = close(actual, reference(**changes), tolerance)
        require(not matches, f"{name}: {'; and '.join(suspects)}.")
    require(actual.shape == expected.shape, f"{name}: the shape is {actual.shape}, not {expected.shape}.")
    require(np.isfinite(actual).all(), f"{name}: the result holds NaN or infinity. {otherwise}")
    require(False, f"{name}: off by up to {np.abs(actual - expected).max():.3g}. {otherwise}")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def shake(layer):
    """Move the weights away from their start, where zeros may hide what a layer does."""
    for seed, weight in enumerate(layer.trainable_weights):
        weight.assign(weight.numpy() + 0.1 * normal(*weight.shape, seed=seed))


# The right answers. A keyword argument imitates a mistake.


def softmax(scores, axis=-1):
    powers = np.exp(scores - scores.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def attention(keys, queries, masked, scale=None, axis=-1, hide=np.greater, late=False, swap=False, raw=False):
    if swap:
        keys, queries = queries, keys
    scores = queries @ keys.transpose(0, 2, 1) / (scale or np.sqrt(keys.shape[-1]))  # (B, Tq, Tk)
    hidden = masked & hide(np.arange(keys.shape[1]), np.arange(queries.shape[1])[:, None])  # (Tq, Tk)
    if late:
        return softmax(scores, axis) * ~hidden
    return scores if raw else softmax(np.where(hidden, -1e9, scores), axis)


def head_output(head, inputs, masked, order=(0, 1, 2), matrices="KVQ"):
    keys, values, queries = (
        inputs[i] @ getattr(head, m).numpy() for i, m in zip(order, matrices, strict=True)
    )
    return attention(keys, queries, masked) @ values


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-4)


def sinusoids(length, depth, interleave=False, waves=(np.sin, np.cos), span=0.5):
    angles = np.arange(length)[:, None] * 10000.0 ** (-np.arange(depth // 2) / (depth * span))
    return np.stack([wave(angles) for wave in waves], axis=2 if interleave else 1).reshape(length, depth)


def cross_entropy(logits, labels):
    return -np.log(np.take_along_axis(softmax(logits), labels[..., None], -1)[..., 0])  # (B, T)


def predicted(course, model, captions, features):
    """The loss of each label (N, T), and whether it was the first guess, from the logits alone."""
    losses, hits = [], []
    for first in range(0, len(captions), 250):
        rows = captions[first : first + 250]
        logits, labels = course.run(model, features[first : first + 250], rows[:, :-1]), rows[:, 1:]
        losses.append(cross_entropy(logits, labels))
        hits.append(logits.argmax(-1) == labels)
    return np.concatenate(losses), np.concatenate(hits)


# transformer.py


@pytest.mark.parametrize(("queries", "keys"), [(5, 5), (3, 5), (5, 3)])
@pytest.mark.parametrize("masked", [False, True])
def test_attention_matrix(course, masked, queries, keys):
    k, q = normal(2, keys, 8), normal(2, queries, 8, seed=1)
    mistakes = {
        "the scale is missing: divide the scores by sqrt(d_k)": {"scale": 1},
        "the scale is d_k, and should be sqrt(d_k)": {"scale": 8},
        "the scale multiplies by sqrt(d_k), and should divide": {"scale": 8**-0.5},
        "the scale is sqrt(number of keys), and should be sqrt(d_k), a key's width": {"scale": keys**0.5},
        "the softmax axis is the queries', and should be the keys' (the last)": {"axis": 1},
        "the softmax axis is the batch's, and should be the keys' (the last)": {"axis": 0},
        "the softmax is missing": {"raw": True},
        "keys and queries are swapped: the input is (K, Q) and the scores are Q K^T": {"swap": True},
        "the mask is not applied" if masked else "the mask is applied unasked": {"masked": not masked},
        "the mask hides earlier keys, and should hide later ones": {"hide": np.less},
        "the mask hides the query's own position too": {"hide": np.greater_equal},
        "the mask comes after the softmax, so rows do not sum to 1: mask the scores": {"late": True},
    }
    expect(
        f"AttentionMatrix(use_mask={masked})",
        course.run(course.transformer.AttentionMatrix(use_mask=masked), (k, q)),
        lambda masked=masked, **mistake: attention(k, q, masked, **mistake),
        mistakes,
        "It should be softmax(Q K^T / sqrt(d_k)). The mask is (queries, keys), and hides key j > query i.",
    )


@pytest.mark.parametrize("masked", [False, True])
def test_attention_head(course, masked):
    head = course.transformer.AttentionHead(12, 5, masked)
    require_parts(head, ["K", "V", "Q", "attn_mtx", "use_mask"])
    for seed, name in enumerate("KVQ"):
        matrix = getattr(head, name)
        require(tuple(matrix.shape) == (12, 5), f"AttentionHead.{name} should be (input_size, output_size).")
        matrix.assign(0.3 * normal(12, 5, seed=seed))
    require(len(head.trainable_weights) >= 3, "AttentionHead: K, V and Q are not trained. Use add_weight.")
    inputs = [normal(2, 4, 12, seed=seed) for seed in range(3)]
    mistakes = {"the mask does not follow is_self_attention": {"masked": not masked}}
    for a, b, c in itertools.product(range(3), repeat=3):
        used = ["inputs_for_keys", "inputs_for_values", "inputs_for_queries"]
        mistakes[f"keys, values and queries come from {used[a]}, {used[b]}, {used[c]}"] = {"order": (a, b, c)}
        matrices = ["KVQ"[i] for i in (a, b, c)]
        mistakes[f"keys, values and queries use the matrices {', '.join(matrices)}"] = {"matrices": matrices}
    expect(
        "AttentionHead",
        course.run(head, *inputs),
        lambda masked=masked, **mistake: head_output(head, inputs, masked, **mistake),
        mistakes,
        "Project each input with its matrix and weight the values by AttentionMatrix. Pass its tests first.",
    )


@pytest.mark.parametrize(("width", "masked"), [(12, False), (10, True)])
def test_multi_headed_attention(course, width, masked):
    layer = course.transformer.MultiHeadedAttention(width, masked)
    inputs = [normal(16, 5, width, seed=seed) for seed in range(3)]
    shape = course.run(layer, *inputs).shape
    require(shape == (16, 5, width), f"MultiHeadedAttention gives {shape}: end in a linear layer of emb_sz.")
    held = [
        each for own in vars(layer).values() for each in (own if isinstance(own, list | tuple) else [own])
    ]
    heads = list(
        {id(each): each for each in held if isinstance(each, course.transformer.AttentionHead)}.values()
    )
    require(len(heads) == 3, f"MultiHeadedAttention should hold three separate heads, and has {len(heads)}.")
    sizes = {tuple(head.K.shape) for head in heads}
    require(sizes == {(width, width // 3)}, "MultiHeadedAttention: each head should give emb_sz // 3 values.")
    require(len(layer.trainable_weights) > 9, "MultiHeadedAttention: no linear layer follows the heads.")
    shake(layer)
    actual = course.run(layer, *inputs).reshape(-1, width)

    def best_linear_map(masked=masked, used=heads):
        """Fitted, so that neither the order of the heads nor the last layer's name matters."""
        joined = np.concatenate([head_output(head, inputs, masked) for head in used], -1)
        joined = np.column_stack([joined.reshape(len(actual), -1), np.ones(len(actual))])
        return joined @ np.linalg.lstsq(joined, actual)[0]

    mistakes = {"the heads' mask does not follow use_mask": {"masked": not masked}}
    advice = "Give every head the keys, values and queries, join the results, and apply one linear layer."
    expect("MultiHeadedAttention", actual, best_linear_map, mistakes, advice)
    for pair in itertools.combinations(heads, 2):
        require(not close(actual, best_linear_map(used=pair)), "MultiHeadedAttention: a head is never used.")


@pytest.mark.parametrize("multiheaded", [False, True])
def test_transformer_block(course, multiheaded):
    block = course.transformer.TransformerBlock(12, multiheaded=multiheaded)
    inputs, context = normal(2, 4, 12), normal(2, 3, 12)
    actual = course.run(block, inputs, context)
    require_parts(block, ["self_atten", "self_context_atten", "ff_layer", "layer_norm"])
    kind = course.transformer.MultiHeadedAttention if multiheaded else course.transformer.AttentionHead
    attentions = [block.self_atten, block.self_context_atten]
    require(
        all(isinstance(each, kind) for each in attentions), f"TransformerBlock should use {kind.__name__}."
    )
    steps = {
        "self-attention": lambda x: course.run(block.self_atten, x, x, x),
        "context attention": lambda x: course.run(block.self_context_atten, context, context, x),
        "feed-forward layer": lambda x: course.run(block.ff_layer, x),
    }

    def reference(skipped=None, no_residual=None, no_norm=(), relu=True):
        x = inputs
        for name, step in steps.items():
            x = (0 if name == skipped else step(x.astype(np.float32))) + (0 if name == no_residual else x)
            x = x if name in no_norm else layer_norm(x)
        return np.maximum(x, 0) if relu else x

    mistakes = {"the final ReLU is missing": {"relu": False}, "no step is normalised": {"no_norm": steps}}
    for name in steps:
        mistakes[f"the residual around the {name} is missing"] = {"no_residual": name}
        mistakes[f"the norm after the {name} is missing"] = {"no_norm": [name]}
        mistakes[f"the {name} is not used"] = {"skipped": name}
    advice = f"Apply the {', the '.join(steps)}, each followed by its residual and a norm, then a ReLU."
    expect("TransformerBlock", actual, reference, mistakes, advice, tolerance=1e-2)

    def first_position(inputs, context):
        return course.run(block, inputs, context)[:, 0]

    later = np.concatenate([inputs[:, :1], -inputs[:, 1:]], 1)
    require(close(first_position(later, context), actual[:, 0]), "TransformerBlock: mask the self-attention.")
    whole = close(first_position(inputs, context[:, ::-1]), actual[:, 0])
    require(
        whole, "TransformerBlock: do not mask the context attention. Every word may see all of the image."
    )


def test_positional_table(course):
    mistakes = {
        "sines and cosines alternate: put all the sines first": {"interleave": True},
        "the cosines come first, and should follow the sines": {"waves": (np.cos, np.sin)},
        "the exponent is i / depth, and should be i / (depth / 2)": {"span": 1},
    }
    actual = np.asarray(course.transformer.positional_encoding(7, 10))
    advice = "The angle is position * 10000 ** (-i / (depth / 2))."
    expect("positional_encoding", actual, lambda **mistake: sinusoids(7, 10, **mistake), mistakes, advice)


def test_positional_encoding(course):
    layer = course.transformer.PositionalEncoding(VOCABULARY, HIDDEN, WINDOW)
    words = captions(3)[:, :-1]
    actual = course.run(layer, words)
    require_parts(layer, ["embedding", "embed_size", "pos_encoding"])
    embedded, table = course.run(layer.embedding, words), sinusoids(WINDOW, HIDDEN)
    root = np.sqrt(HIDDEN)
    mistakes = {
        "the embedding's scale is missing: multiply it by sqrt(embed_size)": {"scale": 1},
        "the embedding's scale is embed_size, and should be its square root": {"scale": HIDDEN},
        "the embedding's scale divides by sqrt(embed_size), and should multiply": {"scale": 1 / root},
        "the positions are not added": {"positions": 0},
        "the positions are scaled too: add them after scaling": {"positions": root},
    }
    advice = "It should be embedding(x) * sqrt(embed_size) + positional_encoding(window_size, embed_size)."
    expect(
        "PositionalEncoding",
        actual,
        lambda scale=root, positions=1: embedded * scale + table * positions,
        mistakes,
        advice,
    )


# decoder.py


def captions(count):
    """Rows of WINDOW + 1 ids, padded after various lengths. Id 0 is a word like any other."""
    rows = np.random.default_rng(0).integers(0, PAD, (count, WINDOW + 1))
    lengths = WINDOW + 1 - np.arange(count) % 4
    return np.where(np.arange(WINDOW + 1) < lengths[:, None], rows, PAD).astype(np.int64)


@pytest.mark.parametrize("name", DECODER_PARTS)
def test_decoder(course, name):
    decoder = getattr(course.decoder, name)(VOCABULARY, HIDDEN, WINDOW)
    images, words = normal(3, FEATURES), captions(3)[:, :-1]
    shape = course.run(decoder, images, words).shape
    require(shape == (3, WINDOW, VOCABULARY), f"{name} gives {shape}, not (batch, window_size, vocab_size).")
    require_parts(decoder, DECODER_PARTS[name])
    shake(decoder)
    logits = course.run(decoder, images, words)
    require(np.isfinite(logits).all(), f"{name}: the logits hold NaN or infinity.")
    require(not close(logits.sum(-1), np.ones((3, WINDOW))), f"{name} gives probabilities: return logits.")
    require(logits.min() < 0, f"{name}: no logit is negative. The classifier should end in no activation.")

    def moved(images=images, words=words):
        """Whether the logits (B, T) differ with these inputs."""
        return np.abs(course.run(decoder, images, words) - logits).max(-1) > 1e-4

    other_word, other_image = words.copy(), images.copy()
    other_word[:, 2] = (words[:, 2] + 1) % PAD
    other_image[0] *= -1
    by_word, by_image = moved(words=other_word), moved(images=other_image)
    require(
        not by_word[:, :2].any(), f"{name} sees the future: a word changes earlier logits. Check the mask."
    )
    require(
        by_word[:, 2].any(), f"{name} ignores the word at each position. Do not shift the captions again."
    )
    require(by_word[:, 3:].any(), f"{name} forgets earlier words: pass the whole sequence through .decoder.")
    require(by_image.any(), f"{name} ignores the image: use it as the initial state, or as the context.")
    require(not by_image[1:].any(), f"{name} mixes the batch: one image changes another's logits.")

    for part in DECODER_PARTS[name]:
        if getattr(getattr(decoder, part), "trainable_weights", None):  # a tied classifier may have none
            shake(getattr(decoder, part))
            before, logits = logits, course.run(decoder, images, words)
            require(not close(logits, before, 1e-5), f"{name} never uses its .{part}.")


# model.py


def predictions(mask_type):
    logits, labels = 2 * normal(4, WINDOW, VOCABULARY), captions(4)[:, 1:]
    logits[:, ::2] += 9 * np.eye(VOCABULARY, dtype=np.float32)[labels[:, ::2]]
    logits[3] += 9 * np.eye(VOCABULARY, dtype=np.float32)[labels[3]]
    return logits, labels, (labels != PAD).astype(mask_type)


@pytest.mark.parametrize("mask_type", [bool, np.float32])
def test_loss(course, mask_type):
    logits, labels, mask = predictions(mask_type)

    def reference(logits=logits, mask=mask, divisor=1):
        return (cross_entropy(logits, labels) * mask).sum() / divisor

    clipped = np.log(logits.clip(1e-7, 1 - 1e-7))  # what Keras makes of logits taken for probabilities
    mistakes = {
        "it is the mean over the tokens, and should be their sum": {"divisor": mask.sum()},
        "it is the mean over all positions, and should be the tokens' sum": {"divisor": mask.size},
        "it is the mean over the batch, and should be the sum": {"divisor": len(mask)},
        "the mask is ignored, so padding counts": {"mask": 1},
        "the mask is inverted: it is true for the tokens that count": {"mask": mask == 0},
        "the logits are taken for probabilities: use from_logits=True": {"logits": clipped},
        "the softmax is applied twice": {"logits": softmax(logits)},
    }
    actual = course.run(course.model.loss_function, logits, labels, mask)
    expect("loss_function", actual, reference, mistakes, "Sum the cross-entropy where the mask is true.")


@pytest.mark.parametrize("mask_type", [bool, np.float32])
def test_accuracy(course, mask_type):
    logits, labels, mask = predictions(mask_type)

    def reference(mask=mask, divisor=None, unit=1):
        return unit * ((logits.argmax(-1) == labels) * mask).sum() / (divisor or mask.sum())

    mistakes = {
        "the mask is ignored, so padding counts": {"mask": np.ones_like(mask)},
        "it divides by all positions, and should divide by those in the mask": {"divisor": mask.size},
        "it is a sum, and should be a mean": {"divisor": 1},
        "it is a percentage, and should lie between 0 and 1": {"unit": 100},
    }
    actual = course.run(course.model.accuracy_function, logits, labels, mask)
    advice = "It is the share of the mask's positions whose largest logit is the label's."
    expect("accuracy_function", actual, reference, mistakes, advice)


@pytest.mark.parametrize("name", DECODER_PARTS)
def test_training_and_testing(course, name):
    model = course.model.ImageCaptionModel(getattr(course.decoder, name)(VOCABULARY, HIDDEN, WINDOW))
    optimizer = course.tf.keras.optimizers.Adam(0.01)
    model.compile(
        optimizer=optimizer, loss=course.model.loss_function, metrics=[course.model.accuracy_function]
    )
    rows, images = captions(8), normal(8, FEATURES)
    real = rows[:, 1:] != PAD
    before, _ = predicted(course, model, rows, images)
    for _ in range(2):
        result = model.train(rows, images, PAD, batch_size=4)
    require(np.shape(result) == (3,), "ImageCaptionModel.train should return (loss, accuracy, perplexity).")
    losses, hits = predicted(course, model, rows, images)
    learned = losses[real].mean() < before[real].mean() - 0.01
    require(
        learned, "ImageCaptionModel.train does not learn. Predict captions[:, 1:], and apply the gradients."
    )

    def reference(mask=real, power=np.exp, order=1):
        return np.array([power(losses[mask].mean()), hits[mask].mean()])[::order]

    mistakes = {
        "padding counts: mask the labels that equal padding_index, which is not 0": {
            "mask": rows[:, 1:] >= 0
        },
        "the mask compares with 0, and should compare with padding_index": {"mask": rows[:, 1:] != 0},
        "the mask comes from the inputs, and should come from the labels": {"mask": rows[:, :-1] != PAD},
        "it gives the mean loss, and the perplexity is exp of that": {"power": float},
        "it gives (accuracy, perplexity), and should give them the other way round": {"order": -1},
    }
    actual = np.array([float(score) for score in model.test(rows, images, PAD, batch_size=4)])
    advice = "The perplexity is exp(total loss / total tokens), and the accuracy is over the same tokens."
    expect("ImageCaptionModel.test", actual, reference, mistakes, advice, tolerance=5e-3)


# The trained models


def located(course, variable, default):
    if named := os.environ.get(variable):
        require(Path(named).exists(), f"{variable} names {named}, which does not exist.")
        return Path(named)
    if not (course.folder.parent / default).exists():
        pytest.skip(f"no {default} beside {course.folder.name}/; {variable} can name another")
    return course.folder.parent / default


@pytest.mark.parametrize("kind", PERPLEXITY_LIMITS)
def test_perplexity(course, kind):
    checkpoint = located(course, f"HW4_{kind.upper()}_MODEL", f"{kind}_model")
    data_path = located(course, "HW4_DATA", "data/data.p")
    flags = ["--type", kind, "--task", "test", "--data", str(data_path), "--chkpt_path", str(checkpoint)]
    model = course.assignment.load_model(course.assignment.parse_args(flags))
    data = pickle.loads(data_path.read_bytes())
    rows, images = np.asarray(data["test_captions"]), np.asarray(data["test_image_features"], np.float32)
    images = np.repeat(images.reshape(len(images), -1), len(rows) // len(images), axis=0)
    losses, _ = predicted(course, model, rows, images)
    perplexity = np.exp(losses[rows[:, 1:] != data["word2idx"]["<pad>"]].mean())
    limit = PERPLEXITY_LIMITS[kind]
    require(
        perplexity <= limit,
        f"{checkpoint}: the test perplexity is {perplexity:.2f}, over the limit of {limit}.",
    )
