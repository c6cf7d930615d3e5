"""Keeps all cores busy with a pretrained network, one example to a call."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np

from captioner.console import notice
from captioner.hardware import core_count, has_gpu_driver

NETWORKS_VERSION = 1  # raise it when a network's code changes, so that cached graphs are converted anew

Item = TypeVar("Item")
Result = TypeVar("Result")
Network = Callable[[np.ndarray], dict[str, np.ndarray]]  # of one example, with no batch axis


class Runner:
    """Runs the Keras layer that `build` makes: with TensorFlow on a GPU, and elsewhere as a cached graph."""

    def __init__(
        self,
        name: str,
        build: Callable[[], Any],
        shape: tuple[int, ...],
        dtype: str,
        exact_convolutions: int = 0,
    ) -> None:
        self._name, self._build, self._shape, self._dtype = name, build, shape, dtype
        self._exact_convolutions = exact_convolutions
        self._loaded: dict[bool, Callable] = {}
        self._loading = threading.Lock()

    def map(self, job: Callable[[Network, Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`job(network, item)` for each item, in order, reading only a few items ahead."""
        items = iter(items)
        first = list(islice(items, 2))
        if not first:
            return
        network = self._network(alone=len(first) == 1)
        workers = core_count() + 1  # so that an example is always ready and waiting
        ahead: deque[Future[Result]] = deque()
        pool = ThreadPoolExecutor(workers)
        try:
            for item in chain(first, items):
                ahead.append(pool.submit(job, network, item))
                if len(ahead) > 4 * workers:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _network(self, alone: bool) -> Network:
        with self._loading:
            if alone not in self._loaded:
                self._loaded[alone] = self._load(alone)
        function = self._loaded[alone]
        return lambda x: {name: np.asarray(y)[0] for name, y in function({"x": x[None]}).items()}

    def _load(self, alone: bool) -> Callable:
        if has_gpu_driver():
            from captioner.backend import HAS_GPU

            if HAS_GPU:
                return self._function()

        from captioner.graphs import cached_graph

        # A core for each example gets most done. One alone gets two: more might sum in another order.
        threads, streams = (2, 1) if alone else (core_count(), core_count())
        return cached_graph(
            f"{self._name} {NETWORKS_VERSION}",
            self._trace,
            threads=threads,
            streams=streams,
            exact_convolutions=self._exact_convolutions,
        )

    def _trace(self) -> Any:
        notice(f"Converting {self._name} for this processor. That is needed only once.")
        return self._function().get_concrete_function()

    def _function(self) -> Any:
        layer = self._build()
        from captioner.backend import tf

        signature = [{"x": tf.TensorSpec((1, *self._shape), self._dtype, "x")}]
        return tf.function(lambda inputs: layer(inputs["x"]), signature, autograph=False)
