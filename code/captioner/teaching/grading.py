"""Grading a class: which submissions there are, in which environment they run, and running them."""

import json
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from captioner.console import notice, progress
from captioner.errors import CaptionerError
from captioner.runtime.hardware import core_count
from captioner.teaching.autograder.parts import GradingError
from captioner.teaching.autograder.results import Result
from captioner.teaching.autograder.runner import SubmissionRunner
from captioner.teaching.autograder.scheme import Scheme
from captioner.teaching.autograder.submissions import (
    NOT_HANDED_IN,
    Unreadable,
    is_zip,
    members_of_class,
    unpack,
)
from captioner.teaching.handouts import copy_data

# Run by the class's Python. It imports no TensorFlow, so it answers at once.
ASK_VERSIONS = """
import importlib.metadata, json, sys
found = {each.name.lower().replace("_", "-"): each.version for each in importlib.metadata.distributions()}
print(json.dumps(found | {"python": "%d.%d" % sys.version_info[:2]}))
"""


class Environment(NamedTuple):
    """The Python that runs the submissions, and the versions that it has."""

    executable: str
    python: str
    tensorflow: str
    keras: str
    numpy: str

    def __str__(self) -> str:
        return f"Python {self.python}, TensorFlow {self.tensorflow}, Keras {self.keras}, NumPy {self.numpy}"


def environment_of(python: str) -> Environment:
    remedy = "Give the Python of an environment with TensorFlow, such as class-env/bin/python."
    executable = shutil.which(python)
    if executable is None:
        raise CaptionerError(f"--python: {python} is no program. {remedy}")
    executable = str(Path(executable).absolute())  # not resolved: a link is what makes a virtual environment
    try:
        answer = subprocess.run([executable, "-c", ASK_VERSIONS], input=b"", capture_output=True, timeout=60)
        versions = json.loads(answer.stdout)
    except (ValueError, subprocess.TimeoutExpired):
        raise CaptionerError(f"--python: {python} is no Python 3.10 or later. {remedy}") from None
    if tuple(map(int, versions["python"].split("."))) < (3, 10):
        raise CaptionerError(
            f"--python: {python} is Python {versions['python']}. Grading needs 3.10 or later."
        )
    builds = [name for name in ("tensorflow", "tensorflow-cpu", "tensorflow-macos") if name in versions]
    if not builds or not {"keras", "numpy"} <= versions.keys():
        raise CaptionerError(f"--python: {python} lacks TensorFlow, Keras or NumPy. {remedy}")
    return Environment(executable, *(versions[name] for name in ("python", builds[0], "keras", "numpy")))


@contextmanager
def found_submissions(paths: Sequence[Path]) -> Iterator[dict[str, Path]]:
    """Each submission by its name. A path is one submission, or a folder or an archive of several."""
    with tempfile.TemporaryDirectory(prefix="class-") as scratch:
        found: list[Path] = []
        for number, path in enumerate(paths):
            if not (path.is_dir() or is_zip(path)):
                problem = "is neither a folder nor a zip file" if path.exists() else "does not exist"
                raise CaptionerError(f"{path} {problem}. Give a submission, or a folder of them.")
            members = _members(path, Path(scratch, str(number)))
            if not members and len(paths) == 1:
                notice(f"Reading {path} as one submission. If it is a class, name each of its submissions.")
            found += members or [path]
        found = list(dict.fromkeys(found))
        names = [path.stem if is_zip(path) else Path(path.absolute()).resolve().name for path in found]
        counts = Counter(names)
        yield {
            name if counts[name] == 1 else str(path): path for name, path in zip(names, found, strict=True)
        }


def _members(path: Path, scratch: Path) -> list[Path]:
    try:
        folder = unpack(path, scratch) if is_zip(path) else path
    except Unreadable:
        return []  # it is graded as one submission, which says what is wrong with it
    while is_zip(path) and len(inner := _entries(folder)) == 1 and inner[0].is_dir():
        folder = inner[0]  # an archive of a folder
    members = members_of_class(folder)
    if members:
        notice(f"Reading {path} as a class of {len(members)}.")
        if others := [entry.name for entry in _entries(folder) if entry not in members]:
            notice(f"Left out, as they are neither folders nor zip files: {', '.join(others)}")
    else:
        shutil.rmtree(scratch, ignore_errors=True)
    return members


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not NOT_HANDED_IN.fullmatch(entry.name))


def grade_all(submissions: dict[str, Path], scheme: Scheme, data: Path | None, python: str) -> list[Result]:
    """One submission a core at a time. The results are in the order of `submissions`."""
    with tempfile.TemporaryDirectory(prefix="data-") as scratch, ThreadPoolExecutor(core_count()) as pool:
        if data:
            copy_data(data, Path(scratch, "data.p"))  # students' code is never given the teacher's own file
        runner = SubmissionRunner(scheme, data and Path(scratch, "data.p"), python)
        jobs = [pool.submit(runner.grade, name, path) for name, path in submissions.items()]
        try:
            return [job.result() for job in progress(jobs, "Grading")]
        except GradingError as error:
            raise CaptionerError(str(error)) from None
        finally:
            runner.cancelled.set()
            pool.shutdown(cancel_futures=True)
