"""What users stored with any release opens whole. A new format adds a folder of fixtures."""

from pathlib import Path

import numpy as np
import pytest

from captioner import evaluate
from captioner.data.course import read_course_pickle
from captioner.storage.run import Run
from captioner.storage.store import Store

FORMATS = sorted(path.parent for path in (Path(__file__).parent / "fixtures" / "stored").glob("*/data.p"))

pytestmark = pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: f"format-{folder.name}")


def test_the_store_and_the_data_p_hold_the_same_scenes(folder):
    store, data = Store.open(folder / "store"), read_course_pickle(folder / "data.p")
    names = [photo.id for photo in store.photos]
    rows = np.array([names.index(name) for name in data.train_names])
    assert (len(names), store.encoder) == (6, data.encoder)
    assert [list(store.photos[row].captions) for row in rows] == data.train_raw_captions
    np.testing.assert_array_equal(store.read(rows).pooled, data.train_image_features[:, 0])


@pytest.mark.parametrize("kind", ["transformer", "rnn", "rnn-first", "minds-eye", "attention"])
def test_a_run_still_gives_the_loss_that_it_recorded(folder, kind, monkeypatch, tmp_path):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))  # so that its weights pass through today's code
    monkeypatch.chdir(folder)  # the run names its data by a relative path
    run = Run.open(kind)
    scored = evaluate(run, split="val", decode="greedy")
    assert np.log(scored.perplexity) == pytest.approx(run.history[run.best_epoch - 1].val_loss, abs=1e-3)
