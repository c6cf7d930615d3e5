"""assignment.py against plain Keras and release 0.1.0, on the course's data.p.

"To reach" is the time of a whole process that ends at or below the best perplexity of plain Keras: for plain
Keras up to its best epoch, and for the others with the fewest --epochs that get there. "An epoch" is the
fastest one, without its test pass.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from captioner.runtime.hardware import has_bfloat16
from harness import ROOT, Timing, arguments, print_table, time_process

DEFAULT_EPOCHS = 3


class Trained(NamedTuple):
    perplexity: float
    accuracy: float
    epoch_seconds: float
    process: Timing


def assignment(checkout: Path, flags: tuple, epochs: int, precision: str) -> Trained:
    env = {"CAPTIONER_PRECISION": precision, "PYTHONPATH": str(checkout / "code")}
    process = time_process(
        sys.executable, checkout / "code/assignment.py", *flags, "--epochs", epochs, env=env
    )
    accuracy, perplexity = re.findall(r"acc: (\S+)\t perp: (\S+)", process.output)[-1]
    seconds = re.findall(r"^Epoch .*?(\d+\.\d) s", process.output, re.MULTILINE)
    return Trained(float(perplexity), float(accuracy), min(map(float, seconds)), process)


def cells(trained: Trained) -> tuple:
    figures = f"{trained.perplexity:.2f}", f"{trained.accuracy:.3f}"
    return *figures, trained.process, f"{trained.epoch_seconds:.1f} s"


def rows(data: Path, kind: str, release: Path | None) -> Iterator[tuple]:
    flags = ("--type", kind, "--data", data)
    process = time_process(sys.executable, ROOT / "benchmarks/plain_keras.py", *flags)
    epochs = json.loads(process.output.splitlines()[-1])
    best, last = min(epochs, key=lambda epoch: epoch["perplexity"]), epochs[-1]
    plain = Trained(last["perplexity"], last["accuracy"], min(epoch["seconds"] for epoch in epochs), process)
    to_reach = process.seconds - (last["ended"] - best["ended"])
    yield f"{kind}, plain Keras", len(epochs), *cells(plain), f"{best['perplexity']:.2f} in {to_reach:.0f} s"

    systems = [("0.1.0", release, "auto")] * bool(release) + [("ours", ROOT, "auto")]
    systems += [("ours in float32", ROOT, "float32")] * has_bfloat16()
    for name, checkout, precision in systems:
        default = assignment(checkout, flags, DEFAULT_EPOCHS, precision)
        reached = "not reached"
        for count in range(1, DEFAULT_EPOCHS + 1):
            run = default if count == DEFAULT_EPOCHS else assignment(checkout, flags, count, precision)
            if run.perplexity <= best["perplexity"]:
                seconds = run.process.seconds
                reached = (
                    f"{run.perplexity:.2f} in {seconds:.0f} s, --epochs {count}: {to_reach / seconds:.1f}x"
                )
                break
        yield f"{kind}, {name}", DEFAULT_EPOCHS, *cells(default), reached


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--types", nargs="+", default=["rnn", "transformer"])
    parser.add_argument("--release", type=Path, help="a checkout of release 0.1.0, to time as well")
    args = parser.parse_args()
    data = args.work / "data.p"
    if not data.exists():
        time_process(
            sys.executable, ROOT / "code/preprocessing.py", "--data_folder", args.data, "--output", data
        )
    header = ("Model", "Epochs", "Perplexity", "Accuracy", "Whole process", "An epoch", "To reach")
    print_table(header, (row for kind in args.types for row in rows(data, kind, args.release)))
