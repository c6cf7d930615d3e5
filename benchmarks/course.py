"""assignment.py against plain Keras, whole process, on the course's data.p."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from captioner.runtime.hardware import has_bfloat16
from harness import ROOT, arguments, print_table, time_process


def rows(data: Path, types: list[str]) -> Iterator[tuple]:
    for kind in types:
        common = ("--type", kind, "--data", data)
        plain = time_process(sys.executable, ROOT / "benchmarks/plain_keras.py", *common)
        figures = json.loads(plain.output.splitlines()[-1])
        yield (
            f"{kind}, plain Keras",
            4,
            f"{figures['perplexity']:.2f}",
            f"{figures['accuracy']:.3f}",
            plain,
            "1x",
        )
        for epochs, precision in [(2, "auto"), (3, "auto")] + [(2, "float32")] * has_bfloat16():
            command = (sys.executable, ROOT / "code/assignment.py", *common, "--epochs", epochs)
            ours = time_process(*command, env={"CAPTIONER_PRECISION": precision})
            accuracy, perplexity = re.findall(r"acc: (\S+)\t perp: (\S+)", ours.output)[-1]
            name = f"{kind}, ours" + ", float32" * (precision == "float32")
            yield name, epochs, perplexity, accuracy, ours, f"{plain.seconds / ours.seconds:.1f}x"


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--types", nargs="+", default=["rnn", "transformer"])
    args = parser.parse_args()
    data = args.work / "data.p"
    if not data.exists():
        time_process(
            sys.executable, ROOT / "code/preprocessing.py", "--data_folder", args.data, "--output", data
        )
    print_table(
        ("Model", "Epochs", "Perplexity", "Accuracy", "Whole process", "Speed"), rows(data, args.types)
    )
