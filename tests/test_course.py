"""assignment.py, as a command and as the course's functions."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import assignment
from captioner import Captioner, CaptionerError, evaluate
from captioner.data.course import KEYS
from captioner.runtime.backend import keras, tf
from captioner.storage.run import Run
from decoder import RNNDecoder, TransformerDecoder
from model import ImageCaptionModel, accuracy_function, loss_function

SCRIPT = Path(assignment.__file__)
LINE = re.compile(r"\[Valid (\d+)/\1\]\t loss=\d+\.\d{3}\t acc: \d\.\d{3}\t perp: (\d+\.\d{3})")


def args(data, *more, kind="rnn"):
    small = ["--type", kind, "--data", data, "--hidden_size", 24, "--batch_size", 20]
    return assignment.parse_args([str(part) for part in (*small, *more)])


def rewritten(data_p, path, **changes):
    """As the course's own file: its eight keys alone."""
    data = pickle.loads(data_p.read_bytes())
    path.write_bytes(pickle.dumps({key: changes.get(key, lambda same: same)(data[key]) for key in KEYS}))
    return path


@pytest.fixture(scope="module")
def arrays(data_p):
    data = pickle.loads(data_p.read_bytes())
    splits = [
        (data[f"{split}_captions"], data[f"{split}_image_features"][:, 0].repeat(5, axis=0))
        for split in ("train", "test")
    ]
    return *splits, data["word2idx"]


@pytest.fixture(scope="module")
def checkpoint(data_p, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints") / "rnn"
    assignment.main(args(data_p, "--chkpt_path", folder))
    return folder


def test_defaults_are_the_courses():
    parsed = assignment.parse_args(["--type", "rnn"])
    assert (parsed.task, parsed.epochs, parsed.batch_size, parsed.hidden_size) == ("both", 3, 100, 256)
    assert (parsed.window_size, parsed.chkpt_path, parsed.check_valid) == (20, "", True)
    assert not assignment.parse_args(["--type", "rnn", "--no-check_valid"]).check_valid


def test_a_new_process_gives_the_same_figures(data_p, checkpoint, tmp_path):
    command = [sys.executable, SCRIPT, "--type", "transformer", "--task", "test", "--data", data_p]
    done = subprocess.run(
        [*command, "--chkpt_path", checkpoint], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert f"Model loaded from '{checkpoint}'" in done.stdout
    perplexity = np.exp(Run.open(checkpoint).history[-1].val_loss)
    assert float(LINE.search(done.stdout)[2]) == pytest.approx(perplexity, abs=1e-3)
    assert done.stdout.count("  model:  ") == 5
    assert evaluate(checkpoint, decode="greedy").perplexity == pytest.approx(perplexity, rel=1e-3)


def test_without_data_it_says_that_it_is_the_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("captioner.pipeline.preprocessing.DATA_FOLDER", tmp_path)
    assignment.main(assignment.parse_args(["--type", "transformer", "--epochs", "1", "--hidden_size", "16"]))
    first, *middle, last = capsys.readouterr().out.splitlines()
    assert all("demo set" in line and "download flickr8k" in line for line in (first, last))
    assert any(map(LINE.fullmatch, middle))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict.fromkeys(["train_image_features", "test_image_features"], lambda f: f[..., :64]), "64 wide"),
        ({}, "unnamed encoder"),
    ],
)
def test_a_checkpoint_refuses_other_features(data_p, checkpoint, tmp_path, changes, message):
    other = rewritten(data_p, tmp_path / "other.p", **changes)
    with pytest.raises(CaptionerError, match=message):
        assignment.main(args(other, "--task", "test", "--chkpt_path", checkpoint))


def test_a_checkpoint_refuses_another_vocabulary(data_p, checkpoint, rnn_run, tmp_path):
    with pytest.raises(CaptionerError, match="vocabulary"):
        assignment.main(args(data_p, "--task", "test", "--chkpt_path", rnn_run))
    data = pickle.loads(data_p.read_bytes())
    data["word2idx"]["zebra"] = data["word2idx"].pop("the")
    (tmp_path / "other.p").write_bytes(pickle.dumps(data))
    with pytest.raises(CaptionerError, match="vocabulary"):
        assignment.main(args(tmp_path / "other.p", "--task", "test", "--chkpt_path", checkpoint))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--task", "test"], "--chkpt_path"),
        (["--task", "test", "--chkpt_path", "nowhere"], "no trained model at nowhere"),
        (["--data", "nowhere.p"], "no file nowhere.p"),
        (["--batch_size", "0"], "--batch_size must be at least 1"),
        (["--heads", "2"], "--heads does not apply"),
    ],
)
def test_mistakes_get_a_message(data_p, flags, message):
    with pytest.raises(CaptionerError, match=message):
        assignment.main(args(data_p, *flags))


