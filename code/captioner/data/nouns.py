"""A list of things that a model may name, whether or not a training caption holds them."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from captioner.data.text import read_text, split_words
from captioner.errors import CaptionerError

LONGEST_NAME = 4  # words


class Noun(NamedTuple):
    name: str
    plural: str
    broader: str  # another noun's name, or empty: what to say when the model is unsure of this one


class Mention(NamedTuple):
    """A noun in a caption's tokens."""

    noun: int
    begin: int
    end: int
    is_plural: bool


def read_nouns(path: Path) -> list[Noun]:
    """From a CSV file with the column `noun`, and perhaps `plural` and `broader`."""
    rows = csv.DictReader(io.StringIO(read_text(path)), restval="", skipinitialspace=True)
    rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
    if "noun" not in rows.fieldnames:
        raise CaptionerError(
            f"{path} has no column `noun`, only {rows.fieldnames}. "
            "Begin it with the line: noun,plural,broader"
        )
    nouns: dict[str, Noun] = {}
    for row in rows:
        name, plural, broader = (row.get(column, "").strip() for column in ("noun", "plural", "broader"))
        if name in nouns:
            raise CaptionerError(f"{path}, line {rows.line_num}: {name!r} is listed twice. Keep one.")
        if name:
            nouns[name] = Noun(name, plural or name, broader)
    if not nouns:
        raise CaptionerError(f"{path} lists no noun. Add one a line.")
    for noun in nouns.values():
        _check_broader(noun, nouns, path)
    return list(nouns.values())


def _check_broader(noun: Noun, nouns: dict[str, Noun], path: Path) -> None:
    met = {noun.name}
    while noun.broader:
        if noun.broader not in nouns:
            raise CaptionerError(f"{path}: {noun.broader!r} is broader than {noun.name!r}. List it too.")
        if noun.broader in met:
            raise CaptionerError(f"{path}: {noun.broader!r} is broader than itself. Break that circle.")
        noun = nouns[noun.broader]
        met.add(noun.name)


def lineages(nouns: Sequence[Noun]) -> list[list[int]]:
    """For each noun, its own index and then those of its ever broader terms."""
    index = {noun.name: i for i, noun in enumerate(nouns)}

    def lineage(i: int) -> list[int]:
        return [i, *(lineage(index[nouns[i].broader]) if nouns[i].broader else [])]

    return [lineage(i) for i in range(len(nouns))]


class MentionFinder:
    def __init__(self, nouns: Sequence[Noun]) -> None:
        plurals = {tuple(split_words(noun.plural)): (i, True) for i, noun in enumerate(nouns)}
        self._forms = plurals | {tuple(split_words(noun.name)): (i, False) for i, noun in enumerate(nouns)}
        self._first_words = {form[0] for form in self._forms if form}

    def find(self, tokens: Sequence[str]) -> list[Mention]:
        """The nouns that stand alone. In "a pizza box", neither word names the thing by itself."""
        mentions = list(self._longest_matches(tokens))
        begins, ends = {mention.begin for mention in mentions}, {mention.end for mention in mentions}
        return [mention for mention in mentions if mention.end not in begins and mention.begin not in ends]

    def _longest_matches(self, tokens: Sequence[str]) -> Iterator[Mention]:
        covered = 0
        for begin, token in enumerate(tokens):
            if begin < covered or token not in self._first_words:
                continue
            for end in range(min(begin + LONGEST_NAME, len(tokens)), begin, -1):
                if form := self._forms.get(tuple(tokens[begin:end])):
                    noun, is_plural = form
                    yield Mention(noun, begin, end, is_plural)
                    covered = end
                    break
