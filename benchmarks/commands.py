"""The commands as whole processes with warm caches, and `Captioner`, each beside a baseline."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from captioner import Captioner
from captioner.data.images import find_images
from captioner.encoders import encoder_for
from harness import CAPTIONER, arguments, print_table, time_call, time_process


def best_of_three(*command: object):
    return min(time_process(*command, check=False) for _ in range(3))


def processes(photos: list[Path], model: str) -> Iterator[tuple]:
    baseline = time_process(sys.executable, "-c", "import tensorflow, keras")
    baseline = min(baseline, time_process(sys.executable, "-c", "import tensorflow, keras"))
    yield "`import tensorflow, keras`", baseline, "100%"
    with tempfile.TemporaryDirectory() as folder:
        for photo in photos[:16]:
            shutil.copy(photo, folder)
        for name, command in {
            "`captioner --help`": ["--help"],
            "a mistyped path": ["train", "nowhere", "-o", folder],
            "`captioner caption photo.jpg`": ["caption", photos[0], "--model", model],
            "`captioner search`, indexed folder": ["search", "a dog in the snow", folder],
        }.items():
            timing = best_of_three(*CAPTIONER, *command)
            yield name, timing, f"{timing.seconds / baseline.seconds:.0%}"


def rates(photos: list[Path], model: str) -> Iterator[tuple]:
    captioner = Captioner.load(model)
    encoder = encoder_for(captioner.runs[0].encoder)
    for chosen in photos[:1], photos[:100]:
        jobs = (lambda paths: list(encoder.encode_images(paths)), captioner.caption)
        for job in jobs:
            job(chosen[:2])
        repeats = 5 if len(chosen) == 1 else 1
        alone, whole = (len(chosen) / time_call(lambda j=job, c=chosen: j(c), repeats) for job in jobs)
        yield len(chosen), f"{whole:.1f}", f"{alone:.1f}", f"{whole / alone:.0%}"


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--model", default="shipped")
    args = parser.parse_args()
    photos = find_images([args.data])[::-1]
    print_table(("Command", "Whole process", "Of the import's time"), processes(photos, args.model))
    print_table(("Photos", "Captioned a second", "Encoded a second", "Share"), rates(photos, args.model))
