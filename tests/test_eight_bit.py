"""Eight-bit layers, against the same layers in NumPy."""

import os
import subprocess
import sys

import numpy as np
import pytest

from captioner.runtime.eight_bit import layers_of, quantize_dynamically, quantize_statically
from captioner.runtime.engine import core, ops, ov
from captioner.runtime.hardware import has_eight_bit, has_vnni

pytestmark = pytest.mark.skipif(not has_eight_bit(), reason="this machine computes in float32")


def relative_error(convolution):
    """Channels of very different sizes, and weights of one sign, whose sums overflow 16 bits."""
    rng = np.random.default_rng(0)
    sizes = np.geomspace(0.01, 100, 64)
    x = (rng.uniform(-0.2, 1, (1, 50, 64)) * sizes).astype(np.float32)
    weights, bias = (
        (rng.uniform(0.5, 1, (64, 32)) / sizes[:, None]).astype(np.float32),
        np.ones(32, np.float32),
    )
    given = ops.parameter(x.shape, np.float32)
    if convolution:
        kernel = np.ascontiguousarray(weights.T[:, :, None])
        y = ops.convolution(ops.transpose(given, [0, 2, 1]), ops.constant(kernel), [1], [0], [0], [1])
        y = ops.transpose(ops.add(y, bias[None, :, None]), [0, 2, 1])
    else:
        y = ops.add(ops.matmul(given, ops.constant(weights), False, False), bias)
    model = ov.Model([y], [given])
    (layer,) = layers_of(model)
    quantize_statically(model, {layer.key: np.array([x[0].min(0), x[0].max(0), x[0].mean(0)])}, has_vnni())
    result = core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(x)[0]
    expected = x @ weights + bias
    return (result - expected).std() / expected.std()


@pytest.mark.parametrize("convolution", [False, True])
def test_a_layer_is_rounded_and_stays_close(convolution):
    assert 0.001 < relative_error(convolution) < 0.015


@pytest.mark.parametrize(("size", "least", "most"), [(256, 0.002, 0.02), (64, 0, 1e-5)])
def test_only_a_large_layer_is_rounded_dynamically_and_each_row_alone(size, least, most):
    x, weights = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    given = ops.parameter([-1, size], np.float32)
    model = ov.Model([ops.matmul(given, ops.constant(weights), False, False)], [given])
    quantize_dynamically(model)
    compiled = core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    result = compiled(x)[0]
    assert least <= (result - x @ weights).std() / (x @ weights).std() < most
    np.testing.assert_allclose(compiled(x[7:8])[0], result[7:8], atol=1e-4)


def test_a_layer_stays_close_on_a_processor_with_avx2_alone():
    script = "from test_eight_bit import *; assert all(relative_error(c) < 0.015 for c in (False, True))"
    variables = {"ONEDNN_MAX_CPU_ISA": "AVX2", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=os.environ | variables, check=True)
