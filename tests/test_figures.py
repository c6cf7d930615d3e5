"""The figures: what they draw, and that their text can be read."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.font_manager import fontManager
from PIL import Image

from captioner.pipeline.caption import Word
from captioner.storage.run import Epoch
from captioner.views.figures import activations, attention_between_words, curves
from captioner.views.photos import spotlit
from captioner.views.rendering import as_png, as_svg


def words(texts, heads=1):
    return [
        Word(text, {"word_attention": np.full((heads, n), 1 / n), "activations": np.arange(4.0) * n})
        for n, text in enumerate(texts, start=1)
    ]


def assert_apart_and_inside(figure, artists):
    figure.draw_without_rendering()
    boxes = [artist.get_window_extent().padded(-1) for artist in artists]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize("colour", ["white", "black"])
def test_the_light_falls_on_the_cell_that_was_attended_to(colour):
    lit = spotlit(Image.new("RGB", (210, 70), colour), np.eye(49)[1 * 7 + 5])  # row 1, column 5
    red = np.asarray(lit)[..., 0].astype(int)
    rows, columns = np.nonzero(red > red.min() + 70)
    assert (rows.mean(), columns.mean()) == pytest.approx((14.5, 164.5), abs=1)


def test_attention_to_a_words_pieces_adds_up():
    pieces = [Word("snowy", {"word_attention": np.array([[1.0]])})]
    pieces.append(Word("hill", {"word_attention": np.array([[0.5, 0.2, 0.3]])}))
    drawn = attention_between_words(pieces).axes[0].images[0].get_array()
    assert drawn.tolist() == [[1.0, None], [0.5, 0.5]]


def test_the_heads_show_their_photo_and_every_word_of_a_long_caption():
    photo = Image.new("RGB", (4, 3), "red")
    figure = attention_between_words(words(["snowboarding"] * 30, heads=4), photo)
    top, head, *_ = figure.axes
    assert np.array_equal(top.images[0].get_array(), photo)
    assert_apart_and_inside(figure, [*head.get_xticklabels(), *head.get_yticklabels()])


def test_long_names_and_a_self_critical_stage_fit():
    history = [Epoch("likelihood", 1, 3, 0.2, 3, 0.2), Epoch("self-critical", 1, reward=50, val_cider=60)]
    names = ["W" * 90, "a name of a good thirty-five letters", "_hidden", "$x^$"]
    figure = curves(dict.fromkeys(names, SimpleNamespace(history=history)))
    labels = [text for ax in figure.axes for text in (ax.title, ax.xaxis.label)]
    assert_apart_and_inside(figure, [*figure.legends, *labels])
    assert [text.get_text().replace("\n", "") for text in figure.legends[1].get_texts()] == names


def test_other_scripts_are_text_in_the_page_and_no_boxes_in_a_png(capsys):
    figure = activations(words(["狗", "कुत्ता"]))
    assert ">狗</text>" in as_svg(figure).decode() and ">कुत्ता</text>" in as_svg(figure).decode()
    if not {"Noto Sans CJK JP", "Noto Sans Devanagari"} <= set(fontManager.get_font_names()):
        pytest.skip("the Noto fonts are not installed")
    assert as_png(figure) != as_png(activations(words(["猫", "कुत्ता"])))  # two boxes would be equal
    assert capsys.readouterr().err == ""


def test_a_png_that_must_show_boxes_says_so(monkeypatch, capsys):
    monkeypatch.setattr(fontManager, "ttflist", [f for f in fontManager.ttflist if "DejaVu" in f.name])
    as_png(activations(words(["狗"])))
    assert "No font here has 狗" in capsys.readouterr().err
