"""What the benchmarks share: arguments, timing of calls and processes, and the table."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
CAPTIONER = (sys.executable, "-m", "captioner")
PHONE_SIZE = (4000, 3000)


class Timing(NamedTuple):
    seconds: float
    gigabytes: float  # peak resident memory
    output: str
    cpu_seconds: float  # over all cores
    note: str = ""

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB" + (f", {self.note}" if self.note else "")


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=ROOT / "data", help="the Flickr8k folder")
    parser.add_argument("--coco", type=Path, help="a folder with COCO's all_captions_val2017.json")
    parser.add_argument("--work", type=Path, default=ROOT / "runs", help="where stores and runs are kept")
    return parser


def siglip_store(args: argparse.Namespace) -> Path:
    store = args.work / "stores" / "siglip"
    time_process(*CAPTIONER, "prepare", args.data, "-o", store)
    return store


def phone_photos(paths: list[Path], folder: Path) -> list[Path]:
    """Enlarged copies, with grain so that they are as costly to decode as a camera's."""
    grain = Image.effect_noise(PHONE_SIZE, 40).convert("RGB")
    for path in paths:
        large = Image.open(path).convert("RGB").resize(PHONE_SIZE, Image.Resampling.BILINEAR)
        Image.blend(large, grain, 0.08).save(folder / path.name, "JPEG", quality=90)
    return [folder / path.name for path in paths]


def time_process(*command: object, env: dict[str, str] | None = None, check: bool = True) -> Timing:
    """Wall time and peak memory of a whole process."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            [str(part) for part in command], stdout=output, stderr=errors, env=os.environ | (env or {})
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if check and process.returncode:
            raise RuntimeError(f"{command} failed:\n{errors.read()}")
        unit = 1e9 if sys.platform == "darwin" else 1e9 / 1024
        return Timing(seconds, usage.ru_maxrss / unit, output.read(), usage.ru_utime + usage.ru_stime)


def time_call(function: Callable[[], object], repeats: int = 1) -> float:
    """The fastest of `repeats` calls, in seconds."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table, each row printed as soon as it is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
