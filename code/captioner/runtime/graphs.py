"""TensorFlow functions, converted once to OpenVINO and afterwards run without TensorFlow."""

import hashlib
import io
import platform
import threading
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from captioner.files import cache_dir
from captioner.runtime.conversion import RESULT, Trace, convert, traced, verify
from captioner.runtime.eight_bit import quantize_dynamically, quantize_statically
from captioner.runtime.engine import core, ov
from captioner.runtime.graph_cache import cached
from captioner.runtime.hardware import core_count, cpu_flags, has_vnni, is_x86
from captioner.runtime.parallel import shares_the_cores
from captioner.runtime.source import source_digest

Arrays = dict[str, np.ndarray]

KERNELS_KEPT = 100  # a search meets thousands of shapes, and a kernel for each would fill gigabytes
CONVERTER = ("runtime/graphs.py", "runtime/conversion.py", "runtime/eight_bit.py")


@dataclass(frozen=True)
class Precision:
    """How a graph computes. By default all of it is float32."""

    bfloat16: bool = False
    ranges: Path | None = None  # the layers that have a range in this file compute in eight bits
    dynamic: bool = False  # large dense layers compute in eight bits, with no need of ranges


FLOAT32 = Precision()


class Graph:
    """A compiled function from named arrays to named arrays. Any number of threads may call it.

    Throughput is highest with one single-threaded call a core, so the workers of `parallel_map` run that way.
    Other calls take turns on two cores: more might sum in another order.
    """

    def __init__(self, compiled: np.ndarray, settings: dict[str, Any]) -> None:
        self._compiled = compiled  # the models' weights point into this memory
        self._settings = settings
        self._models: dict[int, ov.CompiledModel] = {}  # by the number of calls at a time
        self._idle: defaultdict[int, list[ov.InferRequest]] = defaultdict(list)
        self._lock = threading.Lock()

    def __call__(self, inputs: Arrays) -> Arrays:
        """Inputs that the function does not use are ignored."""
        streams = core_count() if shares_the_cores() else 1
        with self._lock:
            model, idle = self._model(streams), self._idle[streams]
            request = idle.pop() if idle else model.create_infer_request()
        arrays = [np.require(inputs[name], dtype, ["C", "W"]) for name, dtype in self._inputs]
        results = request.infer(arrays, share_inputs=True).to_tuple()
        idle.append(request)
        return dict(zip(self._outputs, results, strict=True))

    def _model(self, streams: int) -> ov.CompiledModel:
        if streams not in self._models:
            sharing = {"INFERENCE_NUM_THREADS": max(streams, 2), "NUM_STREAMS": str(streams)}
            sharing |= {"CPU_RUNTIME_CACHE_CAPACITY": KERNELS_KEPT}
            weights = ov.Tensor(self._compiled, shared_memory=True)
            self._models[streams] = model = core().import_model(weights, "CPU", self._settings | sharing)
            self._inputs = [(port.node.friendly_name, port.element_type.to_dtype()) for port in model.inputs]
            self._outputs = [port.node.friendly_name.removeprefix(RESULT) for port in model.outputs]
        return self._models[streams]


def cached_graph(key: str, trace: Trace, precision: Precision = FLOAT32, folder: str = "graphs") -> Graph:
    """The graph that `key` stands for. `trace` is called only if the cache's `folder` has no sound copy."""
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if precision.bfloat16 else "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 64 * precision.dynamic,  # inputs that share a scale
        "ENABLE_CPU_PINNING": False,
    }
    machine = (ov.__version__, platform.machine(), sorted(cpu_flags()))
    sources = (*CONVERTER, precision.ranges) if precision.ranges else CONVERTER
    recipe = repr((key, settings, source_digest(*sources), machine))
    path = cache_dir(folder) / f"{hashlib.sha256(recipe.encode()).hexdigest()[:32]}.blob"
    return Graph(cached(path, lambda: _compile(trace, precision, settings)), settings)


def _compile(trace: Trace, precision: Precision, settings: dict[str, Any]) -> memoryview:
    function, _variables = traced(trace)
    model = convert(function)
    if precision.ranges:
        quantize_statically(model, safetensors.numpy.load_file(precision.ranges), has_vnni())
    compiled = core().compile_model(model, "CPU", settings)
    # An encoder has one fixed size, at which the oracle tests hold it on x86. There, TensorFlow would take
    # minutes over it, since oneDNN has no fast AVX2 convolution for a batch of one.
    if model.is_dynamic() or not is_x86():
        verify(compiled, function)
    if precision.dynamic:  # only now, so that the check above need not allow for rounding
        quantize_dynamically(model)
        compiled = core().compile_model(model, "CPU", settings)
    exported = io.BytesIO()
    compiled.export_model(exported)
    return exported.getbuffer()
