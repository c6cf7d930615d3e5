"""The commands as whole processes on a small and a large input, and `Captioner` beside its encoder."""

import argparse
import json
import random
import shutil
import sys
import tempfile
import threading
import zipfile
from collections.abc import Iterator
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

from captioner import Captioner
from captioner.data.download import ARCHIVES, CAPTIONS, PHOTOS
from captioner.data.folders import find_images
from captioner.encoders import encoder_for
from captioner.storage.store import Store
from harness import Timing, arguments, phone_photos, print_table, siglip_store, time_call, time_process

FOLDER = 48  # photos
COPIES = 200  # of that folder, to search
STUDY = 'type = "minds-eye"\nepochs = 1\n[evaluate]\ndecode = "greedy"\n'
API = "import sys, captioner; captioner.Captioner.load(sys.argv[1]).caption(sys.argv[2:])"

Rows = Iterator[tuple[str, Timing]]


def processes(args: argparse.Namespace, photos: list[Path], scratch: Path) -> Rows:
    store, small = siglip_store(args), scratch / "store"
    yield "`import tensorflow, keras`", python("-c", "import tensorflow, keras", runs=3)
    yield "`--help`", ours("--help", runs=3)
    yield "a mistyped path", ours("train", "nowhere", "-o", scratch / "run", runs=3, check=False)
    conflict = ("train", store, "-o", scratch / "run", "--vocab-size", 99)
    yield "flags that conflict", ours(*conflict, runs=3, check=False)
    yield from on_photos(photos, args.model, scratch)
    yield f"`prepare`, {FOLDER}", ours("prepare", args.data, "-o", small, "--limit", FOLDER)
    for own in small, store:
        yield from on_a_store(own, args.model, scratch)
    yield from downloads(args.data, photos, scratch)


def on_photos(photos: list[Path], model: str, scratch: Path) -> Rows:
    (folder := scratch / "photos").mkdir()
    copies = [shutil.copy(photo, folder) for photo in photos[:FOLDER]]
    yield "`caption`, 1", ours("caption", copies[0], "--model", model, runs=3)
    yield "`Captioner.caption`, 1", python("-c", API, model, copies[0], runs=3)
    yield f"`caption`, {FOLDER}", ours("caption", folder, "--model", model)
    search = ("search", "a dog in the snow", folder)
    yield f"`search`, {FOLDER} new", ours(*search)
    yield f"`search`, {FOLDER} indexed", ours(*search, runs=2)
    for number in range(1, COPIES):  # the index knows a photo by its content, so none is encoded again
        (folder / str(number)).mkdir()
        for photo in copies:
            shutil.copy(photo, folder / str(number))
    yield f"`search`, {FOLDER * COPIES:,} indexed", ours(*search, runs=2)


def on_a_store(store: Path, model: str, scratch: Path) -> Rows:
    """The study is one epoch of a Mind's Eye. A new seed keeps its graphs and results out of the cache."""
    size = f"a store of {len(Store.open(store).photos):,}"
    (study := scratch / "study.toml").write_text(f"seed = {random.randrange(2**31)}\n{STUDY}")
    yield f"`evaluate`, {size}", ours("evaluate", model, "--data", store)
    for name in "a new run", "a finished run":
        yield f"`sweep`, {size}, {name}", ours("sweep", study, "--data", store, "-o", scratch)
    run = json.loads((scratch / "study.json").read_text())["runs"][0]["folder"]
    yield f"`report`, {size}", ours("report", run, "--decode", "beam", "-o", scratch / "page.html")
    yield (
        f"`evaluate --retrieval`, {size}",
        ours("evaluate", run, "--retrieval", "--ranking", "T+I", "--decode", "greedy"),
    )


def downloads(data: Path, photos: list[Path], scratch: Path) -> Rows:
    """From a server on this machine, beside Python's own unzipping of the same archive."""
    texts, pictures = (scratch / name for name in ARCHIVES)
    with zipfile.ZipFile(texts, "w") as archive:
        archive.writestr(CAPTIONS, "")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=scratch)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        source = ("--url", f"http://127.0.0.1:{server.server_port}")
        for count in FOLDER, len(photos):
            with zipfile.ZipFile(pictures, "w") as archive:
                for photo in photos[:count]:
                    archive.write(photo, Path(PHOTOS, photo.relative_to(data)))
            fetched, unzipped = scratch / f"fetched-{count}", scratch / f"unzipped-{count}"
            yield (
                f"`download`, {count:,}",
                ours("download", "flickr8k", fetched, *source, env={"no_proxy": "*"}),
            )
            yield f"`python -m zipfile -e`, {count:,}", python("-m", "zipfile", "-e", pictures, unzipped)
        server.shutdown()


def python(*command: object, runs: int = 1, **options) -> Timing:
    """The best of several runs, the first of which fills the caches."""
    return min(time_process(sys.executable, *command, **options) for _ in range(runs))


ours = partial(python, "-m", "captioner")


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
    photos = find_images([args.data])[::-1]
    with tempfile.TemporaryDirectory() as name:
        print_table(("Command, photos", "Whole process"), processes(args, photos, Path(name)))
        header = ("Photos", "Captioned a second", "Encoded a second", "Share")
        print_table(header, rates(photos, args.model, Path(name)))
