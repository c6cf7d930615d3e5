"""The notebook, run from top to bottom in a copy of the checkout that has no data and no models."""

import shutil
from dataclasses import replace
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from captioner.pipeline.sources import corpus_of
from captioner.storage.run import Run
from captioner.views.notebook import checkpoint_for

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_notebook_runs_on_a_fresh_clone(tmp_path):
    shutil.copytree(ROOT / "code", tmp_path / "code", ignore=shutil.ignore_patterns("shipped"))
    notebook = nbformat.read(ROOT / "visualize.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = "".join(output.get("text", "") for output in outputs)
    shown = [output["data"] for output in outputs if "data" in output]
    assert "demo set" in printed and printed.count("Model loaded from") == 2
    assert sum("image/png" in data for data in shown) == 2
    assert sum(data.get("text/html", "").count("<article") for data in shown) == 7
    assert sorted(path.name for path in tmp_path.iterdir()) == ["code", "runs"]


def test_a_checkpoint_of_other_data_is_not_passed_off(rnn_run, tmp_path, capsys):
    run, usual = Run.open(rnn_run), tmp_path / "rnn_model"
    corpus = corpus_of(run)
    assert checkpoint_for(usual, corpus, is_demo=False) == usual
    assert checkpoint_for(usual, corpus, is_demo=True) != usual
    shutil.copytree(rnn_run, usual)
    assert checkpoint_for(usual, corpus, is_demo=False) == usual
    replace(run, origin=replace(run.origin, fingerprint="other")).save(usual)
    assert checkpoint_for(usual, corpus, is_demo=False) != usual
    assert "trained on other data" in capsys.readouterr().out
