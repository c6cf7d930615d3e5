"""A photo is known by its content: in fingerprints, in splits and in a run's memory of what it has seen."""

import csv
import io
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import captioner
from captioner.data.copies import with_copies_together
from captioner.data.dataset import Photo
from captioner.data.demo import write_demo
from captioner.data.export import Row, csv_file
from captioner.data.fingerprints import (
    as_rows,
    copy_groups,
    different_bits,
    fingerprint,
    has_copy,
    same_photo,
)
from captioner.data.readers import read_dataset
from captioner.errors import CaptionerError
from captioner.pipeline.evaluate import Split
from captioner.pipeline.prepare import prepare
from captioner.storage.corpus import StoreCorpus
from captioner.storage.run import Run
from captioner.storage.seen import has_seen, record_seen
from captioner.storage.store import Store

FORMAT_1 = Path(__file__).parent / "fixtures" / "stored" / "1"
FORMAT_2 = Path(__file__).parent / "fixtures" / "stored" / "2" / "compacted-store"


def resaved(image, size, kind="JPEG", quality=60):
    file = io.BytesIO()
    image.resize(size).save(file, kind, quality=quality)
    return file.getvalue()


def disc(colour, centre=100):
    image = Image.new("RGB", (200, 200), "white")
    ImageDraw.Draw(image).circle((centre, 100), 40, colour)
    return image


def test_copies_match_their_own_photo_and_no_other(scenes):
    images = [Image.open(path) for path in sorted(scenes.glob("Images/*"))[:24]]
    images += [Image.new("RGB", (90, 90), (shade, 90, 90)) for shade in (0, 10, 200)]
    images += [disc("red"), disc("blue"), disc("red", 115), Image.linear_gradient("L")]
    versions = [((150, 100), "JPEG"), ((500, 700), "WEBP"), ((80, 80), "PNG")]
    sources = images + [resaved(image, *version) for version in versions for image in images]
    expected = [list(range(i, len(sources), len(images))) for i in range(len(images))]
    assert sorted(copy_groups([fingerprint(source) for source in sources])) == expected


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_size_that_shrinks_unevenly_keeps_the_fingerprint(scenes, kind, orientation):
    image = Image.open(scenes / "Images" / "scene_000.jpg")
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    image.resize((1281, 1025)).rotate(90 * (orientation == 6), expand=True).save(file, kind, exif=exif)
    assert different_bits(as_rows([fingerprint(image)]), as_rows([fingerprint(file)])) <= 2


def test_the_quick_search_finds_what_comparing_all_pairs_does():
    rng = np.random.default_rng(0)
    rows = rng.integers(50, 200, (300, 32), np.uint8)
    near = rows.copy()
    near[:, :8] ^= np.packbits(rng.random((300, 64)) < 0.3, axis=1)  # about as many as may differ
    near[:, 26] += rng.integers(-45, 46, 300).astype(np.uint8)
    expected = same_photo(np.repeat(near, 300, axis=0), np.tile(rows, (300, 1))).reshape(300, 300).any(axis=1)
    assert 50 < expected.sum() < 250
    assert has_copy(["", *(row.tobytes().hex() for row in near)], rows).tolist() == [False, *expected]


@pytest.mark.parametrize(
    ("before", "after"),  # a word a photo: a letter for its content, then its split, in capitals if given
    [
        ("a-test b-test a-train c-val d-train", "test test test val train"),
        ("a-train b-test a-test c-val d-train", "train test train val train"),
        ("a-train a-test b-train b-val c-train", "test test val val train"),  # no split is emptied
        ("a-val a-TRAIN b-val c-TEST c-TRAIN", "train train val test train"),
    ],
)
def test_copies_end_in_one_split_unless_the_user_parted_them(before, after):
    contents, splits = zip(*(word.split("-") for word in before.split()), strict=True)
    photos = [Photo(Path(), split.lower(), (), i, split.isupper()) for i, split in enumerate(splits)]
    fingerprints = [np.random.default_rng(ord(letter)).bytes(32).hex() for letter in contents]
    assert [photo.split for photo in with_copies_together(photos, fingerprints)] == after.split()
    backwards = with_copies_together(photos[::-1], fingerprints[::-1])
    assert [photo.split for photo in backwards] == after.split()[::-1]


