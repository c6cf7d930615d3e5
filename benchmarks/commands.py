"""The commands as whole processes with warm caches, and `Captioner`, each beside a baseline."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from captioner import Captioner
from captioner.data.folders import find_images
from captioner.encoders import encoder_for
from harness import CAPTIONER, arguments, phone_photos, print_table, siglip_store, time_call, time_process

FOLDER = 48  # photos
STUDY = 'type = "rnn"\nepochs = 1\nself_critical_epochs = 0\n[evaluate]\ndecode = "greedy"\n'


def processes(photos: list[Path], model: str, store: Path, scratch: Path) -> Iterator[tuple]:
    """The best of several runs, the first of which fills the caches."""
    baseline = min(time_process(sys.executable, "-c", "import tensorflow, keras") for _ in range(3))
    yield "`import tensorflow, keras`", baseline, "100%"
    (folder := scratch / "photos").mkdir()
    for photo in photos[:FOLDER]:
        shutil.copy(photo, folder)
    (scratch / "study.toml").write_text(STUDY)
    for name, runs, *command in [
        ("`--help`", 3, "--help"),
        ("a mistyped path", 3, "train", "nowhere", "-o", scratch / "run"),
        ("flags that conflict", 3, "train", store, "-o", scratch / "run", "--vocab-size", 99),
        ("`caption`, one photo", 3, "caption", photos[0], "--model", model),
        (f"`caption`, {FOLDER} photos", 1, "caption", folder, "--model", model),
        (f"`search`, {FOLDER} indexed photos", 3, "search", "a dog in the snow", folder),
        ("`evaluate`, the test split", 1, "evaluate", model, "--data", store),
        ("`report`, one run, again", 2, "report", model, "--data", store, "-o", scratch / "report.html"),
        ("`sweep`, one finished run", 2, "sweep", scratch / "study.toml", "--data", store, "-o", scratch),
    ]:
        mistake = name in ("a mistyped path", "flags that conflict")
        timing = min(time_process(*CAPTIONER, *command, check=not mistake) for _ in range(runs))
        yield name, timing, f"{timing.seconds / baseline.seconds:.0%}"


def rates(photos: list[Path], model: str, scratch: Path) -> Iterator[tuple]:
    captioner = Captioner.load(model)
    encoder = encoder_for(captioner.runs[0].encoder)
    jobs = (lambda paths: list(encoder.encode_images(paths)), captioner.caption)
    phone = phone_photos(photos[:FOLDER], scratch)
    for name, chosen in ("1", photos[:1]), (FOLDER, photos[:FOLDER]), (f"{FOLDER} of 12 MP", phone):
        for job in jobs:
            job(chosen[:2])
        repeats = 5 if len(chosen) == 1 else 1
        alone, whole = (len(chosen) / time_call(lambda j=job, c=chosen: j(c), repeats) for job in jobs)
        yield name, f"{whole:.1f}", f"{alone:.1f}", f"{whole / alone:.0%}"


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--model", default="shipped")
    args = parser.parse_args()
    photos, store = find_images([args.data])[::-1], siglip_store(args)
    with tempfile.TemporaryDirectory() as name:
        header = ("Command", "Whole process", "Of the import's time")
        print_table(header, processes(photos, args.model, store, Path(name)))
        header = ("Photos", "Captioned a second", "Encoded a second", "Share")
        print_table(header, rates(photos, args.model, Path(name)))
