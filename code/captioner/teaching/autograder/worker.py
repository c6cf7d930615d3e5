"""The process in which one submission runs: `python -m autograder.worker JOB.json`.

It logs a line of JSON as each step starts, and another as it ends. So if a step never ends, the runner knows
which, and starts a new worker that is told the verdicts so far.
"""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from .checks.checkpoints import Checkpoint
from .grader import Grader
from .parts import COURSE_MODULES, PARTS, Verdict

LARGEST_FILE = 200 << 20


def main(job_file: Path) -> None:
    job = json.loads(job_file.read_text(encoding="utf-8"))
    known = {step: Verdict(**verdict) for step, verdict in job["known"].items()}
    data = job["data"] and Path(job["data"])
    checkpoints = {
        f"{kind}_perplexity": Checkpoint(kind, folder and Path(folder), data, job["perplexity"][kind])
        for kind, folder in job["checkpoints"].items()
    }
    grader = Grader(Path(job["code"]), checkpoints)
    grader.verdicts = {part: known[part] for part in PARTS if part in known}
    failed = [name for name in COURSE_MODULES if name in known and not known[name].passed]
    grader.course.imports = {name: known[name] for name in failed}

    os.chdir(job["code"])
    sys.argv = ["assignment.py"]
    sys.dont_write_bytecode = True  # leave the submission as it was handed in
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (LARGEST_FILE, LARGEST_FILE))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    with Path(job["log"]).open("w", encoding="utf-8") as log, grader.course.importable():
        for step in (*COURSE_MODULES, *PARTS):
            print(json.dumps([step, None]), file=log, flush=True)
            verdict = grader.verdict(step) if step in PARTS else grader.course.load(step)
            print(json.dumps([step, asdict(verdict)]), file=log, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    os._exit(0)  # without waiting for any thread that the submission left running
