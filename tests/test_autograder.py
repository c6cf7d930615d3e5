"""The autograder passes a correct solution, and names each mistake planted in it."""

import os
import pickle
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
SOLUTION = ROOT / "tests" / "fixtures" / "solution"
hw4 = SimpleNamespace(**runpy.run_path(str(ROOT / "hw4_test.py")))

SCALE = " / keys.shape[2] ** 0.5"
MASK = "np.triu(np.ones(scores.shape[1:], np.float32), 1)"

# (the autograder's test, its arguments): [(right code, wrong code, diagnosis)]
MISTAKES = {
    ("attention_matrix", True, 5, 5): [
        (SCALE, "", "scale is missing"),
        (SCALE, " / keys.shape[2]", "scale is d_k"),
        (SCALE, " / keys.shape[1] ** 0.5", "number of keys"),
        ("scores, axis=2", "scores, axis=1", "softmax axis is the queries'"),
        ("scores, axis=2", "scores * 8**0.5, axis=1", "scale is missing.*; and the softmax axis"),
        ("if self.use_mask", "if False", "mask is not applied"),
        (MASK, MASK + ".T", "mask hides earlier keys"),
        ("np.float32), 1)", "np.float32), 0)", "own position"),
        ("scores -= 1e9 * " + MASK, f"return tf.nn.softmax(scores) * (1 - {MASK})", "after the softmax"),
        ("keys, queries = inputs", "queries, keys = inputs", "swapped"),
    ],
    ("attention_matrix", True, 3, 5): [
        (MASK, "np.triu(np.ones((5, 3)), 1).reshape(3, 5)", "mask is .queries")
    ],
    ("attention_head", True): [
        ("AttentionMatrix(self.use_mask)", "AttentionMatrix()", "is_self_attention"),
        ("inputs_for_values @", "inputs_for_keys @", "from inputs_for_keys, inputs_for_keys, inputs_for_q"),
        ("@ self.Q", "@ self.K", "matrices K, V, K"),
    ],
    ("multi_headed_attention", 12, True): [
        ("// 3, use_mask", "// 3, False", "does not follow use_mask"),
        ("(self.three, self.one, self.two)", "(self.one, self.one, self.two)", "a head is never used"),
        ("self.mix(tf.concat(results, 2))", "tf.concat(results, 2)", "no linear layer"),
    ],
    ("transformer_block", False): [
        ("tf.nn.relu(", "(", "ReLU is missing"),
        ("x + self.ff_layer", "self.ff_layer", "residual around the feed-forward"),
        ("self.layer_norm(inputs +", "(inputs +", "norm after the self-attention"),
        ("attention(True)", "attention(False)", "mask the self-attention"),
        ("attention(False)", "attention(True)", "do not mask the context"),
    ],
    ("positional_table",): [
        ("np.sin(angles), np.cos(angles)", "np.cos(angles), np.sin(angles)", "cosines come")
    ],
    ("positional_encoding",): [
        (" * self.embed_size**0.5", "", "scale is missing"),
        (" + self.pos_encoding", "", "positions are not added"),
    ],
    ("decoder", "RNNDecoder"): [
        ("Dense(vocab_size)", "Dense(vocab_size, activation='softmax')", "probabilities"),
        (", initial_state=state", "", "ignores the image"),
    ],
    ("decoder", "TransformerDecoder"): [
        ("attention(True)", "attention(False)", "sees the future"),
        ("[:, None]", "[::-1, None]", "mixes the batch"),
        ("self.decoder(self.encoding(captions), context)", "self.encoding(captions) + context", "forgets"),
    ],
    ("loss", bool): [
        ("tf.reduce_sum", "tf.reduce_mean", "mean over the tokens"),
        ("tf.boolean_mask(losses, mask)", "losses", "mask is ignored"),
        ("from_logits=True", "from_logits=False", "taken for probabilities"),
    ],
    ("accuracy", bool): [
        ("tf.boolean_mask(hits, mask)", "hits", "mask is ignored"),
        ("tf.boolean_mask(hits, mask)", "hits * tf.cast(mask, tf.float32)", "divides by all positions"),
    ],
    ("training_and_testing", "TransformerDecoder"): [
        ("self.optimizer.apply(", "(", "does not learn"),
        ("labels != padding_index", "labels != 0", "compares with 0"),
    ],
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for variable in [name for name in os.environ if name.startswith("HW4_")]:
        monkeypatch.delenv(variable)
    return shutil.copytree(SOLUTION, tmp_path / "code", ignore=shutil.ignore_patterns("__pycache__"))


def add_checkpoints(root, words):
    """Data, and two models that guess evenly among `words` and so have that perplexity."""
    rows = np.array([[0, 1, 2, 30, 30]] * 10)
    data = {"test_captions": rows, "test_image_features": np.zeros((2, 1, 4)), "word2idx": {"<pad>": 30}}
    (root / "data").mkdir()
    (root / "data" / "data.p").write_bytes(pickle.dumps(data))
    for name in ("rnn_model", "transformer_model"):
        (root / name).mkdir()
        np.save(root / name / "logits.npy", np.where(np.arange(31) < words, 0.0, -30.0))


def test_a_correct_solution_passes_everything(folder, monkeypatch, capsys):
    add_checkpoints(folder.parent, words=17)
    monkeypatch.setenv("HW4_CODE", str(folder))
    assert pytest.main(["-q", "-p", "no:cacheprovider", str(ROOT / "hw4_test.py")]) == pytest.ExitCode.OK
    assert "skipped" not in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("check", "right", "wrong", "diagnosis"),
    [
        pytest.param(check, *row, id=f"{check[0]}: {row[2]}")
        for check, rows in MISTAKES.items()
        for row in rows
    ],
)
def test_a_planted_mistake_is_named(folder, check, right, wrong, diagnosis):
    (file,) = [file for file in folder.glob("*.py") if right in file.read_text()]
    file.write_text(file.read_text().replace(right, wrong))
    with hw4.graded(folder) as course, pytest.raises(pytest.fail.Exception, match=diagnosis) as failure:
        getattr(hw4, f"test_{check[0]}")(course, *check[1:])
    assert str(failure.value).count("; and ") == diagnosis.count("; and ")  # and nothing else is blamed


def test_each_model_has_its_own_perplexity_limit(folder, monkeypatch):
    with hw4.graded(folder) as course:
        with pytest.raises(pytest.skip.Exception, match="HW4_RNN_MODEL"):
            hw4.test_perplexity(course, "rnn")
        add_checkpoints(folder.parent, words=19)
        hw4.test_perplexity(course, "rnn")
        with pytest.raises(pytest.fail.Exception, match=r"19\.00, over the limit of 18"):
            hw4.test_perplexity(course, "transformer")
        monkeypatch.setenv("HW4_DATA", "mistyped.p")
        with pytest.raises(pytest.fail.Exception, match="HW4_DATA names mistyped"):
            hw4.test_perplexity(course, "rnn")


def test_a_missing_file_is_not_taken_from_this_project(folder):
    (folder / "transformer.py").unlink()
    with hw4.graded(folder) as course:
        with pytest.raises(pytest.fail.Exception, match=r"has no transformer\.py"):
            hw4.test_positional_table(course)
        with pytest.raises(ModuleNotFoundError, match="transformer"):
            hw4.test_decoder(course, "TransformerDecoder")
