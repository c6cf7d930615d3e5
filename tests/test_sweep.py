"""Study files, and sweeps that are repeated, changed and interrupted."""

import json
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import captioner
from captioner.errors import CaptionerError
from captioner.pipeline.study import read_study
from captioner.pipeline.sweep import Planner, sweep
from captioner.storage.run import Run, arrays_digest
from captioner.views.study_tables import is_our_json, is_our_markdown

TINY = 'type = "rnn"\nhidden_size = 8\nembed_size = 8\nimage_size = 8\nepochs = 2\n'
TWO_STAGES = TINY + '[[run]]\nname = "a"\n[[run]]\nname = "b"\ninit_from = "a"\n'


@pytest.fixture
def study(tmp_path):
    def write(text, name="study", encoding="utf-8"):
        (tmp_path / f"{name}.toml").write_text(text, encoding=encoding)
        return tmp_path / f"{name}.toml"

    return write


def weights(output):
    return {
        path.parent.name: arrays_digest(Run.open(path.parent).weights) for path in output.rglob("run.json")
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_run_meets_every_point_of_the_grid(study, encoding):
    trials = read_study(study(TWO_STAGES + "epochs = 1\n[grid]\nseed = [1, 2]", encoding=encoding)).trials
    assert [(t.name, t.options["seed"], t.options["epochs"], t.parent) for t in trials] == [
        ("a seed=1", 1, 2, None),
        ("a seed=2", 2, 2, None),
        ("b seed=1", 1, 1, "a seed=1"),
        ("b seed=2", 2, 1, "a seed=2"),
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no study"),
        ("type = rnn", "line 1"),
        pytest.param("epochs = " + "9" * 400, "--epochs", id="long number"),
        pytest.param("epochs = " + "9" * 5000, "too long", id="longer number"),
        pytest.param("a = " + "[" * 5000 + "]" * 5000, "nested too deeply", id="deep list"),
        pytest.param(f"[grid]\nseed = {[*range(999)]}\nepochs = {[*range(999)]}", "998,001 runs", id="huge"),
        ('[[run]]\nname = "a"\ncaption_column = "text"', "at the top"),
        ('[evaluate]\ndecode = "beam"\ntemperature = 5', "--temperature"),
        ("[evaluate]\nshortlist = 0", "needs retrieval"),
        ("epoch = 2", "Try 'epochs'"),
        ("[grid]\nseed = 1", "list of values"),
        ("[grid]\nseed = [1, 1]", "twice"),
        ('[grid]\ncell = ["gru"]', "run 'cell=gru': --cell does not apply"),
        ('[run]\nname = "a"', "under [[run]]"),
        ("[[run]]\nseed = 1", "needs a name"),
        ('[grid]\nseed = [1]\n[[run]]\nname = "a"\nseed = 2', "both in"),
        ('[[run]]\nname = "a"\ninit_from = "b"', "earlier run"),
        ('encoder = "alexnet"', "one of siglip"),
        ("[evaluate]\ntemperatures = [0]", "at least 0.001"),
        ('[evaluate]\nretrieval = "yes"', "true or false"),
        (TWO_STAGES + "hidden_size = 9", "run 'b': The run of --init-from"),
        (TWO_STAGES + "augment = 2", "--augment 2"),
        ('encoder = "vgg16"', "those of vgg16"),
    ],
)
def test_a_mistake_shows_before_any_training(command, study, store, tmp_path, text, reason):
    code, _, errors = command("sweep", study(text), "--data", store, "-o", tmp_path / "out")
    assert code == 1 and reason in errors
    assert not list(tmp_path.rglob("run.json"))


def test_a_run_is_known_by_its_options_and_not_by_its_name(study, store, tmp_path):
    (stores := tmp_path / "stores").mkdir()
    shutil.copytree(store, stores / "resnet50")
    text = TINY + 'encoder = "resnet50"\n[[run]]\nname = "a"\n[[run]]\nname = "b"\ncell = "gru"\n'
    a, b = Planner(stores, tmp_path, {}).plan(read_study(study(text)).trials)
    _, changed = Planner(stores, tmp_path, {}).plan(read_study(study(text + "seed = 1")).trials)
    assert Path(a.origin.path) == stores / "resnet50"
    assert a.folder == b.folder != changed.folder
    with pytest.raises(CaptionerError, match="no store named siglip"):
        Planner(stores, tmp_path, {}).plan(read_study(study(TINY)).trials)


def test_a_changed_file_of_word_vectors_makes_a_new_run(study, store, tmp_path):
    vectors = tmp_path / "vectors.txt"
    vectors.touch()
    trials = read_study(study(TINY + f"word_vectors = '{vectors}'")).trials
    folders = []
    for content in ("red 1 2", "red 1 3", "red 1 2"):
        vectors.write_text(content)
        folders += [job.folder for job in Planner(store, tmp_path, {}).plan(trials)]
    assert folders[0] == folders[2] != folders[1]


def test_an_edit_to_the_courses_files_makes_a_new_run(study, store, tmp_path, monkeypatch):
    folders = []
    for code in ("as shipped", "edited", "as shipped"):
        monkeypatch.setattr("captioner.pipeline.sweep.source_digest", lambda *_, code=code: code)
        folders += [job.folder for job in Planner(store, tmp_path, {}).plan(read_study(study(TINY)).trials)]
    assert folders[0] == folders[2] != folders[1]


@pytest.mark.parametrize("name", ["study.md", "study.json", "study.html"])
def test_other_peoples_files_are_not_replaced(command, study, store, tmp_path, name):
    (tmp_path / name).write_text('{"title": "Mine", "runs": []}')
    code, _, errors = command("sweep", study(TINY), "--data", store, "-o", tmp_path)
    assert code == 1 and "--overwrite" in errors
    assert "Mine" in (tmp_path / name).read_text() and not (tmp_path / "runs").exists()


