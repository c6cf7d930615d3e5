"""Every dataset format, clean and as people really save it."""

import csv
import json
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captioner.data.cells import escape_cell
from captioner.data.readers import read_dataset, read_references
from captioner.data.results import write_results
from captioner.errors import CaptionerError
from dataset_files import captions_of, coco, folder_of, table

SHARED = Path(__file__).parents[2] / "shared"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)

DOG, CAFE, SIGN = "A dog runs, then jumps.", "Un café près de l'église", 'A sign says "stop"'
EXPECTED = {"a.jpg": (DOG, CAFE), "b.jpg": (SIGN,)}
ROWS = [(name, caption) for name, captions in EXPECTED.items() for caption in captions]


def chat(answer):
    return [{"from": "human", "value": "<image>\nWhat is it?"}, {"from": "gpt", "value": answer}]


def messages(name, answer):
    question = [{"type": "image", "image": name}, {"type": "text", "text": "What is it?"}]
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


CSV = table(ROWS)
OBJECTS = [{"image": name, "caption": caption} for name, caption in ROWS]
MARKERS = [
    ("<start>", "<end> <pad>"),
    ("startseq", "endseq"),
    ("<s>", "</s>"),
    ("[CLS]", "[SEP]"),
    ("sos", "eos"),
]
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
    "in a code fence": {"mine.csv": f"```csv\n{CSV}```\n"},
    "no header after sep": {"mine.csv": "sep=;\n" + table(ROWS, (), delimiter=";")},
    "no header, commas": {"mine.csv": "".join(f"{n},{c}\n" for n, c in ROWS)},
    "no header, numbered": {"mine.csv": table([(i, c, n) for i, (n, c) in enumerate(ROWS)], ())},
    "no header, stems": {"mine.tsv": "".join(f"{n[0]}\t{c}\n" for n, c in ROWS)},
    "name and space": {"mine.txt": "".join(f"{n} {c}\n" for n, c in ROWS)},
    "name and colon": {"mine.txt": "".join(f"{n}: {c}\n" for n, c in ROWS)},
    "stem and space": {"descriptions.txt": "".join(f"{n[0]} {c}\n" for n, c in ROWS)},
    "tagged tokens": {"mine.txt": "".join(f"{n}#enc#0 {c}\n" for n, c in ROWS)},
    "tokens under a header": {"mine.txt": "image\tcaption\n" + TOKENS},
    "backslashed quotes": {
        "mine.csv": table(ROWS, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL)
    },
    "undoubled quotes": {"mine.csv": "image,caption\n" + "".join(f'{n},"{c}"\n' for n, c in ROWS)},
    "a break in a cell": {"mine.csv": table([(n, c.replace(" ", "\n", 1)) for n, c in ROWS])},
    "comments": {"mine.csv": table([(*row, "blurry") for row in ROWS], ("image", "description", "comments"))},
    "caption number": {"mine.csv": table([(n, 1, c) for n, c in ROWS], ("image", "caption #", "caption"))},
    "row id": {"mine.csv": table([("b", *row) for row in ROWS], ("id", "image_url", "caption"))},
    "unknown image column": {"mine.csv": table([(7, *row) for row in ROWS], ("id", "Bild", "caption"))},
    "unknown column of stems": {
        "mine.csv": table([(7, n[0], c) for n, c in ROWS], ("id", "Bild", "caption"))
    },
    "links": {"mine.csv": table([(f"https://example.com/x/{n}?w=1", c) for n, c in ROWS], ("url", "text"))},
    "ids and links": {
        "mine.csv": table([(n[0], "https://example.com/1.jpg", c) for n, c in ROWS], ("id", "url", "text"))
    },
    "label studio": {"mine.csv": table([(f"/data/upload/1/0a1b2c3d-{n}", c) for n, c in ROWS])},
    "json in a cell": {"mine.csv": table([(n, json.dumps(c)) for n, c in EXPECTED.items()])},
    "python in a cell": {"mine.csv": table([(n, list(c)) for n, c in EXPECTED.items()])},
    "tuple in a cell": {"mine.csv": table(EXPECTED.items())},
    "numpy in a cell": {"mine.csv": table([(n, np.array(c)) for n, c in EXPECTED.items()])},
    "objects in a cell": {"mine.csv": table([(n, [{"raw": c} for c in cs]) for n, cs in EXPECTED.items()])},
    **{
        f"marked with {start}": {"mine.csv": table([(n, f"{start} {c} {end}") for n, c in ROWS])}
        for start, end in MARKERS
    },
    "keyed": {"mine.json": json.dumps(EXPECTED)},
    "keyed by stem": {
        "mine.json": json.dumps({n[0]: {"caption": c, "tags": "x"} for n, c in EXPECTED.items()})
    },
    "keyed objects": {
        "mine.json": json.dumps({n: [{"caption": c} for c in cs] for n, cs in EXPECTED.items()})
    },
    "wrapped": {"mine.json": json.dumps({"name": "Mine", "data": OBJECTS})},
    "by columns": {"mine.json": json.dumps({"image": [n for n, _ in ROWS], "text": [c for _, c in ROWS]})},
    "by index": {"mine.json": json.dumps(dict(enumerate(OBJECTS)))},
    "pairs": {"mine.json": json.dumps(ROWS)},
    "nested": {
        "mine.json": json.dumps([{"id": 1, "data": {"image": n}, "result": [{"text": [c]}]} for n, c in ROWS])
    },
    "llava": {"mine.json": json.dumps([{"image": n, "conversations": chat(c)} for n, c in ROWS])},
    "messages": {"mine.jsonl": "\n".join(json.dumps({"messages": messages(n, c)}) for n, c in ROWS)},
    ".caption": {"Images/a.caption": f"{DOG}\n{CAFE}", "Images/b.caption": SIGN},
    "beside, in windows-1252": {"Images/a.txt": f"{DOG}\n{CAFE}".encode("cp1252"), "Images/b.txt": SIGN},
    "among other files": {
        "mine.csv": CSV,
        "copy.json": json.dumps(EXPECTED),
        "preds.json": json.dumps([{"image_id": "a.jpg", "caption": "nonsense"}]),
        "config.json": '{"model": "resnet", "lr": 0.1}',
        "settings.json": "{// not JSON",
        "classes.csv": "name,description\ndog,It barks a lot\n",
        "README.txt": 'Hello, all\n"Never closed\na.jpg is my favourite\nThanks for looking\nBye for now\n',
        "Images/a.txt": "0 0.5 0.5 0.1 0.2",
    },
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
        (
            "x.csv",
            "image,label\na.jpg,dog\n",
            "columns are 'image', 'label'. Choose one with --caption-column",
        ),
        ("x.csv", "image,caption\n", "holds no captions"),
        ("x.csv", "image,caption,split\na.jpg,x,later\n", "line 2: unknown split 'later'"),
        ("x.csv", "image,caption\na.jpg," + "dog " * 1001, "line 2: .* at most 1,000 words"),
        ("x.csv", "image,caption\na.jpg," + "dog " * 100_000, "line 2: .* 1,000 words"),
        ("x.csv", "image,caption\nc.jpg,x\n", "--images"),
        ("x.csv", "image,caption\na.jpg,café\n".encode() + b"b.jpg,caf\xe9\n", "line 3: .* not UTF-8"),
        ("x.csv", 'image,caption\na,"A dog\nb,A cat\n', "line 2: a quote"),
        ("x.csv", 'image,caption\na,"A dog\nb,A cat of 12"\n', "line 2: a quote"),
        ("x.csv", 'image;caption\na.jpg;"A dog\nb.jpg;"A cat"\n', "line 2: a quote"),
        ("x.csv", "image,caption,notes\na.jpg,A wet, happy dog.\n", "line 2: the caption seems to go on"),
        ("x.csv", "image,caption,notes\na.jpg,About 1,000 dogs\n", "line 2: the caption seems to go on"),
        ("x.csv", "image,caption1,caption2\na.jpg,A wet, happy dog.\n", "line 2: the caption seems to go on"),
        ("x.csv", "image,caption,split\na.jpg,A wet, happy dog,train\n", "line 2: 4 fields"),
        ("x.csv", 'image,caption\na.jpg,"A dog","A pet"\n', "line 2: 3 fields"),
        ("x.csv", "image,caption\na.jpg,A dog on\nthe grass\nb.jpg,A cat\n", "line 3: expected"),
        ("x.csv", "image,caption\na.jpg,\"['A dog', 'A p\"\n", "line 2: this list"),
        ("x.csv", "image,caption\na.jpg,A dog,train\n", "line 2: 3 fields"),
        ("x.csv", "image,caption,notes\na.jpg,A wet,happy dog.\nb.jpg,A cat", "line 2: the caption seems"),
        ("x.csv", "image,caption\na.jpg,A dog on\nthe grass, running\nb.jpg,A cat", "line 3: expected"),
        ("x.csv", 'caption,image\n"A dog.,a\nA cat of 12",b', "line 2: a quote"),
        ("x.csv", "image,label,comments\na.jpg,Dog running,blurry", "--caption-column"),
        ("x.csv", "image,text,findings\na.jpg,STOP,A sign on a pole", "'text' or 'findings'"),
        ("x.tsv", "image\tcaption\na.jpg\tA dog\tblurry\n", "line 2: 3 fields"),
        (
            "x.csv",
            "image,text,description\na.jpg,Stop,A sign\n",
            "'text' or 'description' .* --caption-column",
        ),
        (
            "x.csv",
            "image,caption_en,caption_de\na.jpg,A big dog,Ein großer Hund\n",
            "'caption_en' or 'caption_de'",
        ),
        ("x.csv", "image,prompt,output\na.jpg,Say what it is,It is a dog\n", "'prompt' or 'output'"),
        ("x.csv", "a.jpg,A dog,blurry\nb.jpg,A cat,ok\n", "column 2 or column 3"),
        ("x.csv", "left,right,caption\na.jpg,b.jpg,A dog\n", "'left' or 'right' .* --image-column"),
        ("x.csv", "id,pic,caption\na,b,A dog\nb,a,A cat\n", "'id' or 'pic' .* --image-column"),
        ("x.csv", "image,caption,set,fold\na.jpg,A dog,train,test\n", "'set' or 'fold' .* --split-column"),
        (
            "x.json",
            '[{"who": 1, "says": "It is a dog"}]',
            "keys are 'who', 'says'. Choose one with --image-column",
        ),
        ("x.txt", "a.jpg#0\tok\nstray\n", "line 2: expected"),
        ("x.jsonl", '{"image": "a.jpg", "caption": "x"}\n"a.jpg"\n', "line 2: expected an object"),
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


