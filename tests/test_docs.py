"""The manual's commands run as they are written, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from captioner.cli import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]


def commands(page):
    lines = re.findall(r"^ *captioner (\w.*)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines if "[" not in line]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse_and_links_resolve(page):
    for arguments in commands(page):
        assert build_parser().parse_args(arguments).command == arguments[0]
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readmes_commands_on_demo_scenes(command, scenes, tmp_path, monkeypatch):
    """All but the two that need the network or never end. Training is cut to two epochs of 12 photos."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(scenes / "Images/scene_000.jpg", "photo.jpg")
    Path("my-photos").mkdir()
    rows = (scenes / "captions.txt").read_text().splitlines()[:61]
    Path("my-photos/captions.csv").write_text("\n".join(rows))
    for name in {row.split(",")[0] for row in rows[1:]}:
        shutil.copy(scenes / "Images" / name, "my-photos")
    ran = set()
    for name, *arguments in commands(ROOT / "README.md"):
        if name not in ("download", "serve"):
            code, out, err = command(name, *arguments, *(["--epochs", 2] if name == "train" else []))
            assert (code, bool(out or err)) == (0, True), err
            ran.add(name)
    assert ran >= {"caption", "train", "evaluate", "report"}
    assert Path("report.html").stat().st_size > 10_000
