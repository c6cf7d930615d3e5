"""Processor time to read a caption file, by format and size. No photo is looked for.

With `--beside DIR`, the `captioner` package in DIR (another release's `code` folder) reads the same files.
"""

import argparse
import csv
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import ROOT, print_table, time_process

READ = """
import sys, time, pathlib
from captioner.data.readers import read_references
started = time.process_time()
read_references(pathlib.Path(sys.argv[1]))
print(time.process_time() - started)
"""


def write_files(folder: Path, count: int) -> list[Path]:
    """Five captions a photo. Every third has a comma, and so is quoted in the CSV file."""
    rows = [
        (f"{i // 5}.jpg", f"A dog{'' if i % 3 else ', a cat'} and {i} birds by the lake.")
        for i in range(count)
    ]
    with (folder / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("image", "caption"), *rows])
    images = [{"id": i, "file_name": f"{i}.jpg"} for i in range(count // 5)]
    annotations = [{"id": i, "image_id": i // 5, "caption": text} for i, (_, text) in enumerate(rows)]
    texts = {
        "captions.token": "".join(f"{name}#0\t{text}\n" for name, text in rows),
        "captions.jsonl": "".join(json.dumps({"image": name, "caption": text}) + "\n" for name, text in rows),
        "coco.json": json.dumps({"images": images, "annotations": annotations}),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    return sorted(folder.iterdir())


def measure(counts: list[int], packages: list[Path]) -> Iterator[list[str]]:
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            for path in write_files(Path(folder), count):
                runs = [
                    time_process(sys.executable, "-c", READ, path, env={"PYTHONPATH": str(code)})
                    for code in packages
                ]
                yield [
                    path.name,
                    f"{count:,}",
                    *(f"{float(run.output):.2f} s" for run in runs),
                ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--beside", type=Path, nargs="*", default=[], metavar="DIR")
    args = parser.parse_args()
    packages = [ROOT / "code", *args.beside]
    print_table(("File", "Rows", *map(str, packages)), measure(args.rows, packages))