@pytest.mark.parametrize(
    "caption",
    [
        "1,000 people",
        '"Stop" it says',
        '"Stop" and "Go"',
        "[blurry] A dog",
        "(A dog)",
        "start to end",
        "'Tis a dog",
        "a|b;c",
    ],
)
@pytest.mark.parametrize("delimiter", ",\t")
def test_typed_text_is_not_altered(tmp_path, caption, delimiter):
    lines = [("image", "caption"), ("a.jpg", caption), ("b.jpg", '"A cat, sitting"')]
    folder_of(tmp_path, {"x.csv": "\n".join(map(delimiter.join, lines))})
    assert read_references(tmp_path) == {"a.jpg": [caption], "b.jpg": ["A cat, sitting"]}


@pytest.mark.parametrize("text", ["=1+1", "-5 degrees", "@home", "+1", "'=1", "''-x", "'Tis", "plain"])
def test_cells_that_we_escaped_are_read_back(tmp_path, text):
    assert escape_cell(text)[0] not in "=+-@"
    folder_of(tmp_path, {"x.csv": table([(escape_cell(f"{text}.jpg"), escape_cell(text))])})
    assert read_references(tmp_path) == {f"{text}.jpg": [text]}


@pytest.mark.parametrize(
    ("encoding", "caption"),
    [
        ("cp1250", "Pies biegnie po łące, a kot śpi."),
        ("mac-roman", "Ein Hund läuft über die Straße."),
        ("cp1251", "Собака бежит по траве."),
        ("cp1254", "Bir köpek çimlerde koşuyor."),
        ("cp932", "犬が芝生の上を走っている"),
        ("gbk", "一只狗在草地上跑"),
    ],
)
def test_legacy_code_pages(tmp_path, encoding, caption):
    folder_of(tmp_path, {"x.csv": table([("a.jpg", caption)]).encode(encoding)})
    assert read_references(tmp_path) == {"a.jpg": [caption]}


