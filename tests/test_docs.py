"""The manual against the product.

Every link leads somewhere, and every `captioner` line parses. As slow tests the lines also run, on twelve
demo scenes and with training cut to one epoch. Not run here are `download`, which needs the network, `serve`,
which never ends, lines with placeholders, and lines that start with `python` or `make`.
"""

import itertools
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import captioner
from captioner.cli import build_parser
from captioner.data.demo import write_demo

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]
SCENES = 12
NOT_RUN = ("download", "serve")
PLACEHOLDER = re.compile(r"[A-Z_]{3,}(\.\w+|\.\.\.)?")
DATASETS = ("data", "my-photos")
RUNS = ("my-run", "run-a", "run-b", "runs/gru", "runs/transformer")


def name_of(page):
    return str(page.relative_to(ROOT))


def commands(page):
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    lines = [shlex.split(line, comments=True) for line in re.findall(r"^ *captioner (\w.*)$", text, re.M)]
    return [line for line in lines if not any(word.startswith("[") for word in line)]  # but for synopses


def runnable(page):
    lines = (line for line in commands(page) if line[0] not in NOT_RUN)
    lines = (line[: line.index(">")] if ">" in line else line for line in lines)
    return [line for line in lines if not any(map(PLACEHOLDER.fullmatch, line))]


def provide(name, page, scenes):
    """Make the input that a page takes for granted under this name, if it is one."""
    path = Path(name)
    if path.as_posix() in DATASETS:
        write_demo(path, SCENES)
    elif path.as_posix() in RUNS:
        dataset = write_demo(Path("scenes"), SCENES)
        captioner.train(dataset, path, encoder="resnet50", hidden_size=16, epochs=1)
    elif path.suffix == ".jpg":
        shutil.copy(scenes / "Images/scene_000.jpg", path)
    elif path.name == "results.json":
        captions = [
            dict(image_id=f"scene_{number:03}.jpg", caption="A red ball.") for number in range(SCENES)
        ]
        path.write_text(json.dumps(captions))
    elif path.suffix == ".toml":
        example = re.search(r"```toml\n(.*?)```", page.read_text(encoding="utf-8"), re.S)
        study = (ROOT / path).read_text(encoding="utf-8") if (ROOT / path).exists() else example[1]
        path.parent.mkdir(exist_ok=True)
        path.write_text("epochs = 1\n" + re.sub(r"(?m)^epochs = .*$", "", study), encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_parse_and_links_resolve(page):
    for arguments in commands(page):
        assert build_parser().parse_args(arguments).command == arguments[0]
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page)], ids=name_of)
def test_commands_run_in_the_order_of_their_page(page, command, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert runnable(page)
    for line in runnable(page):
        for before, word in itertools.pairwise(line):
            if before not in ("-o", "--results") and not Path(word).exists():
                provide(word, page, scenes)
        code, output, errors = command(*line, *(["--epochs", 1] if line[0] == "train" else []))
        assert code == 0 and (output or errors), f"captioner {shlex.join(line)}: {errors}"
        if "-o" in line:
            assert Path(line[line.index("-o") + 1]).exists()
