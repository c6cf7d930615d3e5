"""`prepare` and the store, with a stand-in network whose features are the image's first pixels."""

import hashlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from captioner.cli import main
from captioner.data.dataset import Photo
from captioner.data.fingerprints import fingerprint
from captioner.data.images import load_image
from captioner.encoders.runner import Runner
from captioner.errors import CaptionerError
from captioner.files import locked
from captioner.pipeline import photo_search
from captioner.pipeline import prepare as preparing
from captioner.pipeline.prepare import open_store, prepare
from captioner.storage import shard, table
from captioner.storage.store import Store, is_store
from profiles import swapped_profile


def stand_in(inputs):
    values = inputs["x"].reshape(1, -1)
    return {"pooled": values[:, :768], "grid": values[:, : 49 * 768].reshape(1, 49, 768)}


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """A "load" for each time that the network is loaded, and an "image" for each that it sees."""
    log = []
    monkeypatch.setattr(
        Runner, "_load", lambda *_: log.append("load") or (lambda x: log.append("image") or stand_in(x))
    )
    return log


def paint(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)).save(path)


def listed(folder):
    paths = sorted(folder.glob("*.png"))
    return [Photo(p, "train" if i % 3 else "test", (f"фото {i}",), p.name) for i, p in enumerate(paths)]


@pytest.fixture
def photos(tmp_path):
    for seed in range(7):
        paint(tmp_path / "photos" / f"{seed}.png", seed)
    return listed(tmp_path / "photos")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "store"


def assert_holds(store, photos):
    assert store.photos == photos
    order = np.arange(len(photos))[::-1]
    pixels = np.array([load_image(photos[i].path, 224).ravel() for i in order])
    pooled, grid = store.read(order, grid=True)
    assert pooled.dtype == grid.dtype == np.float16
    assert np.array_equal(pooled, pixels[:, :768])
    assert np.array_equal(grid.reshape(len(order), -1), pixels[:, : 49 * 768])


def test_a_store_holds_its_photos_wherever_it_is_moved(photos, output, tmp_path):
    prepare(photos, output)
    moved = Store.open(output.rename(tmp_path / "moved"))
    assert_holds(moved, photos)
    assert moved.encoder == "siglip:google/siglip-base-patch16-224"


def test_a_store_keeps_its_encoder_unless_another_is_named(photos, output):
    prepare(photos[:3], output, "siglip2")
    assert prepare(photos, output).encoder.startswith("siglip2:")


def test_the_fingerprint_follows_content_and_not_location(photos, output, tmp_path):
    first = prepare(photos, output).fingerprint
    copied = listed(shutil.copytree(tmp_path / "photos", tmp_path / "copy"))
    assert prepare(copied, tmp_path / "other", grid=False).fingerprint == first
    changes = [{"captions": ("new",)}, {"split": "val"}, {"path": photos[1].path}]
    others = {prepare([replace(photos[0], **c), *photos[1:]], output).fingerprint for c in changes}
    assert len(others | {first}) == 4


def test_only_new_and_changed_images_are_encoded(photos, output, calls):
    earlier = prepare(photos[:5], output)
    before = earlier.read(np.arange(5)).pooled
    calls.clear()
    photos[1].path.touch()
    prepare(photos[:5], output)
    assert calls == []
    status = photos[0].path.stat()
    paint(photos[0].path, 99)
    os.utime(photos[0].path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_holds(prepare(photos, output), photos)
    assert calls.count("image") == 3
    assert np.array_equal(earlier.read(np.arange(5)).pooled, before)


@pytest.mark.parametrize(("known_as_windows", "later"), [(False, 10**9), (True, 0)])
def test_an_edit_is_noticed_where_ctime_is_the_creation_time(
    photos, output, monkeypatch, known_as_windows, later
):
    def windows_stat(path, stat=Path.stat, **options):
        status = stat(path, **options)
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | {"st_ctime_ns": 1})

    monkeypatch.setattr(Path, "stat", windows_stat)
    monkeypatch.setattr(preparing, "HAS_CHANGE_TIME", not known_as_windows)
    prepare(photos, output)
    before = photos[0].path.stat()
    paint(photos[0].path, 99)
    os.utime(photos[0].path, ns=(0, before.st_mtime_ns + later))
    assert photos[0].path.stat().st_size == before.st_size
    assert_holds(prepare(photos, output), photos)


