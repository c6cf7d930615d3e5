"""What users stored with any release opens whole.

A new format adds a folder of fixtures, and an old folder is never made again. Each holds six demo scenes and
tiny runs on them. The runs name their data by relative paths, so these tests work from that folder.
"""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import assignment
from captioner import evaluate, train
from captioner.data.course import read_course_pickle
from captioner.models.build import load_decoder
from captioner.storage.run import VERSION, Run
from captioner.storage.store import Store

STORED = Path(__file__).parent / "fixtures" / "stored"
FORMATS = sorted(path.parent for path in STORED.glob("*/data.p"))


def name_of(path):
    return path.relative_to(STORED).as_posix()


def runs(*patterns):
    return sorted(path.parent for pattern in patterns for path in STORED.glob(f"{pattern}/run.json"))


def test_every_format_has_its_fixtures():
    assert [int(folder.name) for folder in FORMATS] == list(range(1, VERSION + 1))


@pytest.mark.parametrize("folder", FORMATS, ids=name_of)
def test_the_store_and_the_data_p_hold_the_same_scenes(folder):
    store, data = Store.open(folder / "store"), read_course_pickle(folder / "data.p")
    names = [photo.id for photo in store.photos]
    rows = np.array([names.index(name) for name in data.train_names])
    assert (len(names), store.encoder) == (6, data.encoder)
    assert [list(store.photos[row].captions) for row in rows] == data.train_raw_captions
    np.testing.assert_array_equal(store.read(rows).pooled, data.train_image_features[:, 0])


@pytest.mark.parametrize("path", runs("1/*", "2/transformer", "2/course-rnn"), ids=name_of)
def test_a_run_still_gives_the_loss_that_it_recorded(path, monkeypatch, tmp_path):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))  # so that its weights pass through today's code
    monkeypatch.chdir(path.parent)
    run = Run.open(path)
    scored = evaluate(run, split="val" if run.command == "train" else "test", decode="greedy")
    assert np.log(scored.perplexity) == pytest.approx(run.history[run.best_epoch - 1].val_loss, abs=1e-3)


@pytest.mark.parametrize("path", runs("2/*"), ids=name_of)
def test_a_run_still_gives_the_logits_that_it_recorded(path):
    run = Run.open(path)
    assert run.probe
    assert load_decoder(run).built  # which refuses a decoder that answers the probe otherwise


def test_a_checkpoint_of_the_course_still_tests_the_same(capsys, monkeypatch):
    monkeypatch.chdir(STORED / "2")
    flags = "--type transformer --task test --data data.p --chkpt_path course-transformer"
    assignment.main(assignment.parse_args(flags.split()))
    printed = float(re.search(r"loss=(\S+)", capsys.readouterr().out)[1])
    assert printed == pytest.approx(Run.open("course-transformer").history[-1].val_loss, abs=1e-3)


def test_an_unfinished_run_resumes_and_ends_like_its_unbroken_twin(monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(STORED / "2", tmp_path / "2"))
    assert len(Run.open("unfinished").history) == 1
    resumed, unbroken = train("store", "unfinished", resume=True), Run.open("rnn")
    assert resumed.finished
    losses = [epoch.val_loss for epoch in unbroken.history]
    assert [epoch.val_loss for epoch in resumed.history] == pytest.approx(losses, abs=5e-3)
