"""The splits that a dataset gives, and those that we draw."""

import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captioner.data.dataset import Photo
from captioner.data.readers import read_dataset, read_references
from captioner.data.readers.splits import completed, limited
from captioner.errors import CaptionerError
from dataset_files import coco, folder_of, table

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)


def listing(*names):
    return table([(name, f"A photo called {name} here") for name in names])


def photos_at(*names):
    return dict.fromkeys(names, "")


def in_folders(*folders):
    return {f"{folder}/1.{suffix}": "A dog" for folder in folders for suffix in ("jpg", "txt")}


def given_splits(root, source="", **choices):
    photos = read_dataset(root / source, **choices)
    return {photo.path.relative_to(root).as_posix(): photo.split for photo in photos if photo.split_given}


AB, FOLDERS = photos_at("a.jpg", "b.jpg"), photos_at("train/1.jpg", "test/1.jpg")
BY_NAME = {"a.jpg": "train", "b.jpg": "test"}
BY_FOLDER = {"train/1.jpg": "train", "test/1.jpg": "test"}
LAYOUTS = {
    "folders": (FOLDERS | {"metadata.csv": listing(*FOLDERS)}, BY_FOLDER),
    "sidecars": (in_folders("train", "test"), BY_FOLDER),
    "files and folders": (FOLDERS | {"train.csv": listing("1.jpg"), "test.csv": listing("1.jpg")}, BY_FOLDER),
    "column and folders": (
        FOLDERS | {"x.csv": "image,text,split\n1.jpg,A dog,train\n1.jpg,A cat,test"},
        BY_FOLDER,
    ),
    "eval": (in_folders("Training", "eval"), {"Training/1.jpg": "train", "eval/1.jpg": "test"}),
    "eval and test": (in_folders("eval", "TestSet"), {"eval/1.jpg": "val", "TestSet/1.jpg": "test"}),
    "counterparts": (in_folders("x_train", "x_test"), {"x_train/1.jpg": "train", "x_test/1.jpg": "test"}),
    "test beside topics": (in_folders("beach", "test_images"), {"test_images/1.jpg": "test"}),
    "classes within": (
        in_folders("test/train", "train/car"),
        {"test/train/1.jpg": "test", "train/car/1.jpg": "train"},
    ),
    "a class of trains": (in_folders("train", "car", "bus"), {}),
    "topics": (in_folders("train station", "driving test", "protest"), {}),
    "deep metadata": (
        {f"data/{s}/{n}": listing("1.jpg") for s in ("train", "test") for n in ("1.jpg", "metadata.csv")},
        {"data/train/1.jpg": "train", "data/test/1.jpg": "test"},
    ),
    "files": (AB | {"pets_train.csv": listing("a.jpg"), "pets_test.csv": listing("b.jpg")}, BY_NAME),
    "files and the whole": (
        AB | {"captions.csv": listing(*AB), "train.csv": listing("a.jpg"), "test.csv": listing("b.jpg")},
        BY_NAME,
    ),
    "a lone test file": (AB | {"test.csv": listing(*AB)}, {"a.jpg": "test", "b.jpg": "test"}),
    "an uncaptioned test file": (
        AB | {"train.csv": listing("a.jpg"), "test.csv": "image\nb.jpg"},
        {"a.jpg": "train"},
    ),
    "lists": (AB | {"captions.csv": listing(*AB), "train.txt": "a", "test.txt": "b.jpg"}, BY_NAME),
    "keys": (AB | {"x.json": json.dumps({"train": {"a.jpg": "A dog"}, "test": {"b.jpg": "A cat"}})}, BY_NAME),
    "another column name": (AB | {"x.csv": "image,text,phase\na.jpg,A dog,TRAIN\nb.jpg,A cat,test"}, BY_NAME),
    "is_test": (AB | {"x.csv": "image,text,is_test\na.jpg,A dog,False\nb.jpg,A cat,True"}, BY_NAME),
    "a column of albums": (AB | {"x.csv": "image,text,set\na.jpg,A dog,Summer\nb.jpg,A cat,Winter"}, {}),
    "a column of classes": (AB | {"x.csv": "image,text,kind\na.jpg,A dog,train\nb.jpg,A cat,bus"}, {}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_given_splits_are_kept(tmp_path, layout):
    files, expected = LAYOUTS[layout]
    assert given_splits(folder_of(tmp_path, files)) == expected
    references = read_references(tmp_path)
    assert all(references[photo.id] == list(photo.captions) for photo in read_dataset(tmp_path))


@pytest.mark.parametrize("layout", ["folders", "files and folders", "lists", "is_test"])
def test_given_splits_can_be_ignored(tmp_path, layout):
    photos = read_dataset(folder_of(tmp_path, LAYOUTS[layout][0]), split_column="none")
    assert [photo.split_given for photo in photos] == [False, False]


def test_a_split_named_by_itself(tmp_path):
    folder_of(tmp_path, in_folders("data/train", "data/test", "trial/test"))
    assert given_splits(tmp_path, "data/test") == {"data/test/1.jpg": "test"}
    assert given_splits(tmp_path, "trial/test") == {}


@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": listing("a.jpg"), "test.csv": listing("a.jpg", "b.jpg")},
        {"x.csv": "image,text,split\na.jpg,A dog,test\n./A.jpg,A pet,train\nb.jpg,A cat,test"},
        {"x.csv": listing(*AB), "train.txt": "a.jpg", "test.txt": "a.jpg\nb.jpg"},
    ],
)
def test_a_photo_that_two_splits_share_is_not_tested_on(tmp_path, capsys, files):
    assert given_splits(folder_of(tmp_path, AB | files)) == BY_NAME
    assert "1 photo(s) are in two splits" in capsys.readouterr().err


