"""From a traced TensorFlow function to an OpenVINO model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from captioner.errors import CaptionerError
from captioner.runtime.engine import ov

Trace = Callable[[], Any]  # gives a concrete function: named inputs, and a flat dict of non-constant outputs

RESULT = "result:"  # OpenVINO would rename a result that had the name of an input


def traced(trace: Trace) -> tuple[Any, list]:
    """The function, and its variables, which it does not keep alive itself."""
    from captioner.runtime.backend import tf

    variables = []

    def keep(create: Callable[..., Any], **options: Any) -> Any:
        variables.append(create(**options))
        return variables[-1]

    with tf.variable_creator_scope(keep):
        return trace(), variables


def verify(model: ov.CompiledModel, function: Any) -> None:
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


def convert(function: Any) -> ov.Model:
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
    return model