def test_a_note_in_an_unclear_encoding_does_not_stop_a_dataset(tmp_path):
    folder_of(tmp_path, {"x.csv": table([("a.jpg", DOG)]), "README.txt": "© Café".encode("cp1252")})
    assert read_references(tmp_path) == {"a.jpg": [DOG]}


@pytest.mark.parametrize("missing", ["NA", "nan", "#N/A", "NULL"])
def test_a_missing_value_is_no_caption(tmp_path, capsys, missing):
    folder_of(tmp_path, {"x.csv": table([("a.jpg", DOG), ("b.jpg", missing)])})
    assert read_references(tmp_path) == {"a.jpg": [DOG]}
    assert "line 3" in capsys.readouterr().err


@pytest.mark.parametrize("markers", ["START {} END", "startofseq {} endofseq", "ssss {} eeee"])
def test_words_around_every_caption_are_markers(tmp_path, markers):
    folder_of(tmp_path, {"x.csv": table([(name, markers.format(DOG)) for name in ("a.jpg", "b.jpg")])})
    assert read_references(tmp_path) == {"a.jpg": [DOG], "b.jpg": [DOG]}


def test_a_models_column_is_not_taken_for_the_references(tmp_path):
    folder_of(tmp_path, {"x.csv": "image,generated_caption,ground_truth\na.jpg,a a a a,A dog runs by."})
    assert read_references(tmp_path) == {"a.jpg": ["A dog runs by."]}


