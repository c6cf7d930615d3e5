"""The attention LSTM's scores equal the papers' formulas, and its weights say where it looked."""

import numpy as np
import pytest

from captioner.errors import CaptionerError
from captioner.models.attention_lstm import AttentionLSTM, GridAttention
from captioner.models.stepping import tensorflow_stepper
from captioner.options.decoders import AttentionOptions
from test_decoders import make


@pytest.mark.parametrize("score", ["bahdanau", "luong"])
def test_weights_and_contexts_follow_the_formula(score):
    rng = np.random.default_rng(0)
    cells, hidden = rng.normal(size=(2, 5, 3)).astype("f"), rng.normal(size=(6, 7)).astype("f")
    attention = GridAttention(score, hidden_size=7, image_size=3, size=4)
    contexts, weights = attention.attend(attention.project_kv(cells), hidden)
    for row, h in enumerate(hidden):
        own = cells[row // 3]
        query, keys = h @ attention.query.kernel.numpy(), own @ attention.key.kernel.numpy()
        if score == "bahdanau":
            expected = np.exp(np.tanh(query + keys) @ attention.energy.kernel.numpy()[:, 0])
        else:
            expected = np.exp(keys @ query / 2)
        expected /= expected.sum()
        np.testing.assert_allclose(weights[row], expected, atol=1e-5)
        np.testing.assert_allclose(contexts[row], expected @ own, atol=1e-5)


@pytest.mark.parametrize(("name", "sees_the_word"), [("attention", False), ("attention-luong", True)])
def test_weights_follow_their_cells_and_only_luong_has_read_the_word(name, sees_the_word):
    _, model, features = make(name)
    model.decoder.places.assign(np.zeros((4, 7), np.float32))  # so that a cell counts by its content alone
    stepper = tensorflow_stepper(model.decoder, traced=False)
    state = stepper.start(np.stack([features[0], features[0, [0, 4, 3, 2, 1]]]))
    state["recurrent"] = state["recurrent"].repeat(2, axis=0)
    weights = stepper.step(state, np.array([4, 5, 4, 5], np.int32))[2]["image_attention"]
    assert weights.shape == (4, 4)
    np.testing.assert_allclose(weights[:2], weights[2:, ::-1], atol=1e-5)
    assert (np.abs(weights[0] - weights[1]).max() > 1e-5) == sees_the_word


def test_pooled_features_are_refused():
    with pytest.raises(CaptionerError, match="--no-grid"):
        AttentionLSTM(13, 8, AttentionOptions()).build((None, 1, 6))
