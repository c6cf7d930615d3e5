"""Captions as lists of words, and back."""

import html
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

import regex

MAX_WORDS = 1000  # of one caption
MAX_CHARACTERS = 20 * MAX_WORDS  # for scripts that put no spaces between words
CONTROL_CODES = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x1b\ufeff]")

START = r"(?:startseq\b|<\|?(?:s|start|sos|bos|startseq|startoftext)\|?>|\[(?:start|sos|bos|cls)\])"
END = r"(?:\bendseq|</s>|<\|?(?:e|end|eos|stop|pad|endseq|endoftext)\|?>|\[(?:end|eos|sep|pad)\])"
MARKERS = re.compile(rf"^(?:\s*{START})+\s*|(?<!\s)(?:\s*{END})+\s*\.?\s*$|^(?:\s*{END})+$", re.IGNORECASE)
# Ordinary words are markers only where they stand around caption after caption.
WORD_MARKERS = (
    *((f"start{rest}", f"end{rest}") for rest in ("", "ofseq", "cap", "sen")),
    ("sos", "eos"),
    ("bos", "eos"),
    ("ssss", "eeee"),
)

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


def without_markers(captions: Sequence[str]) -> list[str]:
    """Captions without the start and end markers that were put around them for another model."""
    pairs = {(caption.partition(" ")[0], caption.rpartition(" ")[2]) for caption in captions[:100] if caption}
    if len(pairs) == 1 and tuple(map(str.lower, pair := pairs.pop())) in WORD_MARKERS:
        captions = [caption.removeprefix(f"{pair[0]} ").removesuffix(f" {pair[1]}") for caption in captions]
    return [
        MARKERS.sub("", text) if "<" in text or "[" in text or "seq" in text.lower() else text
        for text in captions
    ]


def is_turkish(texts: Sequence[str]) -> bool:
    """Whether many of `texts` have Turkish letters. In Turkish, `I` is the capital of a dotless i."""
    return 4 * sum("ı" in text or "ğ" in text for text in texts) > len(texts)


def lower_case(text: str) -> str:
    """As `str.lower`, except that `İ` becomes `i` with no second dot."""
    return text.lower().replace("i\u0307", "i")


def strip_markup(text: str) -> str:
    """The text without HTML tags, and with entities such as `&amp;` written as their characters."""
    if "&" in text:
        text = ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return MARKUP.sub(" ", text) if "<" in text else text


def split_words(text: str, ascii: bool = False) -> list[str]:
    """Lower-case words without markup or punctuation. `dog's` and `dog 's` both give `dog`, `'s`."""
    text = strip_markup(text)
    text = lower_case(text.replace("I", "ı") if "I" in text and is_turkish([text]) else text)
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
    capital = "İ" if text[0] == "i" and is_turkish([text]) else text[0].title()
    text = capital + text[1:]
    if text.endswith((".", "!", "?", "。", "।")):
        return text
    script = unicodedata.name(text[-1], "").partition(" ")[0].partition("-")[0]
    return text + FULL_STOPS.get(script, ".")
