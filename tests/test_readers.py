"""Every dataset format, clean and as people really save it."""

import csv
import io
import json
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captioner.data.dataset import Photo
from captioner.data.readers import read_dataset, read_references
from captioner.data.readers.splits import completed, limited
from captioner.errors import CaptionerError

SHARED = Path(__file__).parents[2] / "shared"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)

DOG, CAFE, SIGN = "A dog runs, then jumps.", "Un café près de l'église", 'A sign says "stop"'
EXPECTED = {"a.jpg": (DOG, CAFE), "b.jpg": (SIGN,)}
ROWS = [(name, caption) for name, captions in EXPECTED.items() for caption in captions]


def folder_of(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def table(rows, header=("image", "caption"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


def captions_of(photos):
    return {photo.path.name: photo.captions for photo in photos}


def coco(ids):
    return json.dumps(
        {
            "images": [{"id": i, "file_name": f"{i}.jpg"} for i in ids],
            "annotations": [{"image_id": i, "caption": f"Photo {i}"} for i in ids],
        }
    )


CSV = table(ROWS)
TOKENS = "".join(f"{name}#{i}\t{caption}\n" for i, (name, caption) in enumerate(ROWS))
KARPATHY = [{"filename": n, "sentences": [{"raw": c} for c in cs]} for n, cs in EXPECTED.items()]
FORMS = {
    "kaggle": {"captions.txt": CSV},
    "byte-order mark": {"mine.csv": CSV.encode("utf-8-sig")},
    "windows-1252": {"mine.csv": CSV.encode("cp1252")},
    "utf-16 tabs": {"mine.txt": table(ROWS, delimiter="\t").encode("utf-16")},
    "semicolons": {"mine.csv": "sep=;\n" + table(ROWS, delimiter=";")},
    "title and blank rows": {"mine.csv": "My photos, 2024\n,\n" + CSV.replace("\r\n", "\r\n,\r\n\r\n")},
    "other header": {"mine.csv": table([row[::-1] for row in ROWS], (" Caption ", "File Name"))},
    "spaces": {"mine.csv": f'image , caption\n a.jpg , "{DOG}" \n a.jpg , {CAFE} \n b.jpg , {SIGN}\n'},
    "unquoted commas": {"mine.csv": "image,caption\n" + "".join(f"{n},{c}\n" for n, c in ROWS)},
    "no header": {"mine.tsv": "".join(f"{n}\t{c}\n" for n, c in ROWS)},
    "wide": {
        "mine.csv": table([("a.jpg", DOG, CAFE), ("b.jpg", SIGN, "")], ("image", "caption1", "caption2"))
    },
    "loose names": {"mine.csv": table([("C:\\me\\A.JPG", DOG), ("a", CAFE), ("./b.jpg", SIGN)])},
    "tokens": {"Flickr8k.token.txt": TOKENS, "captions.txt": "image,caption\na.jpg,loses"},
    "tokens from excel": {"x.token": table([(f"{n}#0", c) for n, c in ROWS], (), delimiter="\t")},
    "flickr30k": {
        "results.csv": "image_name| comment_number| comment\n"
        f"a.jpg| 0| {DOG}\na.jpg| 4   {CAFE}\nb.jpg| 0| {SIGN}"
    },
    "json lines": {"mine.jsonl": "\n\n".join(json.dumps({"Image": n, "text": c}) for n, c in ROWS)},
    "json list": {"mine.json": json.dumps([{"image": n, "captions": c} for n, c in EXPECTED.items()])},
    "karpathy": {"dataset_flickr8k.json": json.dumps({"images": KARPATHY})},
    "beside": {"Images/a.txt": f"{DOG}\r\n\r\n{CAFE}", "Images/b.jpg.TXT": SIGN, "notes.txt": "Mine."},
    "pascal": {"sentence/dog/a.txt": f"{DOG}\n{CAFE}\n", "sentence/sign/b.txt": SIGN},
}
PHOTOS = {
    "Images/a.jpg": "",
    "Images/b.jpg": "",
    "Images/._a.jpg": "",
    "._captions.txt": b"\0\5",
    ".DS_Store": "",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_photos(tmp_path, monkeypatch, form):
    monkeypatch.chdir(folder_of(tmp_path, PHOTOS | FORMS[form]))
    photos = read_dataset(Path())
    assert captions_of(photos) == EXPECTED
    assert [photo.path for photo in photos] == [tmp_path / "Images/a.jpg", tmp_path / "Images/b.jpg"]
    assert {photo.id for photo in photos} <= set(read_references(tmp_path))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.csv", 'image,caption\na.jpg,ok\na.jpg,"open\nb.jpg,lost\n', "line 3: a quote"),
        ("x.csv", "caption,image\nA dog, running,a.jpg\n", "line 2: 3 fields"),
        ("x.csv", "image,caption\n,A dog\n", "line 2: this caption names no image"),
        ("x.csv", "image,label\na.jpg,dog\n", "no header"),
        ("x.csv", "image,caption\n", "holds no captions"),
        ("x.csv", "image,caption,split\na.jpg,x,holdout\n", "line 2: unknown split 'holdout'"),
        ("x.csv", "image,caption,split\na.jpg,x,train\na.jpg,y,Test\n", "line 3: a.jpg is in both"),
        ("x.csv", "image,caption\na.jpg," + "dog " * 1001, "line 2: .* at most 1,000 words"),
        ("x.csv", "image,caption\na.jpg," + "dog " * 100_000, "line 2: .* 1,000 words"),
        ("x.csv", "image,caption\nc.jpg,x\n", "--images"),
        ("x.csv", "image,caption\na.jpg,犬が芝生の上を走っている\n".encode("cp932"), "Save it as UTF-8"),
        ("x.txt", "a.jpg#0\tok\nstray\n", "line 2: expected"),
        ("x.jsonl", '{"image": "a.jpg", "caption": "x"}\n{"image": "a.jpg"}\n', "line 2: expected an object"),
        ("x.json", coco([1, 2])[:-9], "line 1, column .* not valid JSON"),
        ("x.json", '{"images": [], "annotations": [{"bbox": []}]}', "no 'caption'"),
        ("x.xlsx", "PK", "Save it as CSV"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_fault_is_named(tmp_path, name, text, message):
    with pytest.raises(CaptionerError, match=message) as error:
        read_dataset(folder_of(tmp_path, PHOTOS | {name: text}) / name)
    assert name in str(error.value) or message == "--images"


def test_missing_photos_and_empty_captions_are_reported(tmp_path, capsys):
    folder_of(tmp_path, PHOTOS | {"captions.txt": CSV + "gone.jpg,A cat\nb.jpg,\n"})
    assert captions_of(read_dataset(tmp_path)) == EXPECTED
    report = capsys.readouterr().err
    assert "gone.jpg" in report and "line 5" in report and "line 6" in report


def test_a_lone_quote_in_a_pipe_file_swallows_nothing(tmp_path):
    folder_of(tmp_path, {"results.csv": 'image_name| n| comment\na.jpg| 0| " Hi\nb.jpg| 0| there "\n'})
    assert read_references(tmp_path) == {"a.jpg": ['" Hi'], "b.jpg": ['there "']}


def test_photos_that_share_a_name_are_not_confused(tmp_path):
    rows = [("x/1.jpg", "ex"), ("y/1.jpg", "why"), ("gone/1.jpg", "lost")]
    folder_of(
        tmp_path, {"p/x/1.jpg": "", "p/y/1.jpg": "", "a.csv": table(rows), "b.csv": table([("1.jpg", "?")])}
    )
    found = [(photo.id, photo.path.parent.name) for photo in read_dataset(tmp_path / "a.csv")]
    assert found == [("x/1.jpg", "x"), ("y/1.jpg", "y")]
    with pytest.raises(CaptionerError, match="could be"):
        read_dataset(tmp_path / "b.csv")
    assert read_dataset(tmp_path / "b.csv", images=tmp_path / "p/y")[0].path == tmp_path / "p/y/1.jpg"
    with pytest.raises(CaptionerError, match="several caption files"):
        read_dataset(tmp_path)


def test_split_lists_are_those_of_the_folder_as_given(tmp_path):
    lists = {"Flickr_8k.trainImages.txt": "b.jpg\r\n", "Flickr_8k.testImages.txt": "\ufeffa.jpg\n"}
    tokens = {"Flickr8k.token.txt": TOKENS + "c.jpg#0\tUnlisted\n", "Images/c.jpg": ""}
    real = folder_of(tmp_path / "real", PHOTOS | lists | tokens)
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


WORD = st.text("abcé狗ж,;|\"'#<", min_size=1, max_size=6)


@seeded
@given(
    st.lists(st.lists(WORD, min_size=1, max_size=5).map(" ".join), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8-sig", "utf-16"]),
)
def test_whatever_a_csv_writer_writes_is_read_back(captions, delimiter, quoting, encoding):
    text = table([(f"{i}.jpg", c) for i, c in enumerate(captions)], delimiter=delimiter, quoting=quoting)
    with tempfile.TemporaryDirectory() as folder:
        references = read_references(folder_of(Path(folder), {"x.csv": text.encode(encoding)}))
    assert references == {f"{i}.jpg": [caption] for i, caption in enumerate(captions)}


@settings(seeded, max_examples=200)
@given(st.sampled_from(list(FORMS)), st.integers(0, 150), st.integers(0, 20), st.binary(max_size=3))
def test_damage_gives_captions_or_a_message(form, start, length, junk):
    name, content = next(iter(FORMS[form].items()))
    content = content if isinstance(content, bytes) else content.encode()
    with tempfile.TemporaryDirectory() as folder:
        folder_of(Path(folder), PHOTOS | {name: content[:start] + junk + content[start + length :]})
        try:
            assert all(photo.path.is_file() and all(photo.captions) for photo in read_dataset(Path(folder)))
        except CaptionerError as error:
            assert folder in str(error)


@pytest.mark.skipif(not (SHARED / "flickr8k").exists(), reason="needs Flickr8k in ../shared")
def test_real_flickr8k_has_its_official_splits():
    photos = read_dataset(SHARED / "flickr8k")
    assert Counter(photo.split for photo in photos) == {"train": 6000, "val": 1000, "test": 1000}
    assert {(photo.path.parent.name, len(photo.captions)) for photo in photos} == {("Images", 5)}
