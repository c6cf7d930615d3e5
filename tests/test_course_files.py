"""What a student edits is what trains, and whatever they write can be saved, loaded and scored."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import assignment
import decoder
import model
import transformer
from captioner import Captioner, CaptionerError, course, evaluate, train
from captioner.models.build import load_decoder
from captioner.models.course_decoders import FullPassDecoder
from captioner.pipeline.course import Data
from captioner.runtime.backend import keras, tf
from captioner.storage.run import Run

STORED = Path(__file__).parent / "fixtures" / "stored" / "1"
STOCK_KERAS = """
import keras
import numpy as np

class RNNDecoder(keras.layers.Layer):
    def __init__(self, words, width, length, **kwargs):
        super().__init__(**kwargs)
        self.image_embedding = keras.Sequential([keras.layers.Dense(width), keras.layers.Dense(width)])
        self.embedding = keras.layers.Embedding(words, width)
        self.decoder = keras.layers.LSTM(width, return_sequences=True)
        self.attention = keras.layers.MultiHeadAttention(2, 4)
        self.classifier = keras.layers.Dense(words)
        self.ramp = np.linspace(0, 1, length, dtype="float32")[:, None]  # so it needs whole rows

    def call(self, encoded_images, captions):
        image = self.image_embedding(encoded_images)
        x = self.decoder(self.embedding(captions) + self.ramp, initial_state=[image, image])
        return self.classifier(x + self.attention(x, x, use_causal_mask=True))
