"""Keeps all cores busy with a pretrained network, one example to a call."""

import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from captioner.console import notice
from captioner.runtime.gpu import has_usable_gpu
from captioner.runtime.hardware import has_bfloat16, has_eight_bit
from captioner.runtime.parallel import Item, Result, parallel_map
from captioner.runtime.source import source_digest

RANGES = Path(__file__).parent / "ranges"  # written by `calibrate`

Network = Callable[[np.ndarray], dict[str, np.ndarray]]  # of one example, with no batch axis


class Runner:
    """Runs the Keras layer that `build` makes: with TensorFlow on a GPU, and elsewhere as a cached graph."""

    def __init__(
        self, name: str, build: Callable[[], Any], shape: tuple[int, ...], dtype: str, ranges: str
    ) -> None:
        self._name, self._build, self._shape, self._dtype = name, build, shape, dtype
        self.ranges = RANGES / f"{ranges}.safetensors"
        self._loaded: Callable | None = None
        self._loading = threading.Lock()

    def map(self, job: Callable[[Network, Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`job(network, item)` for each item, in order. The network is loaded once there is an item."""
        loaded = ((self._network(), item) for item in items)
        return parallel_map(lambda pair: job(*pair), loaded)

    def trace(self) -> Any:
        notice(f"Converting {self._name} for this processor. That is needed only once.")
        return self._function().get_concrete_function()

    def _network(self) -> Network:
        with self._loading:
            function = self._loaded = self._loaded or self._load()
        return lambda x: {name: np.asarray(y)[0] for name, y in function({"x": x[None]}).items()}

    def _load(self) -> Callable:
        if has_usable_gpu():
            return self._function()

        from captioner.runtime.graphs import FLOAT32, Precision, cached_graph

        precision = Precision(has_bfloat16(), self.ranges) if has_eight_bit() else FLOAT32
        return cached_graph(f"{self._name} {source_digest('encoders')}", self.trace, precision, "encoders")

    def _function(self) -> Any:
        layer = self._build()
        from captioner.runtime.backend import tf

        signature = [{"x": tf.TensorSpec((1, *self._shape), self._dtype, "x")}]
        return tf.function(lambda inputs: layer(inputs["x"]), signature, autograph=False)
