"""Telling whether today's code still is the code that a run was trained with.

The course's files are there to be edited, and many an edit leaves the weights' shapes as they were. So a
run keeps its decoder's answers to a fixed input, the probe, and loading must get the same answers.
"""

import numpy as np

from captioner.runtime.backend import keras, tf
from captioner.storage.run import Arrays, ModelSpec

CAPTIONS, LONGEST, COLUMNS = 2, 20, 32
TOLERANCE = 0.02  # of a log-probability; other processors and float16 weights stay well within it


def probe_input(spec: ModelSpec) -> tuple[np.ndarray, np.ndarray]:
    """Features and word ids, shaped as the decoder was called in training."""
    draws = np.random.RandomState(0)  # NumPy promises that this generator never changes
    shape = spec.feature_shape[-1:] if spec.feature_shape[0] == 1 else spec.feature_shape
    length = spec.window_size if spec.course_decoder else min(spec.window_size, LONGEST)
    features = draws.uniform(0, 1, (CAPTIONS, *shape)).astype(np.float32)
    return features, draws.randint(spec.vocab_size, size=(CAPTIONS, length)).astype(np.int32)


def probe(decoder: keras.layers.Layer, spec: ModelSpec) -> Arrays:
    features, tokens = probe_input(spec)
    embedding = getattr(decoder, "image_embedding", None)
    if hasattr(embedding, "standardize"):  # features far from the usual ones would drown the words
        features = embedding.mean + (features - 0.5) / embedding.scale  # type: ignore[union-attr]
    log_probs = tf.nn.log_softmax(tf.cast(decoder(tf.constant(features), tf.constant(tokens)), tf.float32))
    columns = np.linspace(0, spec.vocab_size - 1, COLUMNS).astype(int)
    return {"log_probs": np.ascontiguousarray(log_probs.numpy()[..., columns])}


def agree(answers: Arrays, expected: Arrays) -> bool:
    ours, theirs = answers["log_probs"], expected["log_probs"]
    return ours.shape == theirs.shape and np.allclose(ours, theirs, atol=TOLERANCE, rtol=1e-4)
