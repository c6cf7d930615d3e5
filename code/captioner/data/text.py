"""Users' text files, and captions as lists of words."""

import html
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import regex
from charset_normalizer import from_bytes

from captioner.console import notice
from captioner.errors import CaptionerError

# A short file fits many legacy code pages equally well, so only Excel's Western one is a candidate.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]

ENTITY = regex.compile(r"&#?\w{1,30};")
MARKUP = regex.compile(
    r"<!--.*?-->|<(script|style)\b.*?</\1>|</?[a-z][a-z0-9]*(?:\s[^<>=]*=[^<>]*)?\s*/?>",
    regex.DOTALL | regex.IGNORECASE,
)
# Scripts without spaces: each letter, with its marks, counts as a word.
UNSPACED = r"(?=[\p{L}\p{N}])[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u30fc]"
LETTERS = rf"(?:(?!{UNSPACED})[\p{{L}}\p{{N}}][\p{{M}}\u200c\u200d]*)+"
CLITICS = ("'s", "'t", "'d", "'m", "'re", "'ve", "'ll")
CLITIC = rf"(?:{'|'.join(CLITICS)})(?!{LETTERS}|')"
JOINT = rf"(?:-|(?!{CLITIC})'|(?<=\d)[.,:](?=\d))"  # t-shirt, o'clock, 3.5
WORD = regex.compile(rf"{CLITIC}|{LETTERS}(?:{JOINT}{LETTERS})*|{UNSPACED}\p{{M}}*")
UNSPACED_LETTER = regex.compile(UNSPACED)
LOOK_ALIKES = str.maketrans({"’": "'", "´": "'", "‐": "-", "‑": "-", "\u00ad": ""})
ASCII_SPELLINGS = str.maketrans({"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i"})
SPLIT_NEGATION = regex.compile(r" n ?'t\b")
NOT_ALPHANUMERIC = regex.compile(r"[^a-z0-9]+")
FULL_STOPS = {"CJK": "。", "HIRAGANA": "。", "KATAKANA": "。", "DEVANAGARI": "।", "BENGALI": "।", "THAI": ""}


def read_text(path: Path) -> str:
    """The text of a file as an editor or Excel saved it, with `\\n` between its lines."""
    try:
        matches = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=0.5)
    except OSError as error:
        raise CaptionerError(f"Cannot read {path}: {error.strerror}.") from error
    if not matches:
        raise CaptionerError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    match = min(matches, key=lambda match: match.encoding == "cp1252")
    if match.encoding == "cp1252":
        notice(f"Read {path} as Windows-1252. If its language is not Western European, save it as UTF-8.")
    return str(match).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def strip_markup(text: str) -> str:
    """The text without HTML tags, and with entities such as `&amp;` written as their characters."""
    if "&" in text:
        text = ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return MARKUP.sub(" ", text) if "<" in text else text


def split_words(text: str, ascii: bool = False) -> list[str]:
    """Lower-case words without markup or punctuation. `dog's` and `dog 's` both give `dog`, `'s`."""
    text = strip_markup(text).lower()
    if "'t" in text:
        text = SPLIT_NEGATION.sub("n't", text)
    return [word for chunk in text.split() for word in _chunk_words(chunk, ascii)]


@lru_cache(maxsize=2**16)
def _chunk_words(chunk: str, ascii: bool) -> list[str]:
    chunk = unicodedata.normalize("NFC", chunk.translate(LOOK_ALIKES))
    words = WORD.findall(chunk)
    if ascii:
        spelt = unicodedata.normalize("NFKD", " ".join(words).translate(ASCII_SPELLINGS)).lower()
        return WORD.findall(spelt.encode("ascii", errors="ignore").decode())
    return words


def course_words(text: str) -> list[str]:
    """The course's rule: lower-case ASCII words of two or more letters."""
    return [word for word in NOT_ALPHANUMERIC.split(text.lower()) if len(word) > 1 and word.isalpha()]


def is_unspaced(text: str) -> bool:
    """Whether `text` begins in a script that puts no spaces between words."""
    return not text.isascii() and UNSPACED_LETTER.match(text) is not None


def join_words(words: Iterable[str]) -> str:
    """The inverse of `split_words`, short of case and punctuation."""
    parts, attached = [], True
    for word in words:
        unspaced = is_unspaced(word)
        parts.append(word if attached or unspaced or word in CLITICS else f" {word}")
        attached = unspaced
    return "".join(parts)


def sentence(text: str) -> str:
    """A decoded caption as people write it, with a capital and its script's full stop."""
    text = text.strip()
    if not text:
        return text
    text = text[0].title() + text[1:]
    if text.endswith((".", "!", "?", "。", "।")):
        return text
    script = unicodedata.name(text[-1], "").partition(" ")[0].partition("-")[0]
    return text + FULL_STOPS.get(script, ".")
