import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from captioner.errors import CaptionerError
from captioner.runtime import graph_cache
from captioner.runtime.backend import keras, tf
from captioner.runtime.graphs import Precision, cached_graph
from captioner.runtime.hardware import has_bfloat16
from captioner.runtime.parallel import parallel_map

KERNEL = np.random.default_rng(0).normal(size=(64, 32)).astype(np.float32)
X = np.random.default_rng(1).normal(size=(5, 64))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))


def trace():
    layer = keras.layers.Dense(32, kernel_initializer=lambda shape, dtype: KERNEL)
    layer.build((None, 64))

    def function(x, kept, unused):
        y = layer(x)
        return {"y": y, "again": y, "x": x + 1, "kept": kept}

    specs = [((None, 64), tf.float32, "x"), ((None,), tf.int32, "kept"), ((None,), tf.float32, "unused")]
    return tf.function(function, autograph=False).get_concrete_function(*(tf.TensorSpec(*s) for s in specs))


def test_only_the_graphs_used_last_are_kept(tmp_path, monkeypatch):
    def use(name, size=10):
        graph_cache.cached(tmp_path / f"{name}.blob", lambda: memoryview(bytes(size)))
        for path in tmp_path.glob("*.blob"):  # a second passes
            os.utime(path, (0, path.stat().st_mtime - 1))
        return "".join(sorted({path.stem for path in tmp_path.iterdir()}))

    monkeypatch.setattr(graph_cache, "MOST_GRAPHS", 3)
    monkeypatch.setattr(graph_cache, "MOST_BYTES", 100)
    assert [use(name) for name in "abcad"] == ["a", "ab", "abc", "abc", "acd"]
    assert (use("e", 70), use("f", 500)) == ("de", "f")


def never():
    raise AssertionError("The graph should have come from the cache.")


@pytest.mark.parametrize("many", [parallel_map, ThreadPoolExecutor(4).map])
def test_a_cached_graph_computes_its_function_from_many_threads(many):
    cached_graph("dense", trace)
    graph = cached_graph("dense", never)
    inputs = [{"x": X[: 1 + i % 5] * i, "kept": np.arange(1 + i), "extra": X} for i in range(40)]
    for given, got in zip(inputs, many(graph, inputs), strict=True):
        y = given["x"] @ KERNEL
        for name, expected in {"y": y, "again": y, "x": given["x"] + 1, "kept": given["kept"]}.items():
            np.testing.assert_allclose(got[name], expected, atol=1e-3)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:999], lambda b: b[:2000] + b"??" + b[2002:]])
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    cached_graph("dense", trace)
    (blob,) = tmp_path.rglob("*.blob")
    blob.write_bytes(damaged := damage(blob.read_bytes()))
    y = cached_graph("dense", trace)({"x": X, "kept": np.arange(2)})["y"]
    np.testing.assert_allclose(y, X @ KERNEL, atol=1e-4)
    assert blob.read_bytes() != damaged


def test_precision_follows_the_processor_and_the_variable(monkeypatch):
    def error():
        return np.abs(
            cached_graph("dense", trace, Precision(has_bfloat16()))({"x": X, "kept": np.arange(2)})["y"]
            - X @ KERNEL
        ).max()

    assert (error() > 1e-4) == has_bfloat16()
    monkeypatch.setenv("CAPTIONER_PRECISION", "float32")
    assert error() < 1e-4
    monkeypatch.setenv("CAPTIONER_PRECISION", "fp32")
    with pytest.raises(CaptionerError, match="float32"):
        has_bfloat16()


def test_a_warm_graph_needs_no_tensorflow_and_telemetry_never_loads():
    cached_graph("dense", trace)
    script = """
import sys
from captioner.runtime.graphs import Precision, cached_graph
cached_graph("dense", None)
assert "tensorflow" not in sys.modules
assert sys.modules["openvino_telemetry"] is None
from openvino.tools.ovc import telemetry_utils
assert telemetry_utils.tm.__name__.endswith("telemetry_stub")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
