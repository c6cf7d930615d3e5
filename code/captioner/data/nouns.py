"""A list of things that a model may name, whether or not a training caption holds them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from captioner.data.text import split_words

LONGEST_NAME = 4  # words


class Noun(NamedTuple):
    name: str
    plural: str
    broader: str  # another noun's name, or empty: what to say when the model is unsure of this one
    frequency: float = 0.0  # on the Zipf scale, where "dog" has 5; of two that fit, the commoner is said


class Mention(NamedTuple):
    """A noun in a caption's tokens."""

    noun: int
    begin: int
    end: int
    is_plural: bool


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

    def find(self, tokens: Sequence[str]) -> Iterator[Mention]:
        """From left to right, and of "teddy" and "teddy bear" the longer."""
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


def standing_alone(mentions: Sequence[Mention]) -> list[Mention]:
    """Those that touch no other. In "a pizza box", neither word names the thing by itself."""
    begins, ends = {mention.begin for mention in mentions}, {mention.end for mention in mentions}
    return [mention for mention in mentions if mention.end not in begins and mention.begin not in ends]