@pytest.mark.parametrize(
    "names", ["caption,reference", "predicted_caption,human", "text,response", "en.caption,de.caption"]
)
def test_columns_of_different_meanings_need_a_choice(tmp_path, names):
    folder_of(tmp_path, {"x.csv": f"image,{names}\na.jpg,A dog runs by.,Ein Hund rennt vorbei."})
    with pytest.raises(CaptionerError, match="--caption-column"):
        read_references(tmp_path)


def test_an_accent_far_down_a_file(tmp_path):
    rows = [(f"{i}.jpg", "A dog runs along the shore.") for i in range(8000)]
    folder_of(tmp_path, {"x.csv": table([*rows, ("a.jpg", CAFE)])})
    assert read_references(tmp_path)["a.jpg"] == [CAFE]


def test_short_text_files_are_judged_together(tmp_path):
    texts = {
        "a": "It’s a dog",
        "b": "A man is walking along the beach",
        "c": "Two children play with their ball",
    }
    folder_of(
        tmp_path, {f"{n}.txt": c.encode("cp1252") for n, c in texts.items()} | {f"{n}.jpg": "" for n in texts}
    )
    assert read_references(tmp_path)["a.jpg"] == ["It’s a dog"]


def test_the_flags_settle_what_is_unclear(tmp_path, capsys):
    text = "Links,Rechts,Befund,Fazit,Teil,Fach\na.jpg,b.jpg,Ein Café,Alles gut,test,train\n"
    folder_of(tmp_path, PHOTOS | {"x.csv": text.encode("cp437")})
    choices = dict(
        image_column="rechts", caption_column="Befund,Fazit", split_column="Teil", encoding="cp437"
    )
    (photo,) = read_dataset(tmp_path, **choices)
    assert (photo.id, photo.captions, photo.split) == ("b.jpg", ("Ein Café", "Alles gut"), "test")
    assert capsys.readouterr().err == (
        f"Read x.csv in {tmp_path} (photos in 'Rechts', captions in 'Befund' and 'Fazit'): "
        "1 photo, 2 captions; 0 train, 0 val, 1 test, split by 'Teil'.\n"
    )
    for wrong, message in [
        ({"caption_column": "Text"}, "no 'Text'. Its columns are 'Links'"),
        ({"encoding": "x"}, "unknown"),
    ]:
        with pytest.raises(CaptionerError, match=message):
            read_dataset(tmp_path / "x.csv", **choices | wrong)


def test_columns_without_a_header_are_chosen_by_number(tmp_path):
    folder_of(tmp_path, {"x.csv": "a.jpg,blurry,A dog\n"})
    assert read_references(tmp_path, caption_column="3") == {"a.jpg": ["A dog"]}


