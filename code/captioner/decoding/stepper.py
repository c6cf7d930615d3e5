"""How a model enters the search, and how several enter it as one."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

State = dict[str, np.ndarray]
Extras = dict[str, np.ndarray]


class Stepper(Protocol):
    """A decoder that predicts one token at a time, for K hypotheses of each of B images.

    State entries whose key starts with "image" keep one row an image. All others have one row a
    hypothesis, an image's K rows adjacent. K may change from one step to the next.
    """

    def start(self, features: Any) -> State:
        """The state before the first token, with B rows of everything."""

    def step(self, state: State, tokens: np.ndarray) -> tuple[np.ndarray, State, Extras]:
        """Read int32 tokens (B*K,). Give log-probabilities (B*K, V), the hypotheses' entries and extras."""


def image_entries(state: State) -> State:
    return {key: value for key, value in state.items() if key.startswith("image")}


class Ensemble:
    """Averages the probabilities of decoders that share a vocabulary. An extra is the first member's."""

    def __init__(self, steppers: Sequence[Stepper]) -> None:
        self.steppers = steppers

    def start(self, features: Sequence[np.ndarray]) -> State:
        """`features` holds one array a member, since members may use different encoders."""
        return _joined([member.start(own) for member, own in zip(self.steppers, features, strict=True)])

    def step(self, state: State, tokens: np.ndarray) -> tuple[np.ndarray, State, Extras]:
        steps = [member.step(_part(state, index), tokens) for index, member in enumerate(self.steppers)]
        log_probs, states, extras = zip(*steps, strict=True)
        mean = np.exp(log_probs[0])  # (B*K, V)
        for other in log_probs[1:]:
            mean += np.exp(other)
        mean /= len(steps)
        np.maximum(mean, np.finfo(mean.dtype).tiny, out=mean)  # unlikely must not round to impossible
        merged = {name: value for own in reversed(extras) for name, value in own.items()}
        return np.log(mean, out=mean), _joined(states), merged


def _joined(states: Sequence[State]) -> State:
    return {f"{key}/{index}": value for index, state in enumerate(states) for key, value in state.items()}


def _part(state: State, index: int) -> State:
    suffix = f"/{index}"
    return {key.removesuffix(suffix): value for key, value in state.items() if key.endswith(suffix)}


EXTRA = "extra_"


class FunctionStepper:
    """A stepper made of two functions from named arrays to named arrays, such as compiled graphs."""

    def __init__(self, start: Callable[[State], State], step: Callable[[State], State]) -> None:
        self._start, self._step = start, step

    def start(self, features: np.ndarray) -> State:
        return self._start({"features": features.astype(np.float32)})

    def step(self, state: State, tokens: np.ndarray) -> tuple[np.ndarray, State, Extras]:
        outputs = self._step({**state, "tokens": tokens})
        extras = {
            name.removeprefix(EXTRA): outputs.pop(name) for name in list(outputs) if name.startswith(EXTRA)
        }
        return outputs.pop("log_probs"), outputs, extras
