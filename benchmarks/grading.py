"""`captioner grade` on a class in which everyone hands in our solution, with both models trained."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from harness import CAPTIONER, ROOT, arguments, print_table, time_process

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--students", type=int, default=30)
    parser.add_argument("--epochs", type=int, default=2)
    args = parser.parse_args()
    data = args.work / "data.p"  # as course.py leaves it
    with tempfile.TemporaryDirectory() as scratch:
        work, students = Path(scratch, "work"), Path(scratch, "class")
        time_process(*CAPTIONER, "stencil", work, "--data", data)
        for name in ("transformer.py", "decoder.py", "model.py"):
            shutil.copy(ROOT / "code" / name, work / "code")
        for kind in ("rnn", "transformer"):
            flags = ("--type", kind, "--epochs", args.epochs, "--chkpt_path", work / f"{kind}_model")
            time_process(sys.executable, work / "code/assignment.py", *flags)
        shutil.rmtree(work / "data")
        archive = shutil.make_archive(str(work), "zip", work)
        students.mkdir()
        for number in range(args.students):
            shutil.copy(archive, students / f"{number}.zip")
        timing = time_process(*CAPTIONER, "grade", students, "--data", data, "--json")
    scores = [json.loads(line)["score"] for line in timing.output.splitlines()]
    print_table(("Submissions", "Lowest score", "Whole process"), [(len(scores), min(scores), timing)])