def test_saving_spares_a_folder_that_is_no_run(data_p, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(CaptionerError, match="is not a run"):
        assignment.main(args(data_p, "--chkpt_path", tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_ctrl_c_after_the_first_epoch_still_saves(data_p, scenes, tmp_path, monkeypatch):
    train = ImageCaptionModel.train

    def interrupted(model, *rest, **keywords):
        if model.optimizer.iterations > 0:
            raise KeyboardInterrupt
        return train(model, *rest, **keywords)

    monkeypatch.setattr(ImageCaptionModel, "train", interrupted)
    foreign = rewritten(data_p, tmp_path / "foreign.p")
    assignment.main(args(foreign, "--chkpt_path", tmp_path / "run", "--optimizer", "sgd", "--window_size", 5))
    assert len(Run.open(tmp_path / "run").history) == 1
    with pytest.raises(CaptionerError, match="does not name its encoder"):
        Captioner.load(tmp_path / "run").caption(scenes / "Images" / "scene_000.jpg")


def test_a_script_written_for_the_course(data_p, arrays, tmp_path):
    train, test, word2idx = arrays
    options, pad = (
        args(data_p, "--chkpt_path", tmp_path, "--epochs", 2, kind="transformer"),
        word2idx["<pad>"],
    )
    model = ImageCaptionModel(TransformerDecoder(len(word2idx), hidden_size=24, window_size=20))
    assignment.compile_model(model, options)
    first, second = assignment.train_model(model, *train, pad, options, valid=test)
    assert second.loss < first.loss
    figures = assignment.test_model(model, *test, pad, options)
    assignment.save_model(model, options)
    loaded = assignment.load_model(options)
    assert assignment.test_model(loaded, *test, pad, options) == pytest.approx(figures)
    loaded.summary()
    words = assignment.gen_caption_temperature(loaded, test[1][0], word2idx, pad, 0.5, 20).split()
    assert words
    assert set(words) <= word2idx.keys() - {"<unk>", "<pad>", "<start>", "<end>"}
    assert Run.open(tmp_path).tokenizer.ids == word2idx


def test_a_students_own_decoder_and_loss_can_be_trained(arrays):
    train, _, word2idx = arrays

    class Bigram(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.table = keras.layers.Embedding(len(word2idx), len(word2idx))

        def call(self, encoded_images, captions):
            return self.table(captions) + tf.zeros([20, 1])

    def loss(prbs, labels, mask):
        kept = tf.boolean_mask(labels, mask), tf.boolean_mask(prbs, mask)
        return tf.reduce_sum(keras.losses.sparse_categorical_crossentropy(*kept, from_logits=True))

    model = ImageCaptionModel(Bigram())
    model.compile(keras.optimizers.Adam(0.1), loss, [accuracy_function])
    first, second = (model.train(*train, word2idx["<pad>"]) for _ in range(2))
    assert second.perplexity < first.perplexity < len(word2idx)


def test_config_round_trip():
    model = ImageCaptionModel(RNNDecoder(11, 8, 20, cell="lstm"))
    again = ImageCaptionModel.from_config(model.get_config()).decoder
    assert again.get_config() == model.decoder.get_config()
    assert again.decoder.state_count == 2


def test_the_loss_and_its_gradient_equal_tensorflows_even_at_extreme_logits():
    rng = np.random.default_rng(0)
    labels, mask = rng.integers(7, size=(3, 4)), rng.normal(size=(3, 4)).astype(np.float32)
    for scale in (1, 500):
        logits = tf.constant(scale * rng.normal(size=(3, 4, 7)), tf.float32)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(logits)
            ours = loss_function(logits, labels, mask)
            theirs = tf.reduce_sum(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits) * mask)
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)
        np.testing.assert_allclose(tape.gradient(ours, logits), tape.gradient(theirs, logits), atol=1e-5)