@pytest.mark.parametrize(
    ("written", "present", "found"),
    [
        (["beach/1.jpg", "park/2.jpg"], ["park/1.jpg", "park/2.jpg"], ["park/2.jpg"]),
        (["beach/1.jpg", "park/2.jpg"], ["1.jpg", "park/2.jpg"], ["park/2.jpg"]),
        (["beach/1.jpg", "beach/2.jpg"], ["old/beach/1.jpg", "beach/2.jpg"], ["beach/2.jpg"]),
        (["1.jpg", "day2/1.jpg"], ["day2/1.jpg"], ["day2/1.jpg"]),
        (["2023/x/1.jpg", "2024/x/2.jpg"], ["2024/x/1.jpg", "2024/x/2.jpg"], ["2024/x/2.jpg"]),
        (["C:/me/beach/1.jpg", "C:/me/park/2.jpg"], ["park/1.jpg", "park/2.jpg"], ["park/2.jpg"]),
        (["/old/pics/1.jpg", "/old/pics/2.jpg"], ["1.jpg", "2.jpg"], ["1.jpg", "2.jpg"]),
        (["BEACH/1.JPG", "beach/2"], ["beach/1.jpg", "beach/2.jpg"], ["beach/1.jpg", "beach/2.jpg"]),
        (["holiday/1.jpg", "holiday/x/1.jpg"], ["1.jpg", "x/1.jpg"], ["1.jpg", "x/1.jpg"]),
    ],
)
def test_a_caption_never_goes_to_another_folder(tmp_path, written, present, found):
    files = dict.fromkeys(present, "") | {"captions.csv": table([(name, "A dog") for name in written])}
    root = folder_of(tmp_path / "holiday", files)
    photos = read_dataset(root)
    assert [(photo.path, photo.captions) for photo in photos] == [(root / name, ("A dog",)) for name in found]


@pytest.mark.parametrize(
    "text",
    [
        "file_name,file_path,caption\n1.jpg,1.jpg,A dog\n1.jpg,day2/1.jpg,A cat",
        "folder,file,caption\n,1.jpg,A dog\nday2,1.jpg,A cat",
    ],
)
def test_a_folder_in_another_column_counts(tmp_path, text):
    photos = read_dataset(folder_of(tmp_path, {"1.jpg": "", "day2/1.jpg": "", "x.csv": text}))
    assert {photo.id: photo.captions for photo in photos} == {"1.jpg": ("A dog",), "day2/1.jpg": ("A cat",)}


def test_rival_files_are_named(tmp_path, capsys):
    folder_of(tmp_path, PHOTOS | {"mine.csv": CSV, "Images/a.txt": "Other words"})
    with pytest.raises(CaptionerError, match=r"mine.csv; the .txt files .* --caption-column .txt"):
        read_dataset(tmp_path)
    assert captions_of(read_dataset(tmp_path, caption_column=".txt")) == {"a.jpg": ("Other words",)}
    (tmp_path / "mine.csv").rename(tmp_path / "captions.csv")
    assert captions_of(read_dataset(tmp_path)) == EXPECTED
    assert "passing over the .txt files" in capsys.readouterr().err
    folder_of(tmp_path, {"captions.csv": 'image,caption\na.jpg,"open'})
    with pytest.raises(CaptionerError, match="never closed"):
        read_dataset(tmp_path)


def test_our_results_are_read_only_when_named(tmp_path):
    write_results(folder_of(tmp_path, PHOTOS) / "captions.json", ["a.jpg"], ["nonsense"])
    folder_of(tmp_path, {"out.jsonl": '{"image": "a.jpg", "caption": "nonsense", "confidence": 0.5}'})
    with pytest.raises(CaptionerError, match="a model's results"):
        read_dataset(tmp_path)
    assert captions_of(read_dataset(tmp_path / "captions.json")) == {"a.jpg": ("nonsense",)}
    assert captions_of(read_dataset(folder_of(tmp_path, {"mine.csv": CSV}))) == EXPECTED


def test_our_csv_is_trained_on_but_is_no_reference(tmp_path):
    folder_of(tmp_path, PHOTOS | {"captions.csv": "image,caption,confidence\na.jpg,A draft,0.5\n"})
    assert captions_of(read_dataset(tmp_path)) == {"a.jpg": ("A draft",)}
    folder_of(tmp_path, {"Images/a.txt": "By hand"})
    with pytest.raises(CaptionerError, match="several caption files"):
        read_dataset(tmp_path)
    assert read_references(tmp_path, results=tmp_path / "results.json") == {"a.jpg": ["By hand"]}
