"""The report, and the views that it is made of."""

import html
import pickle
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import captioner
from captioner.data.dataset import Origin
from captioner.pipeline.assessment import assess
from captioner.pipeline.caption import Word
from captioner.pipeline.evaluate import Split
from captioner.storage.run import Run
from captioner.views.cards import Card, render
from captioner.views.comparison import Table
from captioner.views.figures import attention_between_words
from captioner.views.photos import Album, spotlit

NAME = "<script>[bold]$_{$"


def test_the_report_holds_everything_and_keeps_names_as_text(command, transformer_run, rnn_run, tmp_path):
    odd, path = shutil.copytree(rnn_run, tmp_path / NAME), tmp_path / "report.html"
    assert command("report", transformer_run, odd, "-o", path, "--figures", tmp_path / "png")[0] == 0
    page, evaluation = path.read_text(encoding="utf-8"), captioner.evaluate(transformer_run)
    assert "<script" not in page and html.escape(NAME) in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', page))
    low, high = evaluation.scores.intervals()["cider"]
    assert f"{evaluation.scores.values['cider']:.1f} <small>{low:.1f} to {high:.1f}</small>" in page
    assert "paired bootstrap" in page
    assert all(caption in page for photo in evaluation.photos for caption in photo.captions)
    ranked = list(map(int, re.findall(r'"badge">CIDEr (\d+)', page)))
    assert ranked[0] == max(ranked) and ranked[-(len(ranked) // 2)] == min(ranked)
    assert {figure.stem for figure in (tmp_path / "png").iterdir()} == {
        *("curves", "temperature", "rnn-activations"),
        *("transformer-image-attention", "transformer-word-attention"),
    }


def test_results_are_computed_once_and_equal_those_of_evaluate(transformer_run, monkeypatch):
    expected = captioner.evaluate(transformer_run, decode="greedy").summary()
    assert assess([transformer_run], decode="greedy")[0].evaluation.summary() == pytest.approx(expected)
    monkeypatch.setattr(Split, "inputs", lambda *_: pytest.fail("the model ran again"))
    assert assess([transformer_run], decode="greedy")[0].evaluation.summary() == pytest.approx(expected)


def test_a_run_whose_data_has_gone_keeps_its_options_and_curves(command, rnn_run, tmp_path):
    (tmp_path / "run").mkdir()
    replace(Run.open(rnn_run), origin=Origin(str(tmp_path / "gone"))).save(tmp_path / "run")
    code, _, errors = command("report", tmp_path / "run", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert code == 0 and "--data" in errors
    assert "is not scored" in page and "--hidden-size" in page and page.count("<figure>") == 1


def test_photos_come_from_a_data_p_if_their_files_have_gone(rnn_run, data_p, tmp_path):
    data = pickle.loads(data_p.read_bytes())
    data["test_paths"], data["test_images"] = ["gone"] * len(data["test_paths"]), data["test_images"][:2]
    (tmp_path / "data.p").write_bytes(pickle.dumps(data))
    album = Album(Split.open(rnn_run, tmp_path / "data.p"))
    assert np.array_equal(album.photo(1), data["test_images"][1])
    assert album.photo(2) is None


def test_the_output_must_be_a_page(command, rnn_run):
    code, _, errors = command("report", rnn_run, "-o", rnn_run / "run.json")
    assert code == 1 and "report.html" in errors


def test_the_light_falls_on_the_cell_that_was_attended_to():
    lit = spotlit(Image.new("RGB", (210, 70), "white"), np.eye(49)[1 * 7 + 5])  # row 1, column 5
    rows, columns = np.nonzero(np.asarray(lit)[..., 0] > 200)
    assert (rows.mean(), columns.mean()) == pytest.approx((14.5, 164.5), abs=1)


def test_attention_to_a_words_pieces_adds_up():
    words = [Word("snowy", {"word_attention": np.array([[1.0]])})]
    words.append(Word("hill", {"word_attention": np.array([[0.5, 0.2, 0.3]])}))
    drawn = attention_between_words(words).axes[0].images[0].get_array()
    assert drawn.tolist() == [[1.0, None], [0.5, 0.5]]


def test_captions_stay_text_in_cards_and_markdown():
    card = render("card.html", card=Card(NAME, None, NAME, lists={"References": [NAME]}))
    assert "<script" not in card and "not on this machine" in card
    assert r"| a\|\<b\> cell_size |" in Table("Title", ["Run"], [["a|<b> cell_size"]]).markdown()
