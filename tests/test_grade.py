"""`captioner grade`: finding submissions, keeping them apart, and the files that it writes."""

import csv
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from captioner.teaching.autograder.submissions import opened, unpack
from captioner.teaching.grading import found_submissions
from submissions import submission, write_data

SOFTMAX = "return tf.nn.softmax(scores, axis=-1)"

# From Gradescope's specification of results.json.
RESULT_KEYS = {"score", "execution_time", "output", "output_format", "test_output_format", "test_name_format"}
RESULT_KEYS |= {"visibility", "stdout_visibility", "extra_data", "tests", "leaderboard"}
TEST_KEYS = {"score", "max_score", "status", "name", "name_format", "number", "output", "output_format"}
TEST_KEYS |= {"tags", "visibility", "extra_data"}


def zipped(folder):
    archive = Path(shutil.make_archive(str(folder), "zip", folder))
    shutil.rmtree(folder)
    return archive


def names_in(*paths):
    with found_submissions(paths) as found:
        return list(found)


def gradescope_score(path):
    results = json.loads(path.read_text())
    assert results.keys() <= RESULT_KEYS and results["output_format"] == "text"
    assert all(
        test.keys() <= TEST_KEYS and test["status"] in ("passed", "failed") for test in results["tests"]
    )
    assert results["score"] == sum(test["score"] for test in results["tests"])
    return results["score"]


def test_a_class_with_a_crash_a_broken_archive_and_an_empty_folder(tmp_path, command):
    submission(tmp_path / "class/=1+1/deep/hw4", (SOFTMAX, "import os; os._exit(3)"))
    zipped(tmp_path / "class/=1+1")
    (tmp_path / "class/broken.zip").write_text("no archive")
    (tmp_path / "class/empty é").mkdir()
    (scheme := tmp_path / "scheme.toml").write_text("[points]\r\ntraining = 12.5", encoding="utf-8-sig")
    grades, letters = tmp_path / "grades.csv", tmp_path / "feedback"
    code, out, _ = command(
        "grade", tmp_path / "class", "-o", grades, "--json", "--scheme", scheme, "--feedback", letters
    )
    records = [json.loads(line) for line in out.splitlines()]
    assert code == 0
    assert [(each["submission"], each["score"], each["max_score"]) for each in records] == [
        ("=1+1", 100.5 - 8 - 30, 100.5),  # AttentionMatrix, and the two missing models
        ("broken", 0, 100.5),
        ("empty é", 0, 100.5),
    ]
    rows = list(csv.DictReader(grades.read_text("utf-8-sig").splitlines(keepends=True)))
    assert [row["submission"] for row in rows] == ["'=1+1", "broken", "empty é"]
    assert (rows[0]["attention_matrix"], rows[0]["attention_head"]) == ("0", "8")
    assert "ended the process, with status 3" in rows[0]["feedback"]
    assert "broken.zip cannot be unpacked" in (letters / "broken.txt").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("while True: print('flood' * 1000)", "within 5 seconds"),
        ("import time; time.sleep(1000)", "within 5 seconds"),
        ("import time; kept = [time.sleep(0.01) or np.ones(10**7) for _ in range(40)]", "2000 MB"),
        ("input()", "EOFError"),
        ("raise SystemExit", "exits"),
        ("raise ValueError('long' * 10**6)", "ValueError"),
    ],
)
def test_trouble_costs_only_its_part(tmp_path, command, trouble, message):
    (scheme := tmp_path / "scheme.toml").write_text("[limits]\nseconds = 5\nmegabytes = 2000")
    out = command("grade", submission(tmp_path, (SOFTMAX, trouble)), "--json", "--scheme", scheme)[1]
    assert (json.loads(out)["score"], message in out, len(out) < 5000) == (62, True, True), out