def test_not_even_overwrite_replaces_the_datasets_captions(command, study, scenes, tmp_path):
    shutil.copy(scenes / "Images/scene_000.jpg", tmp_path)
    (tmp_path / "captions.json").write_text('[{"image": "scene_000.jpg", "caption": "Mine"}]')
    code, _, errors = command(
        "sweep", study(TINY, "captions"), "--data", tmp_path, "-o", tmp_path, "--overwrite"
    )
    assert code == 1 and "is an input" in errors


def test_the_first_releases_table_is_ours_until_someone_writes_in_it(tmp_path):
    old = (
        "# Cells\n\n## Test scores\n\n| Run | Parameters | Training (s) | Perplexity | BLEU-1 |\n"
        "| --- | --- | --- | --- | --- |\n| gru | 9 | 1 | 9.00 | 9.0 (8.0 to 9.9) |\n\n"
        "8 test images, beam decoding. Scores are times 100, with 95% bootstrap intervals over the images.\n"
    )
    for text, is_ours in ((old, True), (old + "\nThe GRU wins.\n", False)):
        (tmp_path / "study.md").write_text(text)
        assert is_our_markdown(tmp_path / "study.md") == is_ours


def test_the_dataset_flags_and_keys_choose_the_captions(command, study, scenes, tmp_path):
    rows = [f"scene_{number:03}.jpg,rouge,red" for number in range(10)]
    (tmp_path / "table.csv").write_text("\n".join(["photo,french,english", *rows]))
    path = study(TINY + 'encoder = "resnet50"\nimage_column = "photo"\ncaption_column = "english"')
    arguments = [
        "--data",
        tmp_path / "table.csv",
        "--images",
        scenes / "Images",
        "--caption-column",
        "french",
    ]
    code, _, err = command("sweep", path, *arguments, "-o", tmp_path / "out")
    assert (code, err.count("captions in 'french'")) == (0, 1)
    page = (tmp_path / "out/study.html").read_text(encoding="utf-8")
    assert ">rouge</li>" in page and ">red</li>" not in page


def test_a_sweep_resumes_skips_and_reports(command, study, store, tmp_path, monkeypatch):
    output, save = tmp_path / "out", Run.save
    path = study(TINY + '[evaluate]\ndecode = "greedy"\nseed = 3\ntemperatures = [1]\nretrieval = true')

    def save_and_stop(run, folder):
        save(run, folder)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Run, "save", save_and_stop)
        assert command("sweep", path, "--data", store, "-o", output)[0] == 130
    code, table, notices = command("sweep", path, "--data", store, "-o", output)
    assert code == 0 and "resuming" in notices and "Epoch 1/2" not in notices

    (record,) = json.loads((output / "study.json").read_text())["runs"]
    expected = captioner.evaluate(record["folder"], decode="greedy").summary()
    assert {key: record[key] for key in expected} == pytest.approx(expected)
    assert record["sampling"]["greedy"]["bleu4"] == expected["bleu4"] and "r10" in record["image_to_text"]
    for text in (table, *((output / f"study.{kind}").read_text("utf-8") for kind in ("md", "html"))):
        assert f"{expected['cider']:.1f}" in text and "R@10" in text

    monkeypatch.setattr(Run, "save", lambda *_: pytest.fail("the run was trained again"))
    (reused,) = sweep(read_study(study(TINY + '[grid]\ncell = ["gru"]', "other")), store, output).runs
    assert reused.folder == Path(record["folder"])

    (tmp_path / "vectors.txt").write_text("no vectors here")
    failing = f"[[run]]\nname = 'first'\nword_vectors = '{tmp_path / 'vectors.txt'}'\n"
    path = study(f"{TINY}{failing}[[run]]\nname = 'a'\n[[run]]\nname = 'b'\n[evaluate]\ntemperatures = [1]")
    code, table, _ = command("sweep", path, "--data", store, "-o", output)  # over its own files
    assert code == 1 and list(json.loads((output / "study.json").read_text())["failed"]) == ["first"]
    for text in (table, *((output / f"study.{kind}").read_text("utf-8") for kind in ("md", "html"))):
        assert "first failed" in text and "a takes its place" in text and "ties in CIDEr with b" in text

    assert is_our_markdown(output / "study.md") and is_our_json(output / "study.json")
    with (output / "study.md").open("a") as file:
        file.write("\nMy discussion.\n")
    assert not is_our_markdown(output / "study.md")


@pytest.mark.slow
def test_a_sweep_killed_twenty_times_ends_like_an_unbroken_one(study, store, tmp_path):
    path = study(TWO_STAGES.replace("epochs = 2", "epochs = 12\npatience = 0"))
    command = [sys.executable, "-m", "captioner", "sweep", path, "--data", store, "-o"]
    subprocess.run([*command, tmp_path / "whole"], check=True)
    rng = random.Random(0)
    for _ in range(20):
        with subprocess.Popen([*command, tmp_path / "broken"], stderr=subprocess.PIPE, text=True) as process:
            for line in process.stderr:
                if line.startswith("Epoch") or rng.random() < 0.15:
                    break
            with suppress(subprocess.TimeoutExpired):
                process.wait(rng.uniform(0, 0.4))
            process.kill()
        weights(tmp_path / "broken")  # whatever was saved opens
    subprocess.run([*command, tmp_path / "broken"], check=True)
    assert len(weights(tmp_path / "whole")) == 2
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
