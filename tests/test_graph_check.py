"""A converted graph that computes something else than its function is neither used nor kept."""

import numpy as np
import pytest

from captioner import CaptionerError
from captioner.runtime import graphs
from captioner.runtime.backend import tf


def times(factor):
    function = tf.function(lambda inputs: {"y": factor * inputs["x"]}, autograph=False)
    return function.get_concrete_function({"x": tf.TensorSpec([None, 2], name="x")})


def test_a_graph_that_fails_its_check_is_refused_and_not_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))
    convert = graphs.convert
    with monkeypatch.context() as patch:
        patch.setattr(graphs, "convert", lambda _: convert(times(3.0)))
        with pytest.raises(CaptionerError, match="computes this model's y wrongly"):
            graphs.cached_graph("double", lambda: times(2.0))
    doubled = graphs.cached_graph("double", lambda: times(2.0))({"x": np.ones((1, 2), np.float32)})
    assert doubled["y"].tolist() == [[2, 2]]