"""


def args(data, kind, *more):
    small = ["--type", kind, "--data", data, "--hidden_size", 16, "--batch_size", 40, "--epochs", 1]
    return assignment.parse_args([str(part) for part in (*small, *more)])


def copy_of_the_files(folder, **replaced):
    folder.mkdir()
    for path in course.FOLDER.glob("*.py"):
        (folder / path.name).write_text(replaced.get(path.stem) or path.read_text())
    return folder


@pytest.fixture(scope="module")
def data(data_p):
    return Data(data_p)


def weights_after_a_step(data, kind):
    options = args(data.path, kind, "--optimizer", "sgd")
    trained = assignment.build_model(options, data)
    assignment.compile_model(trained, options)
    captions, features = data.arrays("train")
    tf.config.run_functions_eagerly(True)  # one step is quicker without tracing
    try:
        assignment.train_model(trained, captions[:8], features[:8], data.pad, options)
    finally:
        tf.config.run_functions_eagerly(False)
    assert type(trained.decoder) in (decoder.RNNDecoder, decoder.TransformerDecoder)
    return np.concatenate([np.ravel(weight) for weight in trained.trainable_weights])


@pytest.fixture(scope="module")
def unspoiled(data):
    weights = {kind: weights_after_a_step(data, kind) for kind in ("rnn", "transformer")}
    np.testing.assert_array_equal(weights_after_a_step(data, "transformer"), weights["transformer"])
    return weights


@pytest.mark.parametrize(
    ("kind", "owner", "name"),
    [
        ("transformer", transformer.AttentionMatrix, "call"),
        ("transformer", transformer.AttentionHead, "call"),
        ("transformer", transformer.MultiHeadedAttention, "call"),
        ("transformer", transformer.TransformerBlock, "call"),
        ("transformer", transformer.PositionalEncoding, "call"),
        ("transformer", decoder.TransformerDecoder, "call"),
        ("rnn", decoder.RNNDecoder, "call"),
        ("rnn", assignment, "loss_function"),
    ],
)
def test_a_mistake_in_any_part_changes_what_is_learnt(data, unspoiled, monkeypatch, kind, owner, name):
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, functools.wraps(right)(lambda *a, **k: right(*a, **k) ** 2))
    assert np.abs(weights_after_a_step(data, kind) - unspoiled[kind]).max() > 1e-3


def test_so_does_a_mask_that_hides_nothing(data, unspoiled, monkeypatch):
    monkeypatch.setattr(transformer, "MASKED", 0.0)
    assert np.abs(weights_after_a_step(data, "transformer") - unspoiled["transformer"]).max() > 1e-3


def test_the_four_files_import_nothing_else_of_ours():
    for name in ("transformer", "decoder", "model", "layers"):
        assert not re.search(r"(from|import) captioner", (course.FOLDER / f"{name}.py").read_text())


def test_train_model_keeps_the_optimizer_that_was_compiled(data):
    captions, features = data.arrays("test")
    trained = model.ImageCaptionModel(decoder.RNNDecoder(data.vocab_size, 8, 20))
    trained(features[:1], captions[:1, :-1])
    before = [weight.numpy() for weight in trained.trainable_weights]
    trained.compile(still := keras.optimizers.SGD(0.0), model.loss_function, [model.accuracy_function])
    assignment.train_model(trained, captions, features, data.pad, args(data.path, "rnn"))
    assert trained.optimizer is still and int(still.iterations) == 1
    np.testing.assert_equal([weight.numpy() for weight in trained.trainable_weights], before)


def test_attention_that_cannot_take_bfloat16_or_be_traced_still_trains(data, monkeypatch):
    def call(self, keys, values, queries):
        assert len(keys.numpy())
        return self.attn_mtx((keys @ self.K, queries @ self.Q)) @ (values @ self.V)

    monkeypatch.setattr(transformer.AttentionHead, "call", call)
    monkeypatch.setattr("captioner.pipeline.course.TRAINING_DTYPE", tf.bfloat16)
    options = args(data.path, "transformer", "--epochs", 2, "--heads", 1)
    first, second = assignment.train_model(
        assignment.build_model(options, data), *data.arrays("test"), data.pad, options
    )
    assert second.loss < first.loss


def test_a_decoder_of_stock_layers_does_everything(data, scenes, tmp_path, monkeypatch):
    folder, run = copy_of_the_files(tmp_path / "mine", decoder=STOCK_KERAS), tmp_path / "run"
    script = [sys.executable, folder / "assignment.py", "--type", "rnn", "--data", data.path]
    flags = ["--hidden_size", "16", "--epochs", "1", "--no-check_valid", "--chkpt_path", run]
    env = os.environ | {"PYTHONPATH": str(course.FOLDER)}
    done = subprocess.run([*script, *flags], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    assert "decoder.cell.recurrent_kernel" in Run.open(run).weights
    with pytest.raises(CaptionerError, match=r"RNNDecoder has changed.*CAPTIONER_COURSE"):
        evaluate(run, decode="greedy")

    monkeypatch.setenv("CAPTIONER_COURSE", str(folder))
    perplexity = float(re.findall(r"Valid.*perp: (\S+)", done.stdout)[-1])
    assert evaluate(run, decode="greedy").perplexity == pytest.approx(perplexity, rel=1e-3)
    assert Captioner.load(run).caption(scenes / "Images" / "scene_000.jpg", decode="beam")
    assert load_decoder(Run.open("shipped")).built  # it does not use decoder.py
    with pytest.raises(CaptionerError, match="a decoder of your own"):
        train(data.path, tmp_path / "further", init_from=str(run))


@pytest.fixture(scope="module")
def checkpoint(data, tmp_path_factory):
    options = args(data.path, "transformer", "--chkpt_path", tmp_path_factory.mktemp("saved"))
    assignment.save_model(assignment.build_model(options, data), options)
    return options


def test_our_own_decoders_are_stepped_by_the_toolkits(data, checkpoint, tmp_path):
    options = args(data.path, "rnn", "--cell", "lstm", "--chkpt_path", tmp_path)
    assignment.save_model(assignment.build_model(options, data), options)
    captions, features = data.arrays("test")
    for saved in checkpoint, options:
        stepping = load_decoder(Run.open(saved.chkpt_path))
        assert type(stepping).__name__ in ("GridTransformer", "InjectionRNN")
        inputs = features, captions[:, :-1]
        np.testing.assert_allclose(stepping(*inputs), assignment.load_model(saved)(*inputs), atol=1e-4)


def test_a_checkpoint_is_refused_once_the_code_computes_something_else(checkpoint, tmp_path, monkeypatch):
    evaluate(checkpoint.chkpt_path, decode="greedy")  # which caches its graphs
    source = (course.FOLDER / "decoder.py").read_text()
    for number, (old, new, reason) in enumerate(
        [
            ("words + image, image", "words, image", "other logits"),
            ("self.gain", "self.factor", "the weight factor was not saved"),
            ("TransformerDecoder(", "Mine(", "does not have"),
            ("import keras", "import keras keras", "raises SyntaxError"),
        ]
    ):
        folder = copy_of_the_files(tmp_path / str(number), decoder=source.replace(old, new))
        monkeypatch.setenv("CAPTIONER_COURSE", str(folder))
        with pytest.raises(CaptionerError, match=reason):
            evaluate(checkpoint.chkpt_path, decode="greedy")
    monkeypatch.setenv(
        "CAPTIONER_COURSE", str(copy_of_the_files(tmp_path / "noted", decoder=source + "# mine"))
    )
    assert load_decoder(Run.open(checkpoint.chkpt_path)).built


def test_a_full_pass_steps_and_shows_attention_as_the_toolkit_does(data, checkpoint):
    own = FullPassDecoder(assignment.load_model(checkpoint).decoder, data.vocab_size, 20, data.feature_size)
    results = []
    for stepping in own, load_decoder(Run.open(checkpoint.chkpt_path)):
        state = stepping.start(tf.constant(data.file.test_image_features[:2]))
        for token in range(3):
            logits, after, extras = stepping.step(state, tf.constant([token, token + 1]))
            state |= after
        results.append((logits, extras["word_attention"]))
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_a_run_of_format_1_is_refused_once_attention_has_changed(monkeypatch):
    attention = course.load("transformer").AttentionMatrix
    right = attention.call
    monkeypatch.setattr(attention, "call", lambda self, inputs, bias=None: right(self, inputs))
    with pytest.raises(CaptionerError, match="has changed since it was saved"):
        load_decoder(Run.open(STORED / "transformer"))


@pytest.mark.parametrize("method", ["__init__", "call"])
@pytest.mark.parametrize("run", ["1/transformer", "2/transformer", "2/course-transformer"])
def test_a_run_is_refused_in_one_line_while_its_code_is_unwritten(run, method, monkeypatch):
    def blank(self, *_, **__):
        raise NotImplementedError("Task 3.1")

    monkeypatch.setattr(course.load("transformer").AttentionMatrix, method, blank)
    with pytest.raises(
        CaptionerError, match=r"has changed .* raises NotImplementedError \(Task 3.1\)\. Undo"
    ):
        load_decoder(Run.open(STORED.parent / run))


def test_a_run_can_name_no_class_of_keras(checkpoint, tmp_path, monkeypatch):
    folder = shutil.copytree(checkpoint.chkpt_path, tmp_path / "run")
    (folder / "run.json").write_text((folder / "run.json").read_text().replace("TransformerDecoder", "Dense"))
    monkeypatch.setattr(decoder, "Dense", keras.layers.Dense, raising=False)
    with pytest.raises(CaptionerError, match="class Dense"):
        assignment.load_model(args("", "rnn", "--chkpt_path", folder))


def test_only_a_checkpoint_of_the_assignment_is_replaced(data, checkpoint, rnn_run, tmp_path):
    folder = shutil.copytree(rnn_run, tmp_path / "run")
    with pytest.raises(CaptionerError, match=r"captioner train.*--overwrite"):
        assignment.main(args(data.path, "rnn", "--chkpt_path", folder))
    loaded = assignment.load_model(checkpoint)
    assignment.save_model(loaded, args(data.path, "rnn", "--chkpt_path", folder, "--overwrite"))
    assignment.save_model(loaded, args(data.path, "rnn", "--chkpt_path", folder))
    assert Run.open(folder).course_decoder.name == "TransformerDecoder"


def test_importing_the_library_changes_no_global_setting():
    check = """
import gc, os, sys
before = dict(os.environ), list(sys.path)
import captioner.training.trainer, tensorflow as tf
changed = {name for name in os.environ.keys() - before[0] if name.startswith(("TF_NUM", "TF_EN", "KERAS"))}
assert not changed and sys.path[: len(before[1])] == before[1], changed
assert not gc.get_freeze_count() and tf.get_logger().level != 40
assert not {"model", "decoder", "layers", "transformer"} & sys.modules.keys()
"""
    env = os.environ | {"PYTHONPATH": str(course.FOLDER)}
    env = {name: value for name, value in env.items() if not name.startswith(("TF_", "KERAS"))}
    done = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
