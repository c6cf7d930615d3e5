"""Penn Treebank tokens, lower-cased and without punctuation, as the COCO caption benchmark scores them."""

import html
import unicodedata
from functools import lru_cache

import regex

from captioner.data.text import LOOK_ALIKES, UNSPACED, lower_case

_LETTER = rf"(?:(?!{UNSPACED})[\p{{L}}\p{{M}}\u200c\u200d])"
_ALNUM = rf"(?:{_LETTER}|\d)"
_PART = rf"(?:[dol]'(?={_ALNUM}{{2}}))?{_ALNUM}+"
_ABBREVIATIONS = (
    "mr|mrs|ms|dr|prof|jr|sr|st|mt|ft|ave|blvd|rd|sq|etc|vs|inc|co|corp|ltd|bros|dept|gen|col|lt|sgt|capt|gov"
    "|rev|jan|feb|mar|apr|jun|jul|aug|sep|sept|oct|nov|dec|mon|tue|wed|thu|fri|calif|fla|ky"
)
# It is slow to compile, so that waits until a score needs it.
_TOKEN = rf"""(?V1xi)
      </?[a-z]+>                                                  # <unk>
    | https?://[!-~]*[a-z\d/] | [a-z\d._]{{1,64}}@[a-z\d.]*[a-z\d]  # addresses
    | (?:{_ABBREVIATIONS}|[a-z](?:\.[a-z])*)\.(?!{_LETTER})       # st.  u.s.
    | (?:can(?=not\b) | (?:gon|wan)(?=na\b) | got(?=ta\b) | (?:gim|lem)(?=me\b))
    | [a-z]+(?=n't\b) | n't\b | '(?:s|d|m|ll|re|ve|em|\d0s)\b | 'n' | ma'am | y'(?=all)
    | (?-i:[A-Z]+(?:&[A-Z]+)+)                                    # AT&T
    | [\#@]{_LETTER}+
    | [-+]?\d*(?:[.,:]\d+)+(?:-{_ALNUM}+)* | [-+]\d+              # 1,000  5:30  1.5-inch
    | {_LETTER}{_ALNUM}*(?:[.!?]{_LETTER}{_ALNUM}*)+              # site.com
    | {_PART}(?:[-_/]{_PART})*                                    # t-shirt  and/or  o'clock
    | (?:{UNSPACED})\p{{M}}*                                      # a letter of a script without spaces
    | [?!]+ | -+ | \.+ | [^\p{{C}}]
    """
_PUNCTUATION = regex.compile(r"[?!`]|[-.]+|[\p{P}--[#%&*/@\\_]]", regex.VERSION1)
_SPELLINGS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
_SPELLINGS |= {"£": "#", "€": "$", "½": "1/2", "¼": "1/4", "¾": "3/4"}
_ENTITY = regex.compile(r"&(?:amp|lt|gt|quot|apos|nbsp);")


def tokenize(text: str) -> list[str]:
    return [token for chunk in text.split() for token in _split(chunk)]


@lru_cache(maxsize=1 << 16)
def _split(chunk: str) -> tuple[str, ...]:
    """The tokens of text without spaces. Brackets stay, since the benchmark keeps them."""
    chunk = unicodedata.normalize("NFC", _ENTITY.sub(lambda entity: html.unescape(entity[0]), chunk))
    found = regex.findall(_TOKEN, chunk.translate(LOOK_ALIKES))
    tokens = (_SPELLINGS.get(token, lower_case(token)) for token in found)
    return tuple(token for token in tokens if not _PUNCTUATION.fullmatch(token))
