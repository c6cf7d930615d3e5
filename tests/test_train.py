"""`captioner train` and the run folder."""

import errno
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from captioner import Captioner, CaptionerError, evaluate, train
from captioner.course.layers import Averages
from captioner.data.readers import read_dataset
from captioner.models.model import PackedModel
from captioner.pipeline.prepare import prepare
from captioner.pipeline.sources import open_corpus
from captioner.storage.run import Run, claimed
from captioner.storage.store import Store
from captioner.training.recipes import choose_options

TINY = dict(type="rnn", hidden_size=16, embed_size=16, image_size=16, batch_size=40, epochs=2)


def same_weights(a, b):
    return a.weights.keys() == b.weights.keys() and all(
        (a.weights[k] == b.weights[k]).all() for k in a.weights
    )


def test_the_best_epoch_is_kept_and_it_has_learnt(rnn_run):
    run = Run.open(rnn_run)
    losses = [epoch.val_loss for epoch in run.history]
    assert run.finished
    assert run.best_epoch == 1 + np.argmin(losses)
    assert min(losses) < 0.5 * np.log(run.vocab_size)
    assert evaluate(rnn_run, split="val", decode="greedy").perplexity == pytest.approx(
        np.exp(min(losses)), 1e-3
    )


def test_resuming_after_every_epoch_ends_as_an_unbroken_run(store, tmp_path, monkeypatch):
    options = TINY | dict(self_critical_epochs=2, self_critical_lr=0.01, tokenizer="sentencepiece")
    unbroken, save = train(store, tmp_path / "unbroken", **options), Run.save

    def save_and_die(run, folder):
        save(run, folder)
        if len(run.history) in (1, 3):
            raise KeyboardInterrupt

    monkeypatch.setattr(Run, "save", save_and_die)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train(store, tmp_path / "broken", resume=True, **options)
    resumed = train(store, tmp_path / "broken", resume=True)
    assert [replace(e, seconds=0) for e in resumed.history] == [
        replace(e, seconds=0) for e in unbroken.history
    ]
    assert same_weights(resumed, unbroken)


def test_self_critical_training_raises_the_reward(store, rnn_run, tmp_path):
    stage = dict(self_critical_epochs=6, self_critical_lr=0.005)
    run = train(store, tmp_path, init_from=str(rnn_run), epochs=1, **stage)
    assert run.history[-1].reward > 1.1 * run.history[1].reward
    assert run.history[run.best_epoch - 1].val_cider == max(epoch.val_cider for epoch in run.history)


def test_it_stops_early_and_keeps_the_best(store, tmp_path, monkeypatch):
    losses = iter([3.0, 2.0, 2.5, 2.1])
    monkeypatch.setattr(PackedModel, "train_epoch", lambda *_: Averages(1, 1, 1))
    monkeypatch.setattr(PackedModel, "test_epoch", lambda *_: Averages(next(losses), 1, 1))
    run = train(store, tmp_path, **TINY | dict(epochs=9, patience=2))
    assert (len(run.history), run.best_epoch) == (4, 2)


def test_a_nan_stops_the_run_and_keeps_the_last_good_weights(store, tmp_path, monkeypatch):
    losses = iter([2.0, np.nan])
    monkeypatch.setattr(PackedModel, "train_epoch", lambda *_: Averages(next(losses), 1, 1))
    with pytest.raises(CaptionerError, match=r"NaN.*epoch 2.*smaller --lr"):
        train(store, tmp_path, **TINY)
    assert len(Run.open(tmp_path).history) == 1


def test_a_nan_in_the_self_critical_stage_names_its_own_flag(store, tmp_path):
    with pytest.raises(CaptionerError, match=r"NaN.*self-critical epoch 1.*smaller --self-critical-lr"):
        train(store, tmp_path, **TINY | dict(epochs=1, self_critical_epochs=1, self_critical_lr=1e30))
    assert len(Run.open(tmp_path).history) == 1


def test_a_full_disk_spares_the_earlier_save(rnn_run, tmp_path, monkeypatch):
    folder = shutil.copytree(rnn_run, tmp_path / "run")
    run = Run.open(folder)
    run.weights = {name: value + 1 for name, value in run.weights.items()}

    def no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", no_space)
    with pytest.raises(CaptionerError, match="No space left"):
        run.save(folder)
    assert same_weights(Run.open(folder), Run.open(rnn_run))


def test_outputs_are_guarded_before_training(store, rnn_run, tmp_path):
    (tmp_path / "file").write_text("mine")
    for output, message in (
        (rnn_run, "already holds"),
        (tmp_path, "not a run"),
        (tmp_path / "file/x", "Cannot"),
    ):
        with pytest.raises(CaptionerError, match=message):
            train(store, output, **TINY)
    with claimed(tmp_path / "busy"), pytest.raises(CaptionerError, match="Another process"):
        train(store, tmp_path / "busy", **TINY)
    with pytest.raises(CaptionerError, match="started with --epochs 8"):
        train(store, rnn_run, resume=True, cell="gru", epochs=9)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cell", "lstm"], "--cell does not apply to --type transformer"),
        (["--hidden-size", "1000000"], "Choose a smaller --hidden-size"),
        (["--epochs", "9" * 400], "--epochs is far too large"),
        (["--lr", "nan"], "--lr must be at least"),
        (["--type", "rnn", "--grid"], "pooled vector alone"),
        (["--finetune"], "--finetune needs --init-from"),
        (["--encoder", "siglip"], "holds features of resnet50"),
        (["--augment", "1"], "lacks those views"),
        (["--vocab-size", "99"], "--vocab-size needs --tokenizer sentencepiece"),
        (["--limit", "5"], "Leave out --limit"),
    ],
)
def test_mistakes_get_one_line(command, store, tmp_path, flags, message):
    code, out, err = command("train", store, "-o", tmp_path, *flags)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert message in err


