"""Locks and the cache folder, on machines that refuse them."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

import captioner
from captioner.errors import CaptionerError
from captioner.files import atomic_file, cache_dir, locked, writing

KILLED_WHILE_LOCKED = """
import errno, fcntl, os, pathlib, sys
from captioner.files import locked

def refuse(*_):
    raise OSError(errno.ENOLCK, "No locks available")

fcntl.flock = refuse
with locked(pathlib.Path(sys.argv[1])):
    os._exit(7)
"""


def refusal(code):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    return refuse


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_mount_without_flock_still_admits_one_writer(tmp_path, monkeypatch, code):
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refusal(code))
    for _ in range(2):
        with locked(tmp_path / ".lock"), pytest.raises(CaptionerError, match="Another process"):
            locked(tmp_path / ".lock").__enter__()
    assert {path.name for path in tmp_path.iterdir()} <= {".lock"}


def test_on_such_a_mount_a_killed_writer_blocks_nobody(tmp_path, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refusal(errno.ENOLCK))
    source = Path(captioner.__file__).parents[1]
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_LOCKED, tmp_path / ".lock"], cwd=source)
    assert killed.returncode == 7
    with locked(tmp_path / ".lock"):
        pass


def test_a_read_only_home_names_the_variable_that_moves_the_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("CAPTIONER_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    existing = cache_dir("results")
    monkeypatch.setattr(Path, "mkdir", refusal(errno.EROFS))
    with pytest.raises(CaptionerError, match="CAPTIONER_CACHE"):
        cache_dir("graphs")
    with pytest.raises(CaptionerError, match="CAPTIONER_CACHE"), atomic_file(existing / "one.json"):
        pass
    with pytest.raises(CaptionerError) as elsewhere, writing(tmp_path / "run"):
        (tmp_path / "run").mkdir()
    assert "CAPTIONER_CACHE" not in str(elsewhere.value)
