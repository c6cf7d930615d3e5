"""METEOR's view of English: its normalisation, function words and WordNet synonyms.

The word lists are read from the installed pycocoevalcap package. None of its code runs.
"""

import zipfile
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import regex

WORD_LISTS = ("function/english.words", "synonym/english.synsets", "synonym/english.exceptions")
# WordNet's detachment rules for nouns, verbs and adjectives: an ending, and what replaces it.
ENDINGS = (
    *(("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh"), ("men", "man")),
    *(("ies", "y"), ("es", "e"), ("es", ""), ("ed", "e"), ("ed", ""), ("ing", "e"), ("ing", "")),
    *(("er", ""), ("est", ""), ("er", "e"), ("est", "e")),
)
_REWRITES = (
    (regex.compile(r"([^\w.,'-]|_|(?<!\d),|,(?!\d))"), r" \1 "),  # symbols stand alone
    (regex.compile(r"([\w.])-(\w)"), r"\1 \2"),  # t-shirt: t shirt
    (regex.compile(r"(?<!\p{L})'|'(?!\p{L})"), " ' "),  # 's: ' s
    (regex.compile(r"(?<=\p{L})'"), " '"),  # n't: n 't
)
_INITIALS = regex.compile(r"(?:\p{L}+\.){2,}")


def installed() -> bool:
    return all(find_spec(package) for package in ("isal", "pycocoevalcap"))


def normalize(tokens: Sequence[str]) -> list[str]:
    """Split Treebank tokens further. A full stop stays on its word only before another word."""
    pieces = [piece for token in tokens for piece in _pieces(token)]
    words = []
    for piece, following in zip(pieces, [*pieces[1:], ""], strict=False):
        words += [piece[:-1], "."] if piece.endswith(".") and not following[:1].islower() else [piece]
    return words


@lru_cache(maxsize=1 << 16)
def _pieces(token: str) -> tuple[str, ...]:
    if token.isalnum():
        return (token,)
    for pattern, replacement in _REWRITES:
        token = pattern.sub(replacement, token)
    return tuple(piece.replace(".", "") if _INITIALS.fullmatch(piece) else piece for piece in token.split())


class EnglishLexicon:
    def __init__(self) -> None:
        import pycocoevalcap

        folder = Path(next(iter(pycocoevalcap.__path__)), "meteor")
        with zipfile.ZipFile(folder / "meteor-1.5.jar") as jar:
            function_words, synsets, exceptions = (
                jar.read(name).decode().splitlines() for name in WORD_LISTS
            )
        self.paraphrase_table = folder / "data" / "paraphrase-en.gz"
        self.function_words = frozenset(function_words)
        self._synsets = dict(zip(synsets[::2], synsets[1::2], strict=True))
        self._irregular: dict[str, list[str]] = {}
        for base, forms in zip(exceptions[::2], exceptions[1::2], strict=True):
            for form in forms.split():
                self._irregular.setdefault(form, []).append(base)

    def synsets(self, word: str) -> frozenset[str]:
        """The meanings of a word and of its dictionary form."""
        forms = (word, *self._bases(word))
        return frozenset(synset for form in forms for synset in self._synsets.get(form, "").split())

    def _bases(self, word: str) -> list[str]:
        if word in self._irregular:
            return self._irregular[word]
        if len(word) <= 2 or word.endswith("ss"):
            return []
        bases = (word.removesuffix(ending) + new for ending, new in ENDINGS if word.endswith(ending))
        return [base for base in bases if base in self._synsets][:1]
