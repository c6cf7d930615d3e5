"""`captioner caption` into a CSV file and sidecars."""

import csv
import io
import json
import shutil
import subprocess
import zipfile

import pytest

from captioner import Captioner, console
from captioner.data.export import Row, sidecar_zip
from captioner.data.readers import read_photos
from stand_in import StandIn, caption_of, write_photo

needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="there is no exiftool on PATH")
FOREIGN_XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="Another program">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
 <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4" xmp:Label="a&#xA;b"/>
 <rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/" {attribute}>
  <dc:subject><rdf:Bag><rdf:li>café</rdf:li></rdf:Bag></dc:subject>
  {element}
 </rdf:Description>
</rdf:RDF></x:xmpmeta>"""
TRANSLATED = """<dc:description><rdf:Alt><rdf:li xml:lang="de">Ein Hund</rdf:li>
<rdf:li xml:lang="x-default">Old</rdf:li></rdf:Alt></dc:description>"""


@pytest.fixture(autouse=True)
def model(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr(Captioner, "load", lambda _: StandIn())


def exif_tags(path):
    output = subprocess.check_output(["exiftool", "-json", "-G1", "-XMP:all", "-validate", path])
    return json.loads(output)[0]


def table(path):
    return list(csv.reader(io.StringIO(path.read_text(encoding="utf-8-sig"))))


def texts(folder):
    return {path.name: path.read_text(encoding="utf-8").strip() for path in folder.glob("*.txt")}


def test_json_has_the_prefix_and_the_confidence(command, tmp_path):
    photo = write_photo(tmp_path / "a.png", 51)
    line = {"image": str(photo), "caption": f"ohwx, {caption_of(51)}", "confidence": 0.2}
    for prefix in ("ohwx,", "ohwx, "):
        assert json.loads(command("caption", photo, "--json", "--prefix", prefix)[1]) == line


@pytest.mark.parametrize("place", ["photos/captions.csv", "captions.csv", "elsewhere/captions.csv"])
def test_training_reads_the_csv_back_unchanged(command, tmp_path, place):
    names = ["=1+1.png", "one/a.png", "two/a.png", "犬, café; 1.png"]
    photos = [write_photo(tmp_path / "photos" / name, red) for red, name in enumerate(names)]
    prefix = '=HYPERLINK("é"),'
    assert command("caption", tmp_path / "photos", "--csv", tmp_path / place, "--prefix", prefix)[0] == 0

    read = {photo.path: photo.captions for photo in read_photos(tmp_path / place)}
    assert read == {photo: (f"{prefix} {caption_of(red)}",) for red, photo in enumerate(photos)}
    assert (tmp_path / place).read_bytes().startswith(b"\xef\xbb\xbfimage,caption,confidence\r\n")
    assert not any(cell.startswith("=") for row in table(tmp_path / place) for cell in row)


def test_a_csv_is_replaced_only_until_someone_corrects_it(command, tmp_path):
    arguments = "caption", write_photo(tmp_path / "a.png"), "--csv", (path := tmp_path / "captions.csv")
    assert command(*arguments)[0] == command(*arguments, "--prefix", "New:")[0] == 0
    path.write_bytes(corrected := path.read_bytes().replace(b"dog", b"cat"))
    code, out, err = command(*arguments)
    assert (code, out, "--overwrite" in err, path.read_bytes()) == (1, "", True, corrected)
    assert command(*arguments, "--overwrite")[0] == 0
    assert table(path)[1] == ["a.png", caption_of(0), "0.00"]


def test_a_csv_never_replaces_a_photo_and_a_failed_job_keeps_the_old_one(command, tmp_path):
    photo, other = write_photo(tmp_path / "a.png"), write_photo(tmp_path / "b.png")
    before = other.read_bytes()
    assert command("caption", photo, "--csv", other, "--overwrite")[0] == 1
    assert other.read_bytes() == before
    command("caption", photo, "--csv", tmp_path / "out.csv")
    photo.write_bytes(b"no image")
    assert command("caption", photo, "--csv", tmp_path / "out.csv")[0] == 1
    assert table(tmp_path / "out.csv")[1][1] == caption_of(0)


@pytest.mark.parametrize("kind", ["txt", "xmp"])
def test_an_interrupted_job_goes_on_where_it_stopped(command, monkeypatch, tmp_path, kind):
    photos = [write_photo(tmp_path / f"{red}.png", red) for red in range(4)]
    before = [photo.read_bytes() for photo in photos]
    arguments = "caption", tmp_path, "--sidecar", kind, "--csv", tmp_path / "all.csv"

    class Interrupted(StandIn):
        def encode(self, images):
            yield from super().encode(images[:2])
            raise KeyboardInterrupt

    monkeypatch.setattr(Captioner, "load", lambda _: Interrupted())
    assert command(*arguments)[0] == 130
    monkeypatch.setattr(Captioner, "load", lambda _: StandIn("cat"))
    code, out, err = command(*arguments)
    assert (code, len(out.splitlines()), "Skipping 2" in err) == (0, 2, True)
    expected = [caption_of(red, animal="dog" if red < 2 else "cat") for red in range(4)]
    assert [row[1] for row in table(tmp_path / "all.csv")[1:]] == expected
    assert [photo.read_bytes() for photo in photos] == before
    assert len(list(tmp_path.iterdir())) == 9


def test_a_text_sidecar_is_replaced_only_on_request(command, tmp_path):
    write_photo(tmp_path / "a.b.png")
    (tmp_path / "a.b.txt").write_text("Mine")
    assert command("caption", tmp_path, "--sidecar", "txt")[:2] == (0, "")
    assert texts(tmp_path) == {"a.b.txt": "Mine"}
    assert command("caption", *tmp_path.iterdir(), "--sidecar", "txt", "--overwrite")[0] == 0
    assert texts(tmp_path) == {"a.b.txt": caption_of(0)}


def test_photos_of_one_stem_get_a_sidecar_each(command, tmp_path):
    photos = [write_photo(tmp_path / name, red) for red, name in enumerate(["A.jpg", "a.png", "b.png"])]
    assert "A.jpg.txt" in command("caption", photos[0], "--sidecar", "txt")[2]
    command("caption", tmp_path, "--sidecar", "txt")
    assert texts(tmp_path).keys() == {"A.jpg.txt", "a.png.txt", "b.txt"}
    assert [photo.captions for photo in read_photos(tmp_path)] == [(caption_of(red),) for red in range(3)]

    write_photo(tmp_path / "b.jpg")
    code, _, err = command("caption", tmp_path, "--sidecar", "txt")
    assert (code, "rename it to b.png.txt" in err, len(texts(tmp_path))) == (1, True, 3)


@needs_exiftool
def test_exiftool_finds_the_description_and_the_alt_text(command, tmp_path):
    command("caption", write_photo(tmp_path / "a.png"), "--sidecar", "xmp", "--prefix", "<b> & 犬\x1b")
    tags = exif_tags(tmp_path / "a.xmp")
    assert (
        tags["XMP-dc:Description"] == tags["XMP-iptcCore:AltTextAccessibility"] == f"<b> & 犬 {caption_of(0)}"
    )
    assert tags["ExifTool:Validate"] == "OK"


@needs_exiftool
@pytest.mark.parametrize(
    ("name", "attribute", "element"),
    [("a.xmp", "", TRANSLATED), ("a.png.xmp", 'dc:description="Old"', ""), ("a.XMP", "", "")],
    ids=["translated", "attribute", "absent"],
)
def test_overwriting_xmp_changes_our_fields_alone(command, tmp_path, name, attribute, element):
    path = tmp_path / name
    path.write_text(FOREIGN_XMP.format(attribute=attribute, element=element), encoding="utf-8")
    ours = dict.fromkeys(["XMP-dc:Description", "XMP-iptcCore:AltTextAccessibility"], caption_of(0))
    expected = exif_tags(path) | ours
    assert command("caption", write_photo(tmp_path / "a.png"), "--sidecar", "xmp", "--overwrite")[0] == 0
    assert exif_tags(path) == expected


def test_a_damaged_xmp_file_is_left_alone_and_the_rest_are_done(command, tmp_path):
    write_photo(tmp_path / "a.png")
    write_photo(tmp_path / "b.png")
    (tmp_path / "a.xmp").write_text("<x:xmpmeta")
    code, _, err = command("caption", tmp_path, "--sidecar", "xmp", "--overwrite")
    assert (code, "a.xmp was left alone" in err) == (1, True)
    assert (tmp_path / "a.xmp").read_text() == "<x:xmpmeta"
    assert caption_of(0) in (tmp_path / "b.xmp").read_text(encoding="utf-8")


def test_a_zip_keeps_folders_and_stays_inside_them():
    rows = [
        Row(name, "Two\nlines") for name in ("trip/a.jpg", "trip/a.png", "a.jpg", "../..\\b.jpg", "/c.jpg")
    ]
    with zipfile.ZipFile(io.BytesIO(sidecar_zip(rows, "txt"))) as archive:
        assert archive.namelist() == ["trip/a.jpg.txt", "trip/a.png.txt", "a.txt", "b.txt", "c.txt"]
        assert archive.read("a.txt") == b"Two lines\n"


def test_a_log_gets_the_time_left_without_the_time_of_loading(monkeypatch, capsys):
    clock = iter([0, 100, 104, 108, 112])
    with monkeypatch.context() as patch:
        patch.setattr(console.time, "monotonic", lambda: next(clock))
        list(console.progress(range(4), "Captioning", total=32))
    assert capsys.readouterr().err == "Captioning: 2/32, 0:02:00 left\n"
