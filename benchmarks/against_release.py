"""This checkout beside an earlier release and the peers: whole processes, one after another.

Run it once with --warm, which converts the graphs and builds the stores that later runs keep in --work.
"""

import argparse
import csv
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest import mock

from captioner.data.dataset import Photo
from captioner.data.readers import read_dataset
from captioner.metrics import score
from harness import ROOT, Timing, arguments, phone_photos, print_table, time_call, time_process

sys.path.append(str(ROOT / "tests"))
from serving import post, served

PEERS = Path(__file__).with_name("peers.py")
WARM_PHOTOS = 17  # a peer's batch, and one to time
CLIENTS = 4
IN_EVERY_RELEASE = ["siglip", "resnet50", "inception_v3", "vgg16"]
API = """
import sys, time, captioner
model, paths = captioner.Captioner.load(sys.argv[1]), sys.argv[2:]
for chosen in [paths[:2], *paths[:9], paths]:
    started = time.perf_counter()
    model.caption(chosen)
    print(time.perf_counter() - started)
"""


class Version(NamedTuple):
    checkout: Path
    model: str
    work: Path

    @property
    def environment(self) -> dict[str, str]:
        return {"PYTHONPATH": str(self.checkout / "code"), "CAPTIONER_CACHE": str(self.work / "cache")}

    def python(self, *command: object) -> Timing:
        return time_process(sys.executable, *command, env=self.environment)

    def captioner(self, *command: object) -> Timing:
        return self.python("-m", "captioner", *command)


Rows = Iterator[list[str]]


class Table:
    """Each public method gives the rows of its name."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.versions = (
            Version(args.release.resolve(), args.release_model, args.work / "release"),
            Version(ROOT, args.model, args.work / "checkout"),
        )
        self.photos: list[Photo] = [photo for photo in read_dataset(args.data) if photo.split == args.split]
        self.dataset = cache(self._dataset)

    def prepare(self) -> Rows:
        def job(encoder: str, version: Version) -> Timing:
            with tempfile.TemporaryDirectory() as store:
                return version.captioner("prepare", data, "-o", store, "--encoder", encoder)

        data = self.dataset(self.args.photos)
        for encoder in self.args.encoders:
            peer = self._peer(sys.executable, encoder, self.args.keras_photos)
            yield self._row(f"`prepare`, {encoder}, {self.args.photos}", partial(job, encoder), peer)

    def preprocessing(self) -> Rows:
        def job(version: Version) -> Timing:
            shutil.rmtree(version.work / "cache" / "stores", ignore_errors=True)
            with tempfile.TemporaryDirectory() as folder:
                script, output = version.checkout / "code" / "preprocessing.py", Path(folder, "data.p")
                return version.python(script, "--data_folder", data, "--output", output)

        data = self.dataset(self.args.large_photos)
        yield self._row(f"`preprocessing.py`, {self.args.large_photos}", job)

    def caption(self) -> Rows:
        def job(version: Version) -> Timing:
            timing = version.captioner("caption", folder, "--model", version.model, "--json")
            said = {
                Path(line["image"]).name: line["caption"]
                for line in map(json.loads, timing.output.splitlines())
            }
            scores = score([said[p.path.name] for p in photos], [p.captions for p in photos], meteor=False)
            return timing._replace(note=f"CIDEr {scores.values['cider']:.1f}")

        folder, photos = self.dataset(self.args.photos) / "Images", self.photos[: self.args.photos]
        peer = self._peer(self.args.python, "smolvlm", self.args.smolvlm_photos) if self.args.python else None
        yield self._row(f"`caption`, {len(photos)}", job, peer)

    def evaluate(self) -> Rows:
        def job(version: Version) -> Timing:
            if not (store := version.work / f"store-{data.name}").exists():
                version.captioner("prepare", data, "-o", store)
            if self.args.warm:
                return version.captioner("evaluate", version.model, "--data", store, "--decode", "greedy")
            timing = version.captioner("evaluate", version.model, "--data", store, "--json")
            return timing._replace(
                note="CIDEr {cider:.1f}, perplexity {perplexity:.3f}".format(**json.loads(timing.output))
            )

        data = self.dataset(self.args.evaluate_photos, "test")
        yield self._row(f"`evaluate`, {self.args.evaluate_photos}", job)

    def one(self) -> Rows:
        def job(version: Version) -> Timing:
            return min(
                version.captioner("caption", self._files(1)[0], "--model", version.model) for _ in range(3)
            )

        yield self._row("`caption`, 1", job)

    def api(self) -> Rows:
        def job(version: Version) -> list[float]:
            _, *ones, many = map(float, version.python("-c", API, version.model, *files).output.split())
            return [median(ones), many]

        files = self._files(self.args.api_photos)
        yield from self._warm_rows(["`Captioner.caption`, 1", f"`Captioner.caption`, {len(files)}"], job)

    def web(self) -> Rows:
        def job(version: Version) -> list[float]:
            with (
                mock.patch.dict(os.environ, version.environment),
                served(version.model) as (_, port),
                ThreadPoolExecutor(CLIENTS) as clients,
            ):

                def send(upload: bytes) -> None:
                    status, answer = post(port, upload)
                    assert status == 200, answer

                one = median(time_call(partial(send, upload)) for upload in uploads[:9])
                return [one, time_call(lambda: list(clients.map(send, uploads)))]

        uploads = [path.read_bytes() for path in self._files(self.args.api_photos)]
        yield from self._warm_rows(["Web API, 1", f"Web API, {len(uploads)} from {CLIENTS} clients"], job)

    def _row(self, name: str, job: Callable[[Version], Timing], peer: float | None = None) -> list[str]:
        old, new = map(job, self.versions)
        ratios = f"{old.seconds / new.seconds:.2f}x", f"{old.cpu_seconds / new.cpu_seconds:.2f}x"
        against_peer = f"{peer:.1f} s: {peer / new.seconds:.1f}x" if peer else ""
        return [name, str(old), str(new), *ratios, against_peer]

    def _warm_rows(self, names: list[str], job: Callable[[Version], list[float]]) -> Rows:
        for name, old, new in zip(names, *map(job, self.versions), strict=True):
            yield [f"{name}, warm", f"{old:.3f} s", f"{new:.3f} s", f"{old / new:.2f}x", "", ""]

    def _peer(self, python: object, name: str, count: int) -> float | None:
        """A whole process on `count` photos, and its steady rate for the rest of --photos."""
        if not count:
            return None
        count = min(count, self.args.photos)
        timing = time_process(python, PEERS, name, self.dataset(count) / "Images")
        return timing.seconds + (self.args.photos - count) * float(timing.output)

    def _files(self, count: int) -> list[Path]:
        return sorted((self.dataset(count) / "Images").iterdir())

    def _dataset(self, count: int, split: str | None = None) -> Path:
        """The first `count` photos in Kaggle's layout, or all in one given `split`."""
        if count > len(self.photos):
            sys.exit(f"The {self.args.split} split has only {len(self.photos)} photos.")
        size = "phone" if self.args.phone else "plain"
        folder, photos = self.args.work / f"{self.args.split}-{count}-{size}-{split}", self.photos[:count]
        if not (table := folder / "captions.txt").exists():
            (images := folder / "Images").mkdir(parents=True, exist_ok=True)
            if self.args.phone:
                phone_photos([photo.path for photo in photos], images)
            else:
                for photo in photos:
                    shutil.copyfile(photo.path, images / photo.path.name)
            rows = [(photo.path.name, caption, split) for photo in photos for caption in photo.captions]
            with table.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(
                    row[: 3 if split else 2] for row in [("image", "caption", "split"), *rows]
                )
        return folder


