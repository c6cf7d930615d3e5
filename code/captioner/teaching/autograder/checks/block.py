"""TransformerBlock, in two parts: what its attention layers are given, and what happens around them."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from ..course import Course
from ..formulas import layer_norm
from ..parts import CheckFailed
from .attention import INPUTS, WIDTH, is_masked
from .tools import close, expect, layers_in, normal, require, require_shape, run, shake, watch

TOLERANCE = 1e-2  # norms differ in their epsilon
WORDS, CONTEXT = 2 * normal(2, 4, WIDTH) + 0.5, normal(2, 4, WIDTH, seed=1)
STEPS = ("self-attention", "context attention", "feed-forward layer")


class Attended(NamedTuple):
    """One call of an attention layer."""

    layer: Any
    keys: np.ndarray
    values: np.ndarray
    queries: np.ndarray
    result: np.ndarray


class WatchedBlock:
    def __init__(self, course: Course, block: Any) -> None:
        self.block = block
        require_shape(run(block, WORDS, CONTEXT), WORDS.shape, "that of the inputs")
        multi_headed = layers_in(block, _class_or_nothing(course, "MultiHeadedAttention"))
        heads = layers_in(block, _class_or_nothing(course, "AttentionHead"))
        inner = [each for layer in multi_headed for each in layers_in(layer)]
        self.is_multi_headed = bool(multi_headed)
        self.attentions = multi_headed + [head for head in heads if head not in multi_headed + inner]
        require(self.attentions, "It should attend with your AttentionHead or MultiHeadedAttention.")
        shake(weight for layer in self.attentions for weight in layer.trainable_weights)
        self.calls = watch(self.attentions)

    def run(self, context: np.ndarray = CONTEXT) -> tuple[np.ndarray, list[Attended]]:
        self.calls.clear()
        result = run(self.block, WORDS, context)
        attended = []
        for layer, args, kwargs, output in self.calls:
            inputs = [*args[:3], *(kwargs[name] for name in INPUTS[len(args) :])]
            attended.append(Attended(layer, *(np.asarray(each, np.float32) for each in (*inputs, output))))
        return result, attended

    def feed_forward_matrices(self) -> list[Any]:
        attending = {id(weight) for layer in self.attentions for weight in layer.trainable_weights}
        weights = self.block.trainable_weights
        return [weight for weight in weights if id(weight) not in attending and len(weight.shape) > 1]


def _class_or_nothing(course: Course, name: str) -> Any:
    try:
        return course.get("transformer", name)
    except CheckFailed:
        return ()


def block_attention(course: Course) -> None:
    kind = course.get("transformer", "TransformerBlock")
    _check_wiring(WatchedBlock(course, kind(WIDTH)))
    try:
        block = kind(WIDTH, True)  # by position, as stencils differ in this parameter's name
    except TypeError:
        block = kind(WIDTH)
    watched = WatchedBlock(course, block)
    _check_wiring(watched)
    if not watched.is_multi_headed:
        course.advice.append("With multiheaded=True, the block should use MultiHeadedAttention.")


def _check_wiring(watched: WatchedBlock) -> None:
    attended = watched.run()[1]
    require(
        len(attended) == 2, f"It attends {len(attended)} time(s): attend to the inputs, then the context."
    )
    first, second = attended
    require(
        all(_is(each, WORDS) for each in (first.keys, first.values, first.queries)),
        "Self-attention comes first, and takes the inputs as keys, values and queries.",
    )
    require(
        _is(second.keys, CONTEXT) and _is(second.values, CONTEXT) and not _is(second.queries, CONTEXT),
        "The context attention takes (context, context, words): the image gives the keys and the values.",
    )
    require(
        not _is(second.queries, WORDS),
        "The context attention's queries should be the result of the self-attention step, not the inputs.",
    )
    require(first.layer is not second.layer, "The two steps need two attention layers, and share one.")
    require(is_masked(first.layer), "Mask the self-attention: a word must not see later words.")
    require(not is_masked(second.layer), "Do not mask the context attention: every word may see the image.")
    require_shape(
        watched.run(CONTEXT[:, :1])[0], WORDS.shape, "that of the inputs, for a context of length 1"
    )


def _is(actual: np.ndarray, source: np.ndarray) -> bool:
    return close(actual, source) or close(actual, layer_norm(source), TOLERANCE)


def block_residuals(course: Course) -> None:
    watched = WatchedBlock(course, course.get("transformer", "TransformerBlock")(WIDTH))
    matrices = watched.feed_forward_matrices()
    require(matrices, "It has no feed-forward layer.")

    # Whatever its form, a feed-forward layer without weights adds nothing, and the rest has one right answer.
    for matrix in matrices:
        matrix.assign(np.zeros(matrix.shape, np.float32))
    silent, attended = watched.run()
    require(attended, "It never calls its attention layers.")
    results = [each.result for each in attended[:2]]
    added = dict(zip(STEPS, [*results, *[np.zeros_like(WORDS)] * (3 - len(results))], strict=True))
    norm_first = close(attended[0].queries, layer_norm(WORDS), TOLERANCE)
    if norm_first:
        course.advice.append("The norms come before each step. That works too; the paper puts them after.")
        _check_norm_first(silent, added)
    else:
        _check_norm_last(silent, added)

    # With huge weights, the feed-forward layer's result drowns everything else.
    for seed, matrix in enumerate(matrices):
        matrix.assign(10 * normal(*matrix.shape, seed=seed))
    loud = watched.run()[0]
    require(not close(loud, silent, TOLERANCE), "The feed-forward layer is not used.")
    require(norm_first or np.mean(loud**2) < 1.1, "The norm after the feed-forward layer is missing.")
    if len(attended) > 1 and not close(attended[1].result, (other := watched.run(-CONTEXT))[1][1].result):
        require(
            np.abs(other[0] - loud).mean() > 0.05 * np.abs(loud).mean(),
            "The feed-forward layer should read the result of the context attention's step.",
        )


def _check_norm_first(actual: np.ndarray, added: dict[str, np.ndarray]) -> None:
    total = WORDS + sum(added.values())
    endings = [ending for x in (total, layer_norm(total)) for ending in (x, np.maximum(x, 0))]
    require(
        any(close(actual, ending, TOLERANCE) for ending in endings),
        "With the norms first, each step adds its result to its input as it was before the norm.",
    )


def _check_norm_last(actual: np.ndarray, added: dict[str, np.ndarray]) -> None:
    relu = actual.min() >= 0  # stencils differ on a last ReLU, and the handout has none

    def formula(unused: str = "", no_residual: str = "", no_norm: Collection = (), early: str = "") -> Any:
        x = WORDS
        for step, result in added.items():
            x = result * (step != unused) + (WORDS if step == early else x) * (step != no_residual)
            x = x if step in no_norm else layer_norm(x)
        return np.maximum(x, 0) if relu else x

    mistakes: dict[str, dict[str, Any]] = {"No step is normalised.": {"no_norm": STEPS}}
    for step in STEPS:
        mistakes[f"The residual around the {step} is missing."] = {"no_residual": step}
    for step in STEPS[:2]:
        mistakes[f"The {step} is not used."] = {"unused": step}
    for step in STEPS[1:]:
        mistakes[f"The {step}'s residual adds the block's inputs, not that step's input."] = {"early": step}
    unnormalised = (
        "The context attention's residual adds the self-attention's sum before its norm, "
        "or that norm is missing. Add the normalised value."
    )
    mistakes[unnormalised] = {"no_norm": STEPS[:1]}
    otherwise = f"After each of the {', the '.join(STEPS)}: add that step's input, then normalise."
    expect(actual, formula, mistakes, otherwise, TOLERANCE)
