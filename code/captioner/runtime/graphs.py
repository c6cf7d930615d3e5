"""TensorFlow functions, converted once to OpenVINO and afterwards run without TensorFlow."""

import hashlib
import io
import platform
import sys
import tempfile
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from captioner.errors import CaptionerError
from captioner.files import PARTIAL, atomic_file, cache_dir, locked
from captioner.runtime.hardware import core_count, cpu_flags, has_bfloat16
from captioner.runtime.parallel import shares_the_cores
from captioner.runtime.startup import without

# `import openvino` reports to an analytics service unless its telemetry package cannot be imported.
# Its converter is slow to import and seldom needed, so that is held back until `_convert`.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
with without("openvino.tools.ovc"):
    import openvino as ov

Arrays = dict[str, np.ndarray]
Trace = Callable[[], Any]  # gives a concrete function: named inputs, and a flat dict of non-constant outputs

CHECKSUM_BYTES = 4
KERNELS_KEPT = 400  # a search meets thousands of shapes, and a kernel for each would fill gigabytes
RESULT = "result:"  # OpenVINO would rename a result that had the name of an input


class Graph:
    """A compiled function from named arrays to named arrays. Any number of threads may call it.

    A core for each call gets most done, so that is what the workers of `parallel_map` have. Other calls take
    turns on two cores: more might sum in another order.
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
            self._models[streams] = model = _core().import_model(weights, "CPU", self._settings | sharing)
            self._inputs = [(port.node.friendly_name, port.element_type.to_dtype()) for port in model.inputs]
            self._outputs = [port.node.friendly_name.removeprefix(RESULT) for port in model.outputs]
        return self._models[streams]


def cached_graph(key: str, trace: Trace, *, exact: bool = False, exact_convolutions: int = 0) -> Graph:
    """The graph that `key` stands for. `trace` is called only if the cache has no sound copy.

    It computes in bfloat16 where the CPU has that, unless `exact`, and then only after its first
    `exact_convolutions`.
    """
    precision = "bf16" if has_bfloat16() and not exact else "f32"
    settings = {"INFERENCE_PRECISION_HINT": precision, "ENABLE_CPU_PINNING": False}
    recipe = (key, precision, ov.__version__, platform.machine(), sorted(cpu_flags()))
    path = cache_dir("graphs") / f"{hashlib.sha256(repr(recipe).encode()).hexdigest()[:32]}.blob"
    while (compiled := _read(path)) is None:
        with locked(path.with_suffix(".lock"), wait=True):
            if _read(path) is None:
                function, _variables = _traced(trace)
                model = _core().compile_model(_convert(function, exact_convolutions), "CPU", settings)
                if exact:
                    _verify(model, function)
                _write(path, model)
    return Graph(compiled, settings)


@cache
def _core() -> ov.Core:
    return ov.Core()


def _traced(trace: Trace) -> tuple[Any, list]:
    """The function, and its variables, which it does not keep alive itself."""
    from captioner.runtime.backend import tf

    variables = []

    def keep(create: Callable[..., Any], **options: Any) -> Any:
        variables.append(create(**options))
        return variables[-1]

    with tf.variable_creator_scope(keep):
        return trace(), variables


def _verify(model: ov.CompiledModel, function: Any) -> None:
    """OpenVINO's fusions have been known to miscompute at some sizes only, so each graph is tried once."""
    from captioner.runtime.backend import tf

    rng, example = np.random.default_rng(0), {}

    def fill(spec: Any) -> Any:
        values = rng.uniform(0, 2, [size or 3 for size in spec.shape])
        example[spec.name] = values.astype(spec.dtype.as_numpy_dtype)
        return tf.constant(example[spec.name])

    arguments, keywords = tf.nest.map_structure(fill, function.structured_input_signature)
    expected = function(*arguments, **keywords)
    results = model([example[port.node.friendly_name] for port in model.inputs]).to_tuple()
    for port, result in zip(model.outputs, results, strict=True):
        name = port.node.friendly_name.removeprefix(RESULT)
        wanted = np.asarray(expected[name])
        if not np.allclose(result, wanted, atol=0.01 * np.abs(wanted).max(initial=1), equal_nan=True):
            raise CaptionerError(
                f"OpenVINO {ov.__version__} computes this model's {name} wrongly. "
                "Install the version in requirements.txt, or train at another size."
            )


def _convert(function: Any, exact_convolutions: int) -> ov.Model:
    """An OpenVINO model whose inputs and results carry the names that the traced function gives them."""
    from openvino.tools.ovc import convert_model

    from captioner.runtime.backend import tf

    specs = tf.nest.flatten(function.structured_input_signature)
    specs = [spec for spec in specs if isinstance(spec, tf.TensorSpec)]
    inputs = {tensor.name: spec.name for tensor, spec in zip(function.inputs, specs, strict=False)}
    outputs = {tensor.name: name for name, tensor in function.structured_outputs.items()}
    # The converter merges and drops names as it simplifies, so results are told apart by their order.
    model = convert_model(function.graph, output=list(outputs))
    for result, name in zip(model.get_results(), outputs.values(), strict=True):
        result.friendly_name = RESULT + name
    for port in model.inputs:
        port.node.friendly_name = next(inputs[name] for name in port.names if name in inputs)
    for parameter in model.get_parameters():
        if not parameter.output(0).get_target_inputs():
            model.remove_parameter(parameter)
    return _with_exact_start(model, exact_convolutions) if exact_convolutions else model


def _with_exact_start(model: ov.Model, convolutions: int) -> ov.Model:
    """Keep the first layers in float32. Python can give that mark only in the model's XML form."""
    with tempfile.TemporaryDirectory() as folder:
        layout, weights = Path(folder, "model.xml"), Path(folder, "model.bin")
        ov.save_model(model, layout, compress_to_fp16=False)
        net = ElementTree.parse(layout).getroot()
        for layer in net.iterfind("layers/layer"):
            convolutions -= layer.get("type") == "Convolution"
            if convolutions < 0:
                break
            marks = ElementTree.Element("rt_info")
            ElementTree.SubElement(marks, "attribute", name="precise", version="0")
            layer.insert(0, marks)
        return _core().read_model(ElementTree.tostring(net), weights.read_bytes())


def _write(path: Path, model: ov.CompiledModel) -> None:
    for abandoned in path.parent.glob(f".{path.name}.*{PARTIAL}"):
        abandoned.unlink()
    compiled = io.BytesIO()
    model.export_model(compiled)
    with atomic_file(path) as scratch, scratch.open("wb") as file:
        file.write(compiled.getbuffer())
        file.write(_checksum(compiled.getbuffer()))


def _read(path: Path) -> np.ndarray | None:
    """The compiled model, mapped into memory, or None if it is missing or damaged."""
    if not path.exists() or path.stat().st_size <= CHECKSUM_BYTES:
        return None
    compiled, checksum = np.split(np.memmap(path, np.uint8, "c"), [-CHECKSUM_BYTES])
    return compiled if _checksum(compiled.data) == checksum.tobytes() else None


def _checksum(data: memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(CHECKSUM_BYTES)
