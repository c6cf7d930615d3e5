"""The table of sines and cosines, and the layer that adds it to the words' embeddings."""

import inspect
from typing import Any

import numpy as np

from ..course import Course
from ..formulas import sinusoids
from ..parts import CheckFailed
from .tools import HIDDEN, VOCABULARY, WINDOW, Mistakes, captions, close, expect, normal, require, run

WORDS = captions(3)[:, :-1]


def positional_table(course: Course) -> None:
    table = _table(course)
    if table is None:
        table = _with_embedding(course, np.zeros((VOCABULARY, HIDDEN), np.float32))[0]
    if close(table, sinusoids(WINDOW, HIDDEN, interleave=True)):
        course.advice.append(
            "Sines and cosines alternate, as in the paper. That works as well as two halves."
        )
        return
    mistakes: Mistakes = {
        "The cosines come first, and should follow the sines.": {"waves": (np.cos, np.sin)},
        "The exponent is i / depth, and should be i / (depth / 2).": {"span": 1},
    }
    otherwise = "Give the sines, then the cosines, of position * 10000 ** (-i / (depth / 2))."
    expect(table, lambda **mistake: sinusoids(WINDOW, HIDDEN, **mistake), mistakes, otherwise)


def positional_encoding(course: Course) -> None:
    embedding = normal(VOCABULARY, HIDDEN)
    offset = _with_embedding(course, np.zeros_like(embedding))
    require(offset.std(axis=1).max() > 1e-3, "The positions are not added.")
    root = np.sqrt(HIDDEN)
    mistakes: Mistakes = {
        "The embedding's scale is missing: multiply it by sqrt(embed_size).": {"scale": 1},
        "The embedding's scale is embed_size, and should be its square root.": {"scale": HIDDEN},
        "The embedding's scale divides by sqrt(embed_size), and should multiply.": {"scale": 1 / root},
    }
    otherwise = "It should be embedding(x) * sqrt(embed_size) + positional_encoding(window_size, embed_size)."
    embedded = _with_embedding(course, embedding) - offset
    expect(embedded, lambda scale=root: embedding[WORDS] * scale, mistakes, otherwise)
    if (table := _table(course)) is not None:
        scaled: Mistakes = {"The positions are scaled too: add them after scaling.": {"scale": root}}
        expect(offset, lambda scale=1: np.stack([table * scale] * len(WORDS)), scaled, otherwise)


def _table(course: Course) -> np.ndarray | None:
    """The result of the function `positional_encoding`. The handout does not name it, so it may be gone."""
    try:
        function = course.get("transformer", "positional_encoding")
        inspect.signature(function).bind(WINDOW, HIDDEN)
    except (CheckFailed, TypeError):
        return None
    return run(lambda: function(WINDOW, HIDDEN)).squeeze()  # some add a batch axis


def _with_embedding(course: Course, embedding: np.ndarray) -> np.ndarray:
    """What a PositionalEncoding with that embedding gives for WORDS."""
    layer = course.get("transformer", "PositionalEncoding")(VOCABULARY, HIDDEN, WINDOW)
    shape = run(layer, WORDS).shape
    require(shape == (*WORDS.shape, HIDDEN), f"The result is {shape}, not (batch, window_size, embed_size).")
    tables: list[Any] = [
        weight
        for weight in layer.trainable_weights
        if len(weight.shape) == 2 and weight.shape[0] >= VOCABULARY and weight.shape[1] == HIDDEN
    ]
    require(tables, "It has no trainable embedding of shape (vocab_size, embed_size).")
    tables[0].assign(np.resize(embedding, tuple(tables[0].shape)))  # some keep a spare row
    return run(layer, WORDS)
