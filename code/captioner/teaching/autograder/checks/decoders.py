"""The two decoders. The handout leaves their insides open, so they are checked by what moves their logits."""

from typing import Any

import numpy as np

from ..course import Course
from .tools import (
    FEATURES,
    HIDDEN,
    PAD,
    VOCABULARY,
    WINDOW,
    captions,
    close,
    layers_in,
    normal,
    require,
    require_shape,
    run,
    shake,
    watch,
)

IMAGES, WORDS = np.abs(normal(3, FEATURES)) / 2, captions(3)[:, :-1]


def rnn_decoder(course: Course) -> None:
    decoder = course.get("decoder", "RNNDecoder")(VOCABULARY, HIDDEN, WINDOW)
    _check_logits(decoder, "Pass it to the RNN as its initial state.")
    require(
        not holds(decoder, "TransformerBlock"), "It should use a recurrent layer, not a TransformerBlock."
    )


def transformer_decoder(course: Course) -> None:
    decoder = course.get("decoder", "TransformerDecoder")(VOCABULARY, HIDDEN, WINDOW)
    _check_logits(decoder, "Pass it to the block as a context of length 1.")
    for name in ("PositionalEncoding", "TransformerBlock"):
        calls = watch(layers_in(decoder, course.get("transformer", name)))
        run(decoder, IMAGES, WORDS)
        require(calls, f"It should pass the captions through your {name}.")


def holds(model: Any, class_name: str) -> bool:
    """By name, since loading a SavedModel may make new classes."""
    kinds = {kind.__name__ for layer in layers_in(model) for kind in type(layer).__mro__}
    return any(kind.rpartition(">")[2] == class_name for kind in kinds)  # Keras writes "package>Class"


def are_probabilities(outputs: np.ndarray) -> bool:
    return bool(outputs.min() >= 0) and close(outputs.sum(-1), np.ones(outputs.shape[:-1]))


def _check_logits(decoder: Any, how_to_use_the_image: str) -> None:
    require_shape(run(decoder, IMAGES, WORDS), (3, WINDOW, VOCABULARY), "(batch, window_size, vocab_size)")
    shake(decoder.trainable_weights)
    logits = run(decoder, IMAGES, WORDS)
    require(np.isfinite(logits).all(), "The logits hold NaN or infinity.")
    require(not are_probabilities(logits), "It gives probabilities: return logits, with no softmax.")
    require(logits.min() < 0, "No logit is negative. The last layer should have no activation.")

    def moved(images: np.ndarray = IMAGES, words: np.ndarray = WORDS) -> np.ndarray:
        """For each caption and position, whether the logits differ with these inputs."""
        return np.abs(run(decoder, images, words) - logits).max(-1) > 1e-5

    require(not moved().any(), "The same input gives other logits. Make layers in __init__, not in call.")
    other_words, other_images = WORDS.copy(), IMAGES.copy()
    other_words[:, 2] = WORDS[:, 2] % (PAD - 1) + 1
    other_images[0] = IMAGES[0, ::-1]
    by_word, by_image = moved(words=other_words), moved(images=other_images)
    require(not by_word[:, :2].any(), "It sees the future: a word changes the logits of earlier positions.")
    require(by_word[:, 2].any(), "It ignores the word at each position. Do not shift the captions again.")
    require(by_word[:, 3:].any(), "It forgets earlier words: pass the whole sequence through the decoder.")
    require(by_image.any(), f"It ignores the image. {how_to_use_the_image}")
    require(not by_image[1:].any(), "It mixes the batch: one image changes another caption's logits.")