def rows_on_disk(output, name="pooled", row_bytes=2 * 768):
    return sum(path.stat().st_size for path in output.glob(f"*/{name}*.f16")) / row_bytes


def test_unused_rows_are_reclaimed_under_an_open_reader(photos, output, calls):
    reader = prepare(photos, output)
    calls.clear()
    for count in (5, 2):
        assert_holds(prepare(photos[:count], output), photos[:count])
        assert rows_on_disk(output) == rows_on_disk(output, "grid", 2 * 49 * 768) == count
    assert calls == []
    assert_holds(reader, photos)


def test_a_trial_with_fewer_photos_views_or_tables_drops_nothing(photos, output, calls):
    prepare(photos, output, augment=1)
    assert prepare(photos[:2], output, limit=2).limit == 2
    prepare(photos[:-1], output, grid=False)
    calls.clear()
    assert_holds(prepare(photos[:-1], output, augment=1), photos[:-1])
    assert calls == []


def test_a_reader_that_a_reclaim_overtakes_starts_again(photos, output, monkeypatch):
    prepare(photos, output)

    def overtaken(part, name):
        monkeypatch.setattr(shard.Shard, "table", original)
        opened = original(part, name)
        prepare(photos[:3], output)
        return opened

    original = shard.Shard.table
    monkeypatch.setattr(shard.Shard, "table", overtaken)
    assert_holds(Store.open(output), photos[:3])


def test_a_crash_at_any_step_of_a_reclaim_leaves_a_whole_store(photos, output, calls, tmp_path):
    prepare(photos, output)
    snapshots = []

    def with_snapshot(step):
        def run(*arguments, **options):
            snapshots.append(shutil.copytree(output, tmp_path / f"crash {len(snapshots)}"))
            return step(*arguments, **options)

        return run

    with pytest.MonkeyPatch.context() as patch:
        for owner, step in [(table, "_write_at"), (Path, "replace"), (Path, "unlink")]:
            patch.setattr(owner, step, with_snapshot(getattr(owner, step)))
        prepare(photos[2:], output)
    calls.clear()
    assert len(snapshots) > 12
    for crashed in snapshots:
        store = Store.open(crashed)
        assert_holds(store, photos[-len(store.photos) :])
        assert_holds(prepare(photos[2:], crashed), photos[2:])
        assert rows_on_disk(crashed) == 5
    assert calls == []


def test_a_disk_too_full_to_reclaim_costs_nothing(photos, output, monkeypatch, capsys):
    def full(*_):
        raise CaptionerError("No space left on device.")

    prepare(photos, output)
    monkeypatch.setattr(table.FeatureTable, "copy_rows", full)
    assert_holds(prepare(photos[:3], output), photos[:3])
    assert "keeps its unused rows" in capsys.readouterr().err


@pytest.fixture
def format_1(photos, output, tmp_path, monkeypatch):
    """A store as release 0.1.0 wrote it, blind to the colour profile of photo 2."""
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path / "cache"))
    folder = output / "features-1-of-1"
    folder.mkdir(parents=True)
    pixels = np.array([load_image(photo.path, 224).ravel() for photo in photos], "<f2")
    Image.open(photos[2].path).copy().save(photos[2].path, icc_profile=swapped_profile())
    versions = [
        [
            hashlib.sha256(p.path.read_bytes()).hexdigest()[:32],
            p.path.stat().st_size,
            p.path.stat().st_ctime_ns,
        ]
        for p in photos
    ]
    for name, width in [("pooled", 768), ("grid", 49 * 768)]:
        (folder / f"{name}.f16").write_bytes(pixels[:, :width].tobytes())
        (folder / f"{name}.keys").write_bytes("".join(f"{version[0]}:0\n" for version in versions).encode())
    entries = [[i, str(p.path), p.split, p.captions, p.id, versions[i]] for i, p in enumerate(photos)]
    manifest = dict(dataset="", tables=["pooled", "grid"], views=1, entries=entries)
    shapes = dict(pooled=[768], grid=[49, 768])
    header = dict(format=1, encoder="siglip:google/siglip-base-patch16-224", shapes=shapes)
    (folder / "photos.json").write_text(json.dumps(manifest))
    (folder / "encoder.json").write_text(json.dumps(header))
    return output