def test_a_missing_test_photo_is_not_taken_from_train(tmp_path):
    files = photos_at("train/1.jpg", "train/2.jpg", "test/1.jpg")
    files |= {"train/metadata.csv": listing("1.jpg"), "test/metadata.csv": listing("1.jpg", "2.jpg")}
    assert given_splits(folder_of(tmp_path, files)) == BY_FOLDER


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"test.csv": "image,findings\nb.jpg,A cat sits here"}, "--caption-column"),
        (
            {"test.csv": listing("b.jpg"), "captions.csv": "image,text\na.jpg,Other words"},
            "several caption files",
        ),
    ],
)
def test_a_split_file_is_never_passed_over(tmp_path, files, message):
    with pytest.raises(CaptionerError, match=message):
        read_dataset(folder_of(tmp_path, AB | {"train.csv": listing("a.jpg")} | files))


def test_coco_with_its_val_photos_alone_can_be_trained_on(tmp_path):
    files = {f"val2017/{i}.jpg": "" for i in range(20, 30)}
    files["annotations/captions_train2017.json"] = coco(range(20))
    files["annotations/captions_val2017.json"] = coco(range(20, 30))
    photos = read_dataset(folder_of(tmp_path, files))
    assert {(photo.split, photo.split_given) for photo in photos} == {
        ("train", False),
        ("val", False),
        ("test", False),
    }


def test_split_lists_are_those_of_the_folder_as_given(tmp_path):
    lists = {"Flickr_8k.trainImages.txt": "b.jpg\r\n", "Flickr_8k.testImages.txt": "\ufeffa.jpg\n"}
    tokens = {"Flickr8k.token.txt": "a.jpg#0\tA dog\nb.jpg#0\tA cat\nc.jpg#0\tUnlisted\n", "Images/c.jpg": ""}
    real = folder_of(tmp_path / "real", {"Images/a.jpg": "", "Images/b.jpg": ""} | lists | tokens)
    assert {photo.id: photo.split for photo in read_dataset(real)} == {"a.jpg": "test", "b.jpg": "train"}
    linked = tmp_path / "linked"
    linked.mkdir()
    for name in ("Images", "Flickr8k.token.txt"):
        (linked / name).symlink_to(real / name)
    (real / "Images/loop").symlink_to(linked)
    assert len(read_dataset(linked)) == len(read_dataset(linked / "Flickr8k.token.txt")) == 3


def test_coco_val_is_the_test_set(tmp_path):
    files = {f"{'train' if i < 20 else 'val'}2017/{i}.jpg": "" for i in range(25)}
    files["annotations/captions_train2017.json"] = coco(range(20))
    files["annotations/captions_val2017.json"] = coco(range(20, 25))
    photos = read_dataset(folder_of(tmp_path, files))
    assert [photo.id for photo in photos if photo.split == "test"] == [20, 21, 22, 23, 24]
    assert {photo.split for photo in photos[:20]} == {"train", "val"}
    assert len(read_dataset(tmp_path / "annotations/captions_val2017.json")) == 5
    assert read_references(tmp_path)[21] == ["Photo 21"]


def test_a_file_for_each_split(tmp_path):
    files = {f"{split}/1.jpg": "" for split in ("train", "dev", "test")}
    files |= {name.replace("1.jpg", "metadata.csv"): table([("1.jpg", name)]) for name in files}
    found = {photo.split: photo.path.parent.name for photo in read_dataset(folder_of(tmp_path, files))}
    assert found == {"train": "train", "val": "dev", "test": "test"}


def unsplit(count):
    return [Photo(Path(f"{i}.jpg"), "", ("x",), f"{i}.jpg") for i in range(count)]


@seeded
@given(st.integers(3, 300), st.integers(3, 300))
def test_seeded_splits_and_limits_keep_every_split(count, limit):
    photos = completed(unsplit(count))
    sizes = Counter(photo.split for photo in photos)
    assert sizes["train"] >= max(sizes["val"], sizes["test"]) and len(sizes) == 3
    assert completed(unsplit(count)[::-1]) == photos[::-1]
    subset = limited(photos, limit)
    assert len(subset) == min(count, limit) and {photo.split for photo in subset} == set(sizes)


def test_added_photos_move_no_others():
    before, after = completed(unsplit(300)), completed(unsplit(3000))
    assert after[:300] == before
    assert Counter(photo.split for photo in after)["train"] == pytest.approx(2400, abs=70)