def main() -> None:
    every_row = ["prepare", "preprocessing", "caption", "evaluate", "one", "api", "web"]
    parser = arguments(__doc__)
    parser.add_argument("--release", type=Path, required=True, help="a checkout of the earlier release")
    parser.add_argument("--rows", nargs="+", choices=every_row, default=every_row)
    parser.add_argument("--encoders", nargs="+", choices=IN_EVERY_RELEASE, default=IN_EVERY_RELEASE)
    parser.add_argument("--model", default="shipped")
    parser.add_argument("--release-model", default="shipped")
    parser.add_argument("--split", default="test", help="where the photos are taken from")
    parser.add_argument("--phone", action="store_true", help="enlarge them to 12 megapixels")
    parser.add_argument("--photos", type=int, default=400, help="to prepare and to caption")
    parser.add_argument("--large-photos", type=int, default=1000, help="for preprocessing.py")
    parser.add_argument("--evaluate-photos", type=int, default=1000)
    parser.add_argument("--api-photos", type=int, default=48)
    parser.add_argument(
        "--keras-photos", type=int, default=80, help="that Keras is timed on; 0 leaves it out"
    )
    parser.add_argument("--smolvlm-photos", type=int, default=24)
    parser.add_argument("--python", type=Path, help="one with PyTorch and transformers, to run SmolVLM")
    parser.add_argument("--warm", action="store_true", help="only fill the caches; the times mean nothing")
    args = parser.parse_args()
    if args.warm:
        args.photos = args.large_photos = args.api_photos = WARM_PHOTOS
        args.keras_photos, args.smolvlm_photos = 0, 9
    table = Table(args)
    header = ("Job, photos", "Release", "Checkout", "Speed", "In processor time", "Peer")
    print_table(header, (row for name in args.rows for row in getattr(table, name)()))


if __name__ == "__main__":
    main()