def test_preparing_format_1_again_encodes_only_what_was_misread(format_1, photos, calls):
    before = Store.open(format_1)
    after = prepare(photos, format_1)
    assert_holds(after, photos)
    assert (calls.count("image"), rows_on_disk(format_1)) == (1, 7)
    assert (after.has_fingerprints, after.fingerprint) == (True, before.fingerprint)
    assert after.photo_fingerprints(range(7)) == before.photo_fingerprints(range(7))


def test_format_1_is_mended_in_the_cache_when_it_is_only_read(format_1, photos, calls):
    files = {path: path.read_bytes() for path in format_1.glob("*/*")}
    for _ in range(2):
        assert_holds(open_store(format_1), photos)
    assert calls.count("image") == 1
    assert {path: path.read_bytes() for path in format_1.glob("*/*")} == files
    shutil.rmtree(photos[0].path.parent)
    assert open_store(format_1).photo_fingerprints([0, 2]) == ["", ""]


def test_more_views_and_a_grid_can_be_added_later(photos, output, calls, tmp_path):
    with pytest.raises(CaptionerError, match="--no-grid"):
        prepare(photos, output, grid=False).read(np.arange(2), grid=True)
    assert_holds(prepare(photos, output, augment=1), photos)
    calls.clear()
    store = prepare(photos, output, augment=2)
    assert (store.views, calls.count("image")) == (3, 4)
    at_once = prepare(photos, tmp_path / "at once", augment=2)
    for index, distinct in [(0, 1), (1, 3)]:  # a test photo, and a training photo
        views = store.read(np.full(3, index), views=np.arange(3)).pooled
        assert len(np.unique(views, axis=0)) == distinct
        assert np.array_equal(views, at_once.read(np.full(3, index), views=np.arange(3)).pooled)


def test_unreadable_images_are_reported_every_time_and_skipped(photos, output, calls, capsys):
    photos[1].path.write_bytes(b"not an image")
    shutil.copy(photos[1].path, photos[2].path)
    photos[3].path.unlink()
    for _ in range(2):
        calls.clear()
        assert_holds(prepare(photos, output, augment=1), [photos[0], *photos[4:]])
        errors = capsys.readouterr().err
        assert [errors.count(f"{i}.png") for i in range(5)] == [0, 1, 1, 1, 0]
    assert calls == []
    with pytest.raises(CaptionerError, match="None of the images"):
        prepare(photos[1:4], output)
    assert len(Store.open(output).photos) == 4


def test_shards_from_separate_folders_open_as_one_store(photos, output, tmp_path):
    for number in (3, 1):
        assert prepare(photos, output, shard=(number, 3)).photos == photos[number - 1 :: 3]
    with pytest.raises(CaptionerError, match="lacks shard 2/3"):
        Store.open(output)
    with pytest.raises(CaptionerError, match="--shard I/3"):
        prepare(photos, output)
    for data in (photos[:-1], photos):
        prepare(data, tmp_path / "far away", shard=(2, 3))
        shutil.copytree(tmp_path / "far away", output, dirs_exist_ok=True)
        if data != photos:
            with pytest.raises(CaptionerError, match="different data"):
                Store.open(output)
    assert_holds(Store.open(output), photos)
    assert Store.open(output).fingerprint == prepare(photos, tmp_path / "whole").fingerprint


def test_what_lies_at_the_output_is_never_destroyed(photos, output):
    for taken in (photos[0].path, photos[0].path.parent):
        with pytest.raises(CaptionerError, match="not a store"):
            prepare(photos, taken)
        assert not is_store(taken)
    prepare(photos, output)
    with pytest.raises(CaptionerError, match="holds features from siglip"):
        prepare(photos, output, "resnet50")
    with locked(output / "features-1-of-1" / ".lock"), pytest.raises(CaptionerError, match="Another process"):
        prepare(photos[:1], output)
    assert_holds(Store.open(output), photos)


@pytest.mark.parametrize("name", ["grid.f16", "pooled.keys", "photos.json", "encoder.json"])
def test_a_cut_off_file_is_noticed_and_mended(photos, output, name):
    prepare(photos, output)
    path = output / "features-1-of-1" / name
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(CaptionerError, match="captioner prepare"):
        Store.open(output)
    if name == "encoder.json":
        path.unlink()
    assert_holds(prepare(photos, output), photos)


def test_a_later_format_is_refused(photos, output):
    prepare(photos, output)
    (output / "features-1-of-1" / "encoder.json").write_text('{"format": 99}')
    (output / "features-1-of-1" / "photos.json").write_text("{}")
    with pytest.raises(CaptionerError, match="format 99"):
        Store.open(output)


