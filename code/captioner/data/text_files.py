"""Turning users' files into text. chardet names the encoding, and an answer that is doubtful is refused."""

from collections.abc import Sequence
from pathlib import Path

import chardet
import regex

from captioner.console import notice
from captioner.errors import CaptionerError

REMEDY = "save it as UTF-8, or use --encoding"
WESTERN = "Windows-1252"  # by far the most common code page
LOW_CONFIDENCE = 0.1  # chardet's, for a line or two of text
CLOSE_SHARE = 0.7  # of the best confidence
ACCENTED_WORD = regex.compile(r"\w{0,12}[^\x00-\x7f][\w\x80-\U0010ffff]{0,12}")
# What the wrong code page makes of a word: cafŽ, ZŸrich, l„uft, ³¹ce, or a control code.
GARBLED = regex.compile(
    r"\p{Ll}(?![A-Z])\p{Lu}|\p{Lu}(?![A-Z])\p{Lu}\p{Ll}|[\x80-\x9f]"
    r"|[A-Za-z][^\x00-\x7f\p{Latin}\p{M}\s’´·–—…\xad][a-z]|[³¹§¶±ˆ˜]\p{Ll}|\p{Ll}[ˆ˜‚¡]"
)


class UnclearEncodingError(CaptionerError):
    """The file needs `--encoding`, or is not text."""


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text of a file as an editor or Excel saved it, with `\\n` between its lines."""
    text, guess = decode_file(path, encoding)
    if guess:
        notice(f"Read {path} {guess}.")
    return text


def decode_file(path: Path, encoding: str | None = None) -> tuple[str, str]:
    """As `read_text`, with words for the user if a code page had to be guessed, and else ""."""
    data = _content(path)
    name, guess = (encoding, "") if encoding else _detect(path, data)
    if guess:
        _check_one_encoding(path, data)
    return _decode(path, data, name), guess


def decode_files(paths: Sequence[Path], encoding: str | None = None) -> tuple[list[str], str]:
    """Short files of one dataset. A line says little about its code page, so they are judged together."""
    contents = {path: _content(path) for path in paths}
    legacy = {path: data for path, data in contents.items() if not (encoding or _is_unicode(data))}
    names = {path: encoding or _detect(path, contents[path])[0] for path in contents if path not in legacy}
    guess = ""
    if legacy:
        plain = [data for data in contents.values() if data.isascii() and b"\0" not in data]
        name, guess = _detect(next(iter(legacy)), b"\n".join([*legacy.values(), *plain[:100]]))
        for path, data in legacy.items():
            _check_one_encoding(path, data)
            names[path] = name
    return [_decode(path, contents[path], names[path]) for path in paths], guess


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CaptionerError(f"Cannot read {path}: {error.strerror}.") from error


def _decode(path: Path, data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    except LookupError:
        raise CaptionerError(f"--encoding: {encoding!r} is unknown. Try cp1252 or mac-roman.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise CaptionerError(f"{path}, line {line}: this is not text in {encoding}; {REMEDY}.") from None


def _detect(path: Path, data: bytes) -> tuple[str, str]:
    """The encoding, and words for the user if it is a code page."""
    data = data.replace(b"\x1b[", b"")  # a terminal's colours would make it count as binary
    best, *others = chardet.detect_all(
        data, ignore_threshold=True, max_bytes=len(data) + 1, prefer_superset=True
    )
    name = best["encoding"]
    if name is None:
        raise UnclearEncodingError(f"{path} does not seem to be text; if it is, {REMEDY}.")
    if name.lower().startswith("utf") or data.isascii():
        return name, ""
    words = ACCENTED_WORD.findall(data.decode(name, errors="replace"))
    garbled = [word for word in words if GARBLED.search(word)]
    rivals = [other["encoding"] for other in others if other["confidence"] > CLOSE_SHARE * best["confidence"]]
    could_be_western = best["confidence"] < LOW_CONFIDENCE and WESTERN in rivals
    differs = data.decode(WESTERN, errors="replace") != data.decode(name, errors="replace")
    if 4 * len(garbled) >= len(words) or (could_be_western and differs):
        _check_one_encoding(path, data)
        raise UnclearEncodingError(
            f"{path}: its encoding is unclear. As {name}, it has {(garbled or words)[0]!r}. "
            "Save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding mac-roman."
        )
    return name, f"as {name}, which gives {words[0]!r}; if that is wrong, {REMEDY}"


def _is_unicode(data: bytes) -> bool:
    """UTF-8, or UTF-16 with its zero bytes or its byte-order mark."""
    return _is_utf8(data) or b"\0" in data or data.startswith((b"\xff\xfe", b"\xfe\xff"))


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _check_one_encoding(path: Path, data: bytes) -> None:
    """A file that two programs have written to is right in no encoding."""
    first_line: dict[bool, int] = {}  # that is UTF-8, and that is not
    for number, line in enumerate(data.splitlines(), start=1):
        if not line.isascii():
            first_line.setdefault(_is_utf8(line), number)
    if len(first_line) > 1:
        raise CaptionerError(
            f"{path}, line {first_line[False]}: this line is not UTF-8, though line {first_line[True]} is. "
            "Retype its accented letters, and save the file as UTF-8."
        )