def disguised(folder, paths, splits=None):
    """A dataset of copies, under new names and captions, in another size and quality."""
    folder.mkdir()
    rows = [["image", "caption", "split"]]
    for number, path in enumerate(paths):
        (folder / f"{number}.jpg").write_bytes(resaved(Image.open(path), (180 + number, 140)))
        rows.append([f"{number}.jpg", f"a thing, number {number}", splits and splits[number]])
    with (folder / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows(row if splits else row[:2] for row in rows)
    return folder


def paths_in(store, split):
    return [photo.path for photo in Store.open(store).photos if photo.split == split]


@pytest.fixture(autouse=True)
def own_stores(tmp_path, monkeypatch):
    monkeypatch.setattr("captioner.pipeline.prepare.cache_dir", lambda _: tmp_path)


def test_copies_in_separate_shards_share_a_split(scenes, tmp_path):
    first, second, third = sorted(scenes.glob("Images/*"))[:3]
    folder = disguised(tmp_path / "data", [first, first, second, third])
    splits = ["test", "train", "train", "test"]
    photos = [Photo(folder / f"{i}.jpg", split, ("a",), i, False) for i, split in enumerate(splits)]
    for number in (1, 2):
        prepare(photos, tmp_path / "store", "resnet50", grid=False, shard=(number, 2))
    assert [photo.split for photo in Store.open(tmp_path / "store").photos] == [
        "test",
        "test",
        "train",
        "test",
    ]


def test_new_data_without_splits_is_scored_whole_but_for_what_the_run_has_seen(rnn_run, store, tmp_path):
    train, val, test = (paths_in(store, split) for split in ("train", "val", "test"))
    split = Split.open(rnn_run, disguised(tmp_path / "mixed", [*train[:3], val[0], *test[:4]]))
    assert (split.name, [photo.id for photo in split.photos]) == (
        "held-out",
        [f"{i}.jpg" for i in range(4, 8)],
    )
    assert split.left_out == {"the model was trained on them": 3, "the model was validated on them": 1}
    with pytest.raises(CaptionerError, match="trained on all the photos"):
        Split.open(rnn_run, disguised(tmp_path / "seen", train[:3]))
    own = Split.open(rnn_run, store)
    assert (own.name, [photo.path for photo in own.photos]) == ("test", test)


def test_our_own_table_is_the_references_only_if_it_is_named(rnn_run, store, tmp_path):
    data = disguised(tmp_path / "data", paths_in(store, "test")[:1])
    (data / "captions.csv").write_bytes(csv_file([Row("0.jpg", "A red box.", 0.5)]))
    with pytest.raises(CaptionerError, match="a model's results"):
        Split.open(rnn_run, data)
    assert len(Split.open(rnn_run, data / "captions.csv").photos) == 1


def test_a_photo_that_the_users_splits_share_is_not_scored(rnn_run, store, tmp_path, capsys):
    a, b, c, d = paths_in(store, "test")[:4]
    splits = ["train", "train", "val", "val", "test", "test", "test"]
    split = Split.open(rnn_run, disguised(tmp_path / "data", [a, b, b, c, a, c, d], splits))
    assert [photo.id for photo in split.photos] == ["6.jpg"]
    assert split.left_out == {"they are also in another split": 2}
    assert "4.jpg: they are also among the train photos" in capsys.readouterr().err
    assert split.corpus.split("val").tolist() == [3]


def test_a_run_remembers_what_its_parent_saw(rnn_run, store, tmp_path):
    train, test = paths_in(store, "train"), paths_in(store, "test")
    further = disguised(tmp_path / "further", test[:3], ["train", "train", "val"])
    child = captioner.train(further, tmp_path / "child", init_from=str(rnn_run), epochs=1)
    split = Split.open(child, disguised(tmp_path / "data", [train[0], test[0], test[3]]))
    assert [photo.id for photo in split.photos] == ["2.jpg"]


def test_a_run_that_knows_only_names_keeps_to_the_test_split_of_its_edited_data(rnn_run, store, tmp_path):
    data = disguised(tmp_path / "data", paths_in(store, "train")[:5])
    run = Run.open(rnn_run)
    run.statistics = {key: own for key, own in run.statistics.items() if not key.startswith("photos")}
    run.statistics["photos"] = np.array([1])
    assert Split.open(run, data).name == "held-out"
    run.origin = replace(run.origin, path=str(data))
    assert Split.open(run, data).name == "test"


@pytest.mark.parametrize("as_read_then", ["{0}", "startseq {0} endseq", "{0} {1}"])
def test_a_run_that_knows_only_names_finds_its_moved_data(rnn_run, store, tmp_path, as_read_then):
    data = disguised(tmp_path / "moved", paths_in(store, "train")[:6])
    rows = [f"{i}.jpg,{caption}" for i in range(6) for caption in ("a cat", "the cat")]
    (data / "captions.csv").write_text("\n".join(["image,caption", *rows]))
    names = [photo.id for photo in read_dataset(data) if photo.split == "train"]
    texts = [f"{name} {as_read_then.format('a cat', 'the cat')}" for name in names[1:]] + ["since edited"]
    run = Run.open(rnn_run)
    run.statistics = {key: own for key, own in run.statistics.items() if not key.startswith("photos")}
    run.statistics["photos"] = np.frombuffer(b"".join(sha256(t.encode()).digest()[:8] for t in texts), "<i8")
    split = Split.open(run, data)
    assert (split.name, {photo.id for photo in split.photos} & set(names)) == ("test", set())


def test_a_name_counts_only_where_the_content_is_unknown(scenes, tmp_path):
    first, second = sorted(scenes.glob("Images/*"))[:2]
    corpora = []
    for name, path in [("ours", first), ("namesake", second)]:
        photo = Photo(disguised(tmp_path / name, [path]) / "0.jpg", "train", ("a cat",), "0.jpg")
        corpora.append(StoreCorpus(prepare([photo], tmp_path / f"{name} store", "resnet50", grid=False)))
    seen, namesake = record_seen(corpora[0], {}), corpora[1]
    assert not has_seen(seen, "train", namesake, np.arange(1))
    namesake.photo_fingerprints = lambda images: [""]
    assert has_seen(seen, "train", namesake, np.arange(1))


def test_a_run_of_the_first_release_keeps_its_guard_and_hands_it_on():
    corpus = StoreCorpus(Store.open(FORMAT_1 / "store"))
    old = Run.open(FORMAT_1 / "rnn").statistics
    trained_on = [photo.split == "train" for photo in corpus.photos]
    other = StoreCorpus(Store.open(FORMAT_2))
    for statistics in (old, record_seen(other, old)):
        assert has_seen(statistics, "train", corpus, np.arange(6)).tolist() == trained_on


def test_a_stored_format_2_opens_whole_and_its_fingerprints_still_hold(tmp_path):
    store, first = Store.open(FORMAT_2), Store.open(FORMAT_1 / "store")
    assert [(photo.id, photo.split, photo.split_given) for photo in store.photos] == [
        ("a.jpg", "train", True),
        ("b.jpg", "val", False),
        ("c.png", "test", True),
    ]
    ours, theirs = (own.read(np.array([0])).pooled[0].astype(float) for own in (store, first))
    assert ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.99
    scene = write_demo(tmp_path, count=1) / "Images" / "scene_000.jpg"
    assert has_copy(store.photo_fingerprints([0, 1, 2]), as_rows([fingerprint(scene)])).tolist() == [1, 0, 0]
