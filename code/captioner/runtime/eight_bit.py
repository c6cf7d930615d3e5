"""Eight-bit quantization of an OpenVINO model's convolutions and dense layers.

Everything between those layers stays in floating point.
"""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from captioner.runtime.engine import ops, ov

STEPS = 255  # between the 256 levels of an input
LARGEST_WEIGHT = 127
LARGEST_PAIR = 127  # rounding may add 1, and 255 * 128 still fits in 16 bits
LARGE_LAYER = 256 * 256  # weights. Rounding a smaller one saves no time
UNIT = 1 / 16  # the value of one step of a rounded input; the weights' scale cancels it


class Range(NamedTuple):
    """Of each channel of a layer's input."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray


class Layer:
    """A convolution or matrix product with constant weights."""

    def __init__(self, node: ov.Node) -> None:
        self.node, self.input = node, node.input_value(0)
        self.is_convolution = node.get_type_name() == "Convolution"
        weights = node.input_value(1).get_node().data
        self.weights = (
            weights if self.is_convolution or node.get_transpose_b() else weights.T
        )  # (out, in, ...)
        self.channel_axis = 1 if self.is_convolution else len(self.input.partial_shape) - 1

    @property
    def key(self) -> str:
        """Taken from the signs of its weights, since conversion renames, reorders and rescales layers."""
        return hashlib.sha256(np.packbits(self.weights > 0).tobytes()).hexdigest()[:12]


def layers_of(model: ov.Model) -> list[Layer]:
    passes = ov.passes.Manager()
    passes.register_pass(ov.passes.ConstantFolding())
    passes.run_passes(model)
    products = (node for node in model.get_ordered_ops() if node.get_type_name() in ("Convolution", "MatMul"))
    return [Layer(node) for node in products if _is_constant(node.input_value(1))]


def quantize_dynamically(model: ov.Model) -> None:
    """Round the weights of large dense layers. With VNNI, OpenVINO then rounds each input row as it comes."""
    for layer in layers_of(model):
        if layer.weights.ndim == 2 and layer.weights.size >= LARGE_LAYER:
            _set_weights(layer, *_rounded_weights(layer.weights[:, :, None], vnni=True))
    model.validate_nodes_and_infer_types()


def quantize_statically(model: ov.Model, ranges: Mapping[str, np.ndarray], vnni: bool) -> None:
    """Quantize the layers whose keys are in `ranges`, each of which must be followed by its bias.

    An input is rounded over a fixed range for each channel. Those scales move into the weights, as in
    SmoothQuant (Xiao et al., 2023), which are rounded too. The bias then cancels the mean error.
    """
    rounded_inputs: dict[ov.Output, ov.Output] = {}  # layers that read one tensor share its rounding
    for layer in layers_of(model):
        if (stored := ranges.get(layer.key)) is None:
            continue
        low, high, mean = Range(*stored.astype(np.float32))
        step = (high - low) / STEPS
        low = np.round(low / step) * step  # zero is the commonest input, so it must be one of the levels
        if layer.input not in rounded_inputs:
            rounded_inputs[layer.input] = _rounded_input(layer, low, step)
        layer.node.input(0).replace_source_output(rounded_inputs[layer.input])
        if not vnni and not layer.is_convolution:
            layer = _as_convolution(layer)

        weights = layer.weights.reshape(*layer.weights.shape[:2], -1)  # (out, in, kernel cells)
        levels, scale = _rounded_weights(weights * step[:, None], vnni)
        _set_weights(layer, levels, scale / UNIT)
        mean_output = (weights.sum(2) * mean).sum(1)
        mean_rounded_output = scale * (levels.sum(2) * ((mean - low) / step)).sum(1)
        _add_to_bias(layer, mean_output - mean_rounded_output)
    model.validate_nodes_and_infer_types()


def _as_convolution(dense: Layer) -> Layer:
    """The same layer as a 1x1 convolution. Without VNNI, only those have fast eight-bit kernels."""
    outputs, inputs = dense.weights.shape
    channels_first = ops.transpose(ops.reshape(dense.node.input_value(0), [1, -1, inputs], False), [0, 2, 1])
    kernel = ops.constant(np.ascontiguousarray(dense.weights).reshape(outputs, inputs, 1))
    node = ops.convolution(channels_first, kernel, [1], [0], [0], [1])
    result = ops.reshape(ops.transpose(node, [0, 2, 1]), list(dense.node.shape), False)
    dense.node.output(0).replace(result.output(0))
    return Layer(node)


def _rounded_input(layer: Layer, low: np.ndarray, step: np.ndarray) -> ov.Output:
    shape = [-1 if axis == layer.channel_axis else 1 for axis in range(len(layer.input.shape))]
    limits = (np.float32(limit).reshape(shape) for limit in (low, low + STEPS * step, 0, STEPS * UNIT))
    return ops.fake_quantize(layer.input, *limits, STEPS + 1).output(0)


def _rounded_weights(weights: np.ndarray, vnni: bool) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers (out, in, kernel cells), and each output's scale."""
    scale = np.abs(weights).max((1, 2), initial=1e-20) / LARGEST_WEIGHT
    if not vnni:  # such a processor adds the products of neighbouring channels in 16 bits
        pairs = np.add.reduceat(weights, np.arange(0, weights.shape[1], 2), axis=1)
        scale = np.maximum(scale, np.abs(pairs).max((1, 2)) / LARGEST_PAIR)
    return np.round(weights / scale[:, None, None]), scale


def _set_weights(layer: Layer, levels: np.ndarray, scale: np.ndarray) -> None:
    stored = ops.constant(np.ascontiguousarray(levels.reshape(layer.weights.shape), np.int8))
    each_output = scale.reshape(-1, *[1] * (layer.weights.ndim - 1))
    weights = ops.multiply(ops.convert(stored, np.float32), each_output)
    layer.node.input(1).replace_source_output(weights.output(0))
    if not layer.is_convolution:
        layer.node.set_transpose_b(True)


def _add_to_bias(layer: Layer, correction: np.ndarray) -> None:
    node = layer.node
    while node.get_type_name() != "Add":  # a reshape may lie between
        (reader,) = node.output(0).get_target_inputs()
        node = reader.get_node()
    bias = node.input_value(1).get_node().data
    corrected = ops.constant(bias + correction.reshape(bias.shape).astype(np.float32))
    node.input(1).replace_source_output(corrected.output(0))


def _is_constant(value: ov.Output) -> bool:
    return value.get_node().get_type_name() == "Constant"
