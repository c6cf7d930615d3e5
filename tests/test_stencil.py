"""The stencil holds no solution, stands alone, and earns full marks once it is filled in."""

import ast
import pickle
import re
import shutil
import subprocess
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from captioner.cli import main
from captioner.errors import CaptionerError
from captioner.teaching.autograder.grader import Grader
from captioner.teaching.autograder.scheme import read_scheme
from captioner.teaching.blanks import blanked
from submissions import FILES, ROOT, write_data

SCORED = [part for part, points in read_scheme().points.items() if points]
TRAIN_AND_TEST = """
import importlib.util, sys, pytest
assert importlib.util.find_spec("captioner") is None
sys.path.insert(0, "code")
import assignment
for kind in ("rnn", "transformer"):
    flags = f"--type {kind} --chkpt_path {kind}_model --hidden_size 24 --lr 0.01 --batch_size 20 --epochs 2"
    assignment.main(assignment.parse_args([*flags.split(), "--no-check_valid", "--task", "train"]))
sys.exit(pytest.main(["-q", "hw4_test.py"]))
"""


@pytest.fixture
def stencil(tmp_path):
    assert main(["stencil", str(tmp_path / "hw"), "--data", str(write_data(tmp_path / "data.p"))]) == 0
    return tmp_path / "hw"


def clean_python(folder, requirements):
    """A new environment with links to these installed packages and to those that they need, and no other."""
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
    seen, waiting = set(), [Requirement(line) for line in requirements]
    while waiting:
        needed = waiting.pop()
        if needed.name not in seen and (not needed.marker or needed.marker.evaluate({"extra": ""})):
            seen.add(needed.name)
            package = metadata.distribution(needed.name)
            waiting += map(Requirement, package.requires or ())
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(package.locate_file(top))
    return folder / "bin/python"


def fill_and_train(stencil, python):
    for name in FILES:
        shutil.copy(ROOT / "code" / name, stencil / "code")
    done = subprocess.run([python, "-I", "-c", TRAIN_AND_TEST], cwd=stencil, capture_output=True, text=True)
    assert "15 passed" in done.stdout, done.stdout + done.stderr


def test_filled_in_it_trains_and_passes_everything_without_captioner(stencil, tmp_path):
    fill_and_train(
        stencil, clean_python(tmp_path / "env", (stencil / "requirements.txt").read_text().split())
    )


@pytest.mark.slow
def test_filled_in_it_gets_full_marks_and_its_notebook_runs(stencil, tmp_path, command):
    import nbclient
    import nbformat

    python = clean_python(tmp_path / "env", (stencil / "requirements.txt").read_text().split())
    fill_and_train(stencil, python)
    assert "100 of 100" in command("grade", stencil, "--data", stencil / "data/data.p", "--python", python)[1]
    notebook = nbclient.execute(nbformat.read(stencil / "visualize.ipynb", 4), cwd=stencil)
    assert "image/png" in notebook.cells[-1].outputs[0].data


def test_left_blank_each_part_fails_with_its_task(stencil):
    grader = Grader(stencil / "code", {})
    with grader.course.importable():
        for part in SCORED[:-2]:
            assert re.match(r"\w+\.py, line \d+: Not written yet. Task \d", grader.verdict(part).message)
        assert all(grader.verdict(part).passed for part in ("loss", "accuracy", "testing"))


def test_it_holds_no_line_of_the_solution_and_no_path_of_the_teachers(stencil):
    handed_out = "\n".join(file.read_text() for file in stencil.rglob("*") if file.suffix not in ("", ".p"))
    for name in ("transformer.py", "decoder.py"):
        for node in ast.walk(ast.parse((ROOT / "code" / name).read_text())):
            if isinstance(node, ast.Return) and isinstance(node.value, ast.Call | ast.BinOp):
                assert ast.unparse(node) not in handed_out
    assert "tape.gradient" not in handed_out and "FeedForward" not in handed_out
    assert not re.search(r"(from|import) captioner", handed_out)
    data = pickle.loads((stencil / "data/data.p").read_bytes())
    assert data["test_captions"].shape == (40, 21) and "test_paths" not in data


def test_the_scheme_reaches_the_handout_the_tests_and_the_workflow(tmp_path, command):
    (scheme := tmp_path / "scheme.toml").write_text("[points]\ntraining = 20\n[perplexity]\nrnn = 25")
    command("stencil", tmp_path / "hw", "--data", write_data(tmp_path / "data.p"), "--scheme", scheme)
    handout = (tmp_path / "hw/README.md").read_text()
    assert "| Total | 108 |" in handout and "at most 25" in handout
    assert read_scheme(tmp_path / "hw/autograder/grading.toml") == read_scheme(scheme)
    workflow = (tmp_path / "hw/.github/workflows/classroom.yml").read_text()
    assert sum(map(int, re.findall(r"max-score: (\d+)", workflow))) == 108
    assert (
        re.findall(r"test_part\[(\w+)\]", workflow)
        == re.findall(r"steps\.(\w+)\.outputs", workflow)
        == SCORED
    )


def test_work_in_the_folder_is_replaced_only_when_asked(stencil, tmp_path, command):
    again = ["stencil", stencil, "--data", tmp_path / "data.p"]
    assert command(*again)[0] == 0
    (stencil / "code/model.py").write_text("mine")
    assert "--overwrite" in command(*again)[2] and (stencil / "code/model.py").read_text() == "mine"
    assert command(*again, "--overwrite")[0] == 0 and "Task 1" in (stencil / "code/model.py").read_text()


def test_helpers_go_with_the_code_that_used_them():
    source = "from layers import a, b\nLOW = 1\n\ndef helper():\n    return LOW + a\n\n"
    source += "def task(x, fast=True):\n    return helper()\n\ndef loss_function():\n    return b  # given\n"
    assert blanked(source, {"task": "Do it."}, "f.py").split("\n\n") == [
        "from layers import b",
        'def task(x):\n    """Do it."""\n    raise NotImplementedError("Do it.")',
        "def loss_function():\n    return b  # given\n",
    ]
    with pytest.raises(CaptionerError, match=r"f\.py has no renamed"):
        blanked(source, {"renamed": "Do it."}, "f.py")
