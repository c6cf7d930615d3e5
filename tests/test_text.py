"""Turning users' files into text, and Turkish capitals."""

import pytest

from captioner.data.text import sentence, split_words
from captioner.data.text_files import read_text
from captioner.errors import CaptionerError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("caption", ["A café", "It costs £5", "It’s a dog", "Größe", "Un niño pequeño"])
def test_short_western_files(tmp_path, caption, encoding):
    text = f"image,caption\n1.jpg,Two children play in the park.\n2.jpg,{caption}\n"
    (tmp_path / "x.csv").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_text(tmp_path / "x.csv") == text


@pytest.mark.parametrize(
    ("encoding", "above", "caption"),
    [
        *(("cp1252", "", text) for text in ("A café", "It’s a dog", "Größe", "A piñata hangs from a tree.")),
        *(("mac-roman", "A man rides.\n" * 9, text) for text in ("A café", "A tram in Zürich", "Größe")),
    ],
)
def test_a_doubtful_code_page_never_alters_a_caption(tmp_path, encoding, above, caption):
    text = f"image,caption\n{above}1.jpg,{caption}\n"
    (path := tmp_path / "x.csv").write_bytes(text.encode(encoding))
    try:
        outcome = read_text(path)
    except CaptionerError as error:
        outcome = str(error)
    assert outcome == text or "--encoding" in outcome
    assert read_text(path, encoding) == text


def test_turkish_capitals():
    assert split_words("İki ırmak") == split_words("i\u0307ki ırmak") == ["iki", "ırmak"]
    assert split_words("Irmak akıyor") == ["ırmak", "akıyor"]
    assert split_words("I see İzmir") == ["i", "see", "izmir"]
    assert [sentence("iki ırmak"), sentence("in a park")] == ["İki ırmak.", "In a park."]
