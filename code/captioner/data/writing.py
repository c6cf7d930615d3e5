"""How captions are written: the punctuation between their words, and the case of each word."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import regex

from captioner.data.text import WORD, is_unspaced, split_words, strip_markup

STOPS = frozenset(".!?。！？।")
OPENING = frozenset("([“«¿¡#@$£€")  # no space follows these
CLOSING = STOPS | frozenset(",;:)]”»%،")  # no space precedes these
TIGHT = frozenset("/_，、：；。！？")  # neither
SPACED = frozenset("&+|-–—")
QUOTE = '"'  # opens and closes in turn
MARKS = OPENING | CLOSING | TIGHT | SPACED | {QUOTE}
PARTNERS = {"(": ")", "[": "]", "“": "”", "«": "»", QUOTE: QUOTE}

# The hyphen of "t-shirt" and the point of "3.5" belong to their words.
INSIDE_A_WORD = r"(?<=[\w\p{M}])-\w|(?<=\d)[.,:]\d"
MARK = regex.compile(rf"(?!{INSIDE_A_WORD})([{regex.escape(''.join(sorted(MARKS)))}])")


def split_tokens(text: str, ascii: bool = False) -> list[str]:
    """The lower-case words of a caption and the marks between them. Its last full stop is left out."""
    tokens: list[str] = []
    for part in MARK.split(strip_markup(text)):
        if part not in MARKS:
            tokens += split_words(part, ascii)
        elif tokens[-1:] != [part] and (part.isascii() or not ascii):
            tokens.append(part)
    while tokens and tokens[-1] in STOPS | SPACED | {",", ";", ":"}:
        tokens.pop()
    return tokens


def count_spellings(captions: Iterable[str]) -> dict[str, Counter[str]]:
    """For each lower-case word, how often the captions write it in each way."""
    written: Counter[str] = Counter()
    for caption in captions:
        if caption.isupper():  # shouting says nothing of a word's own case
            continue
        opens_sentence = True
        for part in MARK.split(strip_markup(caption)):
            words = WORD.findall(part)
            capital_proves_nothing = opens_sentence and words and words[0] == words[0].capitalize()
            written.update(words[1:] if capital_proves_nothing else words)
            opens_sentence = part in STOPS or (opens_sentence and not words)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for spelling, count in written.items():
        spellings["".join(split_words(spelling))][spelling] = count
    return spellings


def punctuate(tokens: Sequence[tuple[str, list[int]]]) -> list[tuple[str, list[int]]]:
    """Attach the marks to their words. Each token comes with its positions, and so does each result."""
    unpaired = _unpaired([text for text, _ in tokens])
    words: list[tuple[str, list[int]]] = []
    joins_next, quoting, previous = False, False, ""
    for index, (text, positions) in enumerate(tokens):
        if index in unpaired:
            continue
        opens = text in OPENING or (text == QUOTE and not quoting)
        closes = text in CLOSING or (text == QUOTE and quoting)
        quoting ^= text == QUOTE
        shown = text[0].title() + text[1:] if previous in STOPS else text
        if words and (joins_next or closes or text in TIGHT):
            words[-1] = (words[-1][0] + shown, words[-1][1] + positions)
        else:
            words.append((shown, positions))
        joins_next = opens or (text in TIGHT and not is_unspaced(previous))
        previous = text
    return words


def _unpaired(tokens: Sequence[str]) -> set[int]:
    """The places of brackets and quotes that lack their partner, which a decoder can forget."""
    waiting: list[int] = []
    stray = set()
    for index, token in enumerate(tokens):
        if waiting and token == PARTNERS[tokens[waiting[-1]]]:
            waiting.pop()
        elif token in PARTNERS:
            waiting.append(index)
        elif token in PARTNERS.values():
            stray.add(index)
    return stray.union(waiting)