@pytest.mark.parametrize("flags", ["--heads 999", "--vocab-size 99", "--type attention --no-grid"])
def test_flags_are_checked_before_the_data_is_read(command, tmp_path, flags):
    code, _, err = command("train", tmp_path, "-o", tmp_path / "run", *flags.split())
    assert code == 1
    assert flags.split()[0].strip("-") in err


def test_a_run_opens_while_it_is_being_saved(rnn_run, tmp_path, monkeypatch):
    folder = shutil.copytree(rnn_run, tmp_path / "run")
    later, read = Run.open(folder), Path.read_bytes
    later.weights = {name: value + 1 for name, value in later.weights.items()}

    def save_meanwhile(path):
        monkeypatch.undo()
        manifest = read(path)
        later.save(folder)
        return manifest

    monkeypatch.setattr(Path, "read_bytes", save_meanwhile)
    assert same_weights(Run.open(folder), later)


def test_an_empty_split_is_named(store, tmp_path):
    photos = [replace(photo, split="train") for photo in Store.open(store).photos[:2]]
    with pytest.raises(CaptionerError, match=r"val split .* is empty"):
        train(prepare(photos, tmp_path / "store", "resnet50").path, tmp_path / "run")


def test_a_damaged_or_later_run_is_refused(rnn_run, tmp_path):
    folder = shutil.copytree(rnn_run, tmp_path / "moved")
    assert same_weights(Run.open(folder), Run.open(rnn_run))
    (weights,) = folder.glob("weights-*")
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(CaptionerError, match=r"damaged.*cut off"):
        Run.open(folder)
    (folder / "run.json").write_text(
        json.dumps(json.loads((folder / "run.json").read_text()) | {"version": 99})
    )
    with pytest.raises(CaptionerError, match="later captioner"):
        Run.open(folder)


def test_init_from_keeps_the_weights_and_adds_words_of_any_script(scenes, rnn_run, tmp_path):
    rows = [f"{photo.path},Кошка 猫 on the sand" for photo in read_dataset(scenes)[:10]]
    (tmp_path / "mine.csv").write_text("\n".join(["image,caption", *rows]), encoding="utf-8")
    parent = Run.open(rnn_run)
    run = train(tmp_path / "mine.csv", tmp_path / "run", init_from=str(rnn_run), lr=1e-9, epochs=1)
    assert run.tokenizer.pieces == [*parent.tokenizer.pieces, "кошка", "猫"]
    foreign, familiar = (
        choose_options({}, open_corpus(own.origin, own.encoder), parent.options, parent.tokenizer)
        for own in (run, parent)
    )
    assert (foreign.lr, foreign.patience) == (5e-4, 8)
    assert (familiar.lr, familiar.patience) == (2.5e-4, 3)  # it has less to learn, and more to forget
    for name, value in parent.weights.items():
        np.testing.assert_allclose(run.weights[name][: len(value)], value, atol=1e-6)


def test_frozen_vectors_stay_as_the_file_gives_them(store, tmp_path, capsys):
    pytest.importorskip("gensim")
    (tmp_path / "vectors.txt").write_text("the 1 0 0\nred -1 0 0\n")
    vectors = dict(word_vectors=str(tmp_path / "vectors.txt"), freeze_vectors=True)
    run = train(store, tmp_path / "run", type="rnn", hidden_size=8, epochs=1, **vectors)
    assert "covers 2 of the" in capsys.readouterr().err
    the, red = run.weights["embedding.embeddings"][[run.tokenizer.ids["the"], run.tokenizer.ids["red"]]]
    assert the[0] == -red[0] > 0
    assert the[1:].tolist() == [0, 0]


def test_a_data_p_gets_a_validation_split_and_caption_trained_vectors(data_p, tmp_path):
    pytest.importorskip("gensim")
    run = train(data_p, tmp_path, word_vectors="captions", **TINY)
    assert run.options.tokenizer == "course"
    assert run.history[1].val_loss < run.history[0].val_loss


@pytest.mark.slow
def test_finetuning_changes_the_encoder_and_captions_use_it(store, rnn_run, tmp_path):
    still, moved = (
        train(store, tmp_path / str(lr), init_from=str(rnn_run), finetune=True, epochs=1, lr=lr)
        for lr in (1e-12, 1e-4)
    )
    assert still.history[0].val_loss == pytest.approx(
        min(e.val_loss for e in Run.open(rnn_run).history), 0.02
    )
    stage = [name for name in moved.weights if name.startswith("last_stage")]
    assert len(stage) == 20
    assert all(np.abs(moved.weights[name] - still.weights[name]).max() > 1e-5 for name in stage)
    scored = evaluate(moved)
    assert Captioner.load(moved).caption(photo.path for photo in scored.photos) == scored.captions
