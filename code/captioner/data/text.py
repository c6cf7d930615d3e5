"""Users' text files, and captions as lists of words."""

from pathlib import Path

from charset_normalizer import from_bytes

from captioner.errors import CaptionerError

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "cp932", "gb18030", "cp949"]


def read_text(path: Path) -> str:
    """The text of a file in whatever encoding it was saved, with `\\n` between its lines."""
    try:
        match = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS).best()
    except OSError as error:
        raise CaptionerError(f"Cannot read {path}: {error.strerror}.") from error
    if match is None:
        raise CaptionerError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    return str(match).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