def test_a_full_disk_leaves_the_earlier_store(photos, output):
    resource = pytest.importorskip("resource")
    prepare(photos[:3], output)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))
    try:
        with pytest.raises(CaptionerError, match=r"Cannot write .*grid"):
            prepare(photos, output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_holds(Store.open(output), photos[:3])
    assert_holds(prepare(photos, output), photos)


def grow_until_killed(folder, output):
    """Forks a writer for each line of input, since twenty interpreters would be slow to start."""
    Runner._load = lambda *_: stand_in
    preparing.IMAGES_BETWEEN_SAVES = 2
    for delay in sys.stdin:
        if not (child := os.fork()):
            try:
                for augment in range(Store.open(output).views, 1000):
                    prepare(listed(folder), output, augment=augment)
            finally:
                os._exit(1)
        time.sleep(float(delay))
        os.kill(child, signal.SIGKILL)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_killed_at_twenty_random_moments(photos, output, tmp_path):
    prepare(photos, output)
    moments = random.Random(0)
    command = [sys.executable, __file__, tmp_path / "photos", output]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as killer:
        for _ in range(20):
            print(moments.uniform(0.005, 0.05), file=killer.stdin, flush=True)
            assert int(killer.stdout.readline()) == -signal.SIGKILL
            assert_holds(Store.open(output), photos)
    views = Store.open(output).views + 1
    everything = np.repeat(np.arange(7), views), True, np.tile(np.arange(views), 7)
    resumed, unbroken = (prepare(photos, o, augment=views - 1) for o in (output, tmp_path / "unbroken"))
    assert all(map(np.array_equal, resumed.read(*everything), unbroken.read(*everything)))


def test_an_interrupted_first_run_is_not_whole_and_resumes(photos, output, calls, monkeypatch):
    def interrupted(items, description, total=None):
        for done, item in enumerate(items):
            if description == "Encoding" and done == 5:
                raise KeyboardInterrupt
            yield item

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(preparing, "IMAGES_BETWEEN_SAVES", 2)
        patch.setattr(preparing, "progress", interrupted)
        prepare(photos, output)
    with pytest.raises(CaptionerError, match="unfinished"):
        Store.open(output)
    time.sleep(0.05)  # for the images that were read ahead
    calls.clear()
    with (output / "features-1-of-1/checked.jsonl").open("a") as journal:
        journal.write('\n["cut off')
    paint(photos[6].path, seed=99)
    monkeypatch.setattr(preparing, "fingerprint", lambda path: calls.append(path) or fingerprint(path))
    assert_holds(prepare(photos, output), photos)
    assert calls.count("image") == 3
    assert [call for call in calls if isinstance(call, Path)] == [photos[6].path]


def test_the_prepare_command(photos, output, capsys):
    for photo in photos:
        photo.path.with_suffix(".txt").write_text("a dog")
    command = ["prepare", str(photos[0].path.parent), "-o", str(output)]
    assert main([*command, "--no-grid", "--augment", "2"]) == 0
    assert "holds 7 photos" in capsys.readouterr().out
    assert (Store.open(output).views, Store.open(output).has_grid) == (3, False)
    with pytest.raises(SystemExit):
        main([*command, "--shard", "0/2"])
    assert "from 1 to N" in capsys.readouterr().err


def test_search_ranks_by_cosine_and_keeps_its_index_current(photos, tmp_path, calls, monkeypatch, capsys):
    query = load_image(photos[4].path, 224).reshape(1, -1)[:, :768].astype(np.float32)
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(photo_search.TextTower, "encode_texts", lambda _, texts: query)
    monkeypatch.setattr(photo_search.TextTower, "token_ids", lambda _, text: [7])

    def search():
        calls.clear()
        assert main(["search", "a dog", str(tmp_path / "photos"), "--top", "3", "--json"]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    hits = search()
    assert hits[0] == {"image": str(photos[4].path), "score": 1.0}
    assert hits[0]["score"] > hits[1]["score"] > hits[2]["score"]
    photos[4].path.rename(tmp_path / "photos" / "renamed.png")
    assert (Path(search()[0]["image"]).name, calls) == ("renamed.png", [])
    next((tmp_path / "cache").rglob("encoder.json")).write_text("damaged")
    assert search()[1:] == hits[1:]


if __name__ == "__main__":
    grow_until_killed(*map(Path, sys.argv[1:]))
