"""Eight-bit arithmetic for an OpenVINO model's matrix products."""

import numpy as np

from captioner.runtime.engine import ops, ov


def quantize_weights(model: ov.Model) -> None:
    """Round each output's weights to 256 levels. OpenVINO then rounds the inputs as they come."""
    passes = ov.passes.Manager()
    passes.register_pass(ov.passes.ConstantFolding())
    passes.run_passes(model)
    for node in model.get_ordered_ops():
        if node.get_type_name() != "MatMul":
            continue
        constant = node.input_value(1).get_node()
        if constant.get_type_name() != "Constant" or constant.data.ndim != 2:
            continue
        weights = constant.data if node.get_transpose_b() else constant.data.T  # (out, in)
        low, high = weights.min(1, keepdims=True, initial=0), weights.max(1, keepdims=True, initial=1e-12)
        scale = (high - low) / 255
        zero = np.round(-low / scale)
        levels = (np.round(weights / scale) + zero).clip(0, 255)
        rounded = ops.multiply(ops.subtract(_stored_as_bytes(levels), _stored_as_bytes(zero)), scale)
        product = ops.matmul(node.input_value(0), rounded, node.get_transpose_a(), True)
        node.output(0).replace(product.output(0))


def _stored_as_bytes(values: np.ndarray) -> ov.Node:
    return ops.convert(ops.constant(np.ascontiguousarray(values, np.uint8)), np.float32)
