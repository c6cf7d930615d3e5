"""Grading one submission in a process of its own, within limits on time and memory.

The limits guard against accidents. They are no sandbox: the code runs with the rights of whoever grades it.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from .parts import PARTS, GradingError, Verdict
from .results import Result
from .scheme import Scheme
from .submissions import Unreadable, opened

PACKAGE = Path(__file__).parent
POLL_SECONDS = 0.1
START_SECONDS = 120  # for importing TensorFlow
MOST_STOPS = 3  # after so many, a submission's other parts are not tried
LONGEST_WAIT = 6  # times the limit, by the clock on the wall


@dataclass
class SubmissionRunner:
    scheme: Scheme
    data: Path | None = None
    python: str = sys.executable
    cancelled: threading.Event = field(default_factory=threading.Event)

    def grade(self, name: str, path: Path) -> Result:
        with tempfile.TemporaryDirectory(prefix="grading-", ignore_cleanup_errors=True) as folder:
            scratch = Path(folder)
            try:
                submission = opened(path, scratch / "unpacked")
            except (Unreadable, PermissionError) as error:
                return Result(name, dict.fromkeys(PARTS, Verdict("failed", str(error))), [], self.scheme)
            # A copy, so that the worker's Python finds the autograder and nothing else of ours.
            shutil.copytree(PACKAGE, scratch / "path" / "autograder")
            job = {
                "code": str(submission.code),
                "checkpoints": {kind: each and str(each) for kind, each in submission.checkpoints.items()},
                "data": self.data and str(self.data.absolute()),
                "perplexity": self.scheme.perplexity,
                "log": str(scratch / "log.jsonl"),
            }
            verdicts: dict[str, Verdict] = {}
            for _ in range(MOST_STOPS):
                known = {step: asdict(verdict) for step, verdict in verdicts.items()}
                (scratch / "job.json").write_text(json.dumps(job | {"known": known}), encoding="utf-8")
                verdicts |= self._work(scratch)
                if verdicts.keys() >= PARTS.keys():
                    break
        untried = Verdict("stopped", f"Not tried, as the code had to be stopped {MOST_STOPS} times before.")
        verdicts = {part: verdicts.get(part, untried) for part in PARTS}
        return Result(name, verdicts, submission.notes, self.scheme)

    def _work(self, scratch: Path) -> dict[str, Verdict]:
        """The verdicts of one worker, with one for the step that it did not survive."""
        log = scratch / "log.jsonl"
        log.write_bytes(b"")
        process = psutil.Popen(
            [self.python, "-m", "autograder.worker", str(scratch / "job.json")],
            cwd=scratch / "path",
            env=_environment(scratch),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            reason = self._supervise(process, log)
        finally:
            _kill(process)
        steps = _read_log(log)
        if not steps:
            raise GradingError(f"{self.python} could not start TensorFlow. {reason}")
        return {step: verdict or Verdict("stopped", _blame(step, reason)) for step, verdict in steps.items()}

    def _supervise(self, process: psutil.Popen, log: Path) -> str:
        """Wait until the worker ends or passes a limit, and say which."""
        seconds, megabytes = self.scheme.limits["seconds"], self.scheme.limits["megabytes"]
        logged, used, cpu_before = 0, 0.0, 0.0
        step_start = time.monotonic()
        while process.poll() is None:
            if self.cancelled.wait(POLL_SECONDS):
                raise GradingError("Grading was interrupted.")
            if (size := log.stat().st_size) != logged:  # a new step
                logged, used, step_start = size, 0.0, time.monotonic()
            with suppress(psutil.Error):
                # Waiting for a core is not charged, so that a busy machine gives the same grades.
                cpu = sum(process.cpu_times()[:2])
                used += cpu - cpu_before if process.status() == psutil.STATUS_RUNNING else POLL_SECONDS
                cpu_before = cpu
                memory = sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
                if memory > megabytes * 2**20:
                    return f"It took more than {megabytes:g} MB of memory."
            limit = seconds if logged else START_SECONDS
            if used > limit or time.monotonic() - step_start > LONGEST_WAIT * limit:
                return f"It did not finish within {limit:g} seconds."
        return f"It ended the process, with status {process.returncode}."


def _environment(scratch: Path) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    one_thread = (
        "TF_NUM_INTRAOP_THREADS",
        "TF_NUM_INTEROP_THREADS",
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
    )
    return (
        inherited
        | dict.fromkeys(one_thread, "1")  # submissions run side by side, one a core
        | {"CUDA_VISIBLE_DEVICES": "-1", "KERAS_BACKEND": "tensorflow", "MPLBACKEND": "agg"}
        | {"TMPDIR": str(scratch)}
    )


def _kill(process: psutil.Popen) -> None:
    """End the worker, and whatever it started."""
    with suppress(psutil.Error):
        for each in [*process.children(recursive=True), process]:
            each.kill()
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)  # those whose parent has ended
    process.wait()


def _read_log(log: Path) -> dict[str, Verdict | None]:
    steps: dict[str, Verdict | None] = {}
    for line in log.read_text(encoding="utf-8", errors="replace").splitlines():
        with suppress(ValueError, TypeError):  # the last line may be cut off
            step, verdict = json.loads(line)
            steps[step] = verdict and Verdict(**verdict)
    return steps


def _blame(step: str, reason: str) -> str:
    return reason if step in PARTS else f"Importing {step}.py failed. {reason}"
