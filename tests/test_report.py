"""The report, and the views that it is made of."""

import base64
import html
import pickle
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import captioner
from captioner.cli import main
from captioner.data.dataset import Origin
from captioner.pipeline import assessment
from captioner.pipeline.assessment import assess
from captioner.pipeline.evaluate import Split
from captioner.storage.run import Run
from captioner.views.cards import Card, render
from captioner.views.comparison import ResultTable, differences_table
from captioner.views.photos import Album
from captioner.views.report import is_our_figure, is_our_page, write_report
from captioner.views.summary import caveats, data_facts, headline
from test_browser import OFFLINE

NAME = "[bold]$_{$ & " + "W" * 42  # 55 letters, with no place to break a line
MARKUP = "<script>"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def report(transformer_run, rnn_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    odd = shutil.copytree(rnn_run, folder / NAME)
    arguments = ["report", transformer_run, odd, "-o", folder / "report.html", "--figures", folder / "png"]
    assert main([*map(str, arguments), "--title", MARKUP, "--decode", "beam", "--retrieval"]) == 0
    return folder / "report.html"


@pytest.fixture
def saying(rnn_run):
    """A run under a name, whose captions are right for these test images and nonsense for the others."""

    def make(name, right):
        (one,) = assess([rnn_run], decode="greedy")
        captions = [photo.captions[0] if i in right else "zzz" for i, photo in enumerate(one.split.photos)]
        one.name, one.evaluation = name, replace(one.evaluation, scores=one.split.score(captions, False))
        return one

    return make


def keep_photos(one, count):
    one.split.images, one.split.photos = one.split.images[:count], one.split.photos[:count]
    return one


def test_the_report_holds_everything_and_keeps_names_as_text(report, transformer_run):
    page, evaluation = report.read_text(encoding="utf-8"), captioner.evaluate(transformer_run, decode="beam")
    assert "<script" not in page and html.escape(NAME) in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', page))
    low, high = evaluation.scores.intervals()["cider"]
    assert f"{evaluation.scores.values['cider']:.1f} <small>{low:.1f} to {high:.1f}</small>" in page
    assert "paired bootstrap" in page
    assert all(caption in page for photo in evaluation.photos for caption in photo.captions)
    ranked = list(map(int, re.findall(r'"badge">CIDEr (\d+)', page)))
    assert ranked[0] == max(ranked) and ranked[-(len(ranked) // 2)] == min(ranked)
    assert {figure.stem for figure in (report.parent / "png").iterdir()} == {
        *("curves", "temperature", "rnn-activations"),
        *("transformer-image-attention", "transformer-word-attention"),
    }


def test_the_report_names_its_data_its_terms_and_only_the_settings_that_were_used(report):
    page = report.read_text(encoding="utf-8")
    assert "test images of the demo set" in page and "say nothing about real photos" in page
    assert "<dt>--decode</dt><dd>beam</dd>" in page and "<dt>--beam-size</dt><dd>5</dd>" in page
    for unused in ("--samples", "--top-p", "--vocab-size", "--self-critical-lr", "--freeze-vectors"):
        assert f"<dt>{unused}</dt>" not in page
    assert "T ranks by" in page and "With joined ones" in page
    figures = map(base64.b64decode, re.findall(r'data:image/svg\+xml;base64,(.*?)"', page))
    assert any(b"Bright yellow marks" in figure for figure in figures)


def test_a_limit_and_the_photos_left_out_are_named(rnn_run):
    (one,) = assess([rnn_run])
    one.origin = Origin("/home/someone/photos/mine", limit=50)
    one.split.left_out = {"the model was trained on them": 1200}
    facts = data_facts(one)
    assert facts["Tested on"] == "photos/mine (--limit 50)"
    assert facts["Left out"] == "1,200, as the model was trained on them"


def test_the_headline_claims_only_what_the_scores_show(saying):
    good, close, bad = saying("good", range(99)), saying("close", range(1, 99)), saying("bad", ())
    assert headline([bad, good]).startswith("good scores highest of the 2 runs, with CIDEr")
    assert headline([close, good]).endswith("Its lead over close is within noise.")
    assert headline([good, saying("twin", range(99))]).endswith("ties in CIDEr with twin.")

    gone = replace(bad, name="gone", tested=None, problem="Its data is not here.")
    elsewhere = keep_photos(saying("elsewhere", range(99)), 2)
    for runs in ([gone, good], [good, elsewhere]):
        assert headline(runs).startswith("good scores CIDEr") and "highest" not in headline(runs)
    assert headline([bad, elsewhere, good]).startswith("good scores highest of the 2 runs that were tested")
    notes = " ".join(caveats([gone, good, elsewhere], failed={}))
    assert "gone is not scored" in notes and "good takes its place" in notes and "do not compare" in notes


def test_equal_scores_are_a_tie(saying):
    rows = differences_table([saying("a", ()), saying("b", ())]).rows
    assert [(str(row[2]), row[4]) for row in rows] == [("0.0 (0.0 to 0.0)", "tie")] * 2


def test_one_test_image(rnn_run, tmp_path):
    (one,) = assess([rnn_run], decode="greedy")
    write_report([keep_photos(one, 1)], tmp_path / "one.html", "One", temperatures=[1])
    page = (tmp_path / "one.html").read_text(encoding="utf-8")
    assert "1 test image of" in page and "1 test images" not in page
    assert "worst" not in page and page.count("<article") == 1


@pytest.mark.parametrize("name", ["index.html", "figures/curves.png", "figures/rnn-activations.png"])
def test_other_peoples_files_are_not_replaced(command, rnn_run, tmp_path, name):
    (tmp_path / "figures").mkdir()
    (tmp_path / name).write_text("Mine")
    arguments = ["-o", tmp_path / "index.html", "--figures", tmp_path / "figures"]
    code, _, errors = command("report", rnn_run, *arguments)
    assert code == 1 and "--overwrite" in errors
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["Mine"]


def test_our_own_files_are_known_also_those_of_the_first_release(report, tmp_path):
    assert is_our_page(report)
    assert all(is_our_figure(path, tmp_path / "none.html") for path in (report.parent / "png").iterdir())

    page, figure = tmp_path / "old.html", tmp_path / "curves.png"
    Image.new("RGB", (8, 8), "red").save(figure)
    picture = base64.b64encode(figure.read_bytes()).decode()
    page.write_text(f'<style>/* What the report and the web app share. */</style><img src="data:,{picture}">')
    assert is_our_page(page) and is_our_figure(figure, page)
    Image.new("RGB", (8, 8), "blue").save(figure)
    assert not is_our_figure(figure, page)


@pytest.mark.skipif(not (CHROMIUM and shutil.which("pdftotext")), reason="it needs chromium and pdftotext")
def test_every_score_shows_on_a_phone_and_on_paper(report, tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = browser.new_page(viewport=dict(width=390, height=800))
        page.goto(report.as_uri())
        assert page.eval_on_selector_all("html, .sheet", "all => all.every(e => e.scrollWidth <= 390)")
        assert page.locator("td").evaluate_all(
            "all => all.every(e => e.getBoundingClientRect().right <= 390)"
        )
        assert page.get_by_text("Scroll sideways").first.is_visible()
        cells = page.locator(".sheet").first.locator("td").all_text_contents()
        names = page.locator(".card .name").all_text_contents()
        papers = [page.pdf(format=size) for size in ("A4", "Letter")]
    for paper in papers:
        read = subprocess.run(["pdftotext", "-raw", "-", "-"], input=paper, capture_output=True, check=True)
        sheets = read.stdout.decode().split("\f")
        assert all(cell.split()[0] in sheets[0] for cell in cells)
        assert all(any(name in sheet for sheet in sheets) for name in names)
        for heading in ("The best captions", "The worst captions"):
            assert "References" in next(sheet for sheet in sheets if heading in sheet).partition(heading)[2]


def test_results_are_computed_once_and_equal_those_of_evaluate(transformer_run, monkeypatch):
    expected = captioner.evaluate(transformer_run, decode="greedy").summary()
    assert assess([transformer_run], decode="greedy")[0].evaluation.summary() == pytest.approx(expected)
    monkeypatch.setattr(Split, "inputs", lambda *_: pytest.fail("the model ran again"))
    assert assess([transformer_run], decode="greedy")[0].evaluation.summary() == pytest.approx(expected)

    monkeypatch.setattr(assessment, "source_digest", lambda *_: "of edited code")
    with pytest.raises(pytest.fail.Exception, match="ran again"):
        assess([transformer_run], decode="greedy")[0].evaluation.summary()


def test_a_run_whose_data_has_gone_keeps_its_options_and_curves(command, rnn_run, tmp_path):
    (tmp_path / "run").mkdir()
    replace(Run.open(rnn_run), origin=Origin(str(tmp_path / "gone"))).save(tmp_path / "run")
    code, _, errors = command("report", tmp_path / "run", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert code == 0 and "--data" in errors
    assert "is not scored" in page and "--hidden-size" in page and page.count("<figure>") == 1


def test_photos_come_from_a_data_p_if_their_files_have_gone(data_p, tmp_path):
    data = pickle.loads(data_p.read_bytes())
    data["test_paths"], data["test_images"] = ["gone"] * len(data["test_paths"]), data["test_images"][:2]
    (tmp_path / "data.p").write_bytes(pickle.dumps(data))
    run = captioner.train(tmp_path / "data.p", tmp_path / "run", type="rnn", hidden_size=8, epochs=1)
    album = Album(Split.open(run))
    assert np.array_equal(album.photo(1), data["test_images"][1])
    assert album.photo(2) is None
    assert data_facts(assess([tmp_path / "run"])[0])["Its images"] == "56 train, 8 test"


def test_the_output_must_be_a_page(command, rnn_run):
    code, _, errors = command("report", rnn_run, "-o", rnn_run / "run.json")
    assert code == 1 and "report.html" in errors


def test_captions_stay_text_in_cards_and_markdown():
    card = render("notebook.html", cards=[Card(MARKUP, None, MARKUP, lists={MARKUP: [MARKUP]})], tables=())
    assert "<script" not in card and "not on this machine" in card
    assert r"| a\|\<b\> cell_size |" in ResultTable("Title", ["Run"], [["a|<b> cell_size"]]).markdown()