def test_one_submission_is_told_from_a_class(tmp_path):
    submission(tmp_path / "class/a")
    shutil.copytree(tmp_path / "class/a/code", tmp_path / "class/a/backup")
    submission(tmp_path / "class/b/projects/hw4")
    (tmp_path / "class/b/other").mkdir()
    (tmp_path / "class/b/other/model.py").write_text("class Classifier: ...")
    zipped(submission(tmp_path / "class/c/upload").parent)
    zipfile.ZipFile(tmp_path / "class/b/pictures.zip", "w").close()
    assert names_in(tmp_path / "class") == ["a", "b", "c"]
    assert names_in(tmp_path / "class/a", tmp_path / "class/b") == ["a", "b"]
    assert opened(tmp_path / "class/c", tmp_path / "scratch").code.name == "code"
    assert opened(tmp_path / "class/a", tmp_path).notes == [
        "Graded the code in code, and not that in backup."
    ]
    assert names_in(zipped(tmp_path / "class")) == ["a", "b", "c"]


def test_an_archive_writes_nothing_outside_its_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("../up.txt", "..\\back.txt", f"{tmp_path}/absolute.txt", "code\\model.py"):
            archive.writestr(name, "x")
        link = zipfile.ZipInfo("link")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, str(tmp_path))
    folder = unpack(tmp_path / "a.zip", tmp_path / "inside")
    assert {path.name for path in tmp_path.iterdir()} == {"a.zip", "inside"}
    assert (folder / "code/model.py").is_file() and not (folder / "link").is_symlink()


@pytest.mark.parametrize(
    ("scheme", "flags", "message"),
    [
        ("[points]\ntrainig = 1", [], "has no 'trainig'"),
        ("[points]\ntraining = '1'", [], "without quotes"),
        ("", [], "is empty"),
        ("training = 1", [], "[points]"),
        ("[points]\ntraining = 1,5", [], "line 2"),
        ("[points]", ["--python", "nowhere/python"], "--python"),
        ("[points]", ["--data", "scheme.toml"], "not a pickle"),
        ("[points]", ["-o", "roster.csv"], "--overwrite"),
        ("[points]", ["--gradescope-archive", "a.zip"], "--data"),
    ],
)
def test_bad_input_is_named(tmp_path, monkeypatch, command, scheme, flags, message):
    monkeypatch.chdir(tmp_path)
    Path("scheme.toml").write_text(scheme)
    Path("roster.csv").write_text("submission,score\nmine,1")
    code, _, err = command("grade", submission(tmp_path), "--scheme", "scheme.toml", *flags)
    assert (code, message in err) == (1, True), err


def test_gradescopes_files(tmp_path, command):
    (tmp_path / "submission").mkdir()
    for _ in range(2):  # each replaces its own file
        assert command("grade", tmp_path / "submission", "--gradescope", tmp_path / "results.json")[0] == 0
        data = write_data(tmp_path / "data.p")
        assert command("grade", "--gradescope-archive", tmp_path / "upload.zip", "--data", data)[0] == 0
    assert gradescope_score(tmp_path / "results.json") == 0
    with zipfile.ZipFile(tmp_path / "upload.zip") as archive:
        for name in ("setup.sh", "run_autograder"):
            assert archive.read(name).startswith(b"#!") and archive.getinfo(name).external_attr >> 16 & 0o111
        assert not any(name.endswith("transformer.py") for name in archive.namelist())


@pytest.mark.slow
def test_the_archive_runs_as_gradescope_lays_it_out(tmp_path, command):
    command(
        "grade", "--gradescope-archive", tmp_path / "upload.zip", "--data", write_data(tmp_path / "data.p")
    )
    source = unpack(tmp_path / "upload.zip", tmp_path / "source")
    (source / "env").symlink_to(sys.prefix)  # in place of setup.sh
    submission(tmp_path / "submission")
    script = shutil.copy(source / "run_autograder", tmp_path)
    subprocess.run(["bash", script], cwd=tmp_path, env={"PATH": os.defpath}, check=True)
    assert gradescope_score(tmp_path / "results/results.json") == 70
