"""Every way in which words of a candidate and of a reference may be matched."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from captioner.metrics.meteor.english import EnglishLexicon
from captioner.metrics.meteor.paraphrases import LONGEST_PHRASE, paraphrases_among
from captioner.metrics.meteor.stemmer import stem

EXACT, STEM, SYNONYM, PARAPHRASE = range(4)

Words = Sequence[str]
Span = tuple[int, int]
Spans = dict[str, list[Span]]  # where each phrase occurs in a sentence


class Match(NamedTuple):
    stage: int
    start: int  # in the candidate
    end: int
    reference_start: int
    reference_end: int


class Matcher:
    """Knows how the words and phrases of a given set of sentences are related."""

    def __init__(self, sentences: Sequence[Words], english: EnglishLexicon) -> None:
        vocabulary = {word for sentence in sentences for word in sentence}
        self._stem = {word: stem(word) for word in vocabulary}
        self._synsets = {word: english.synsets(word) for word in vocabulary}
        self._paraphrases = paraphrases_among(_phrases(sentences), english.paraphrase_table)
        self._listed = set(self._paraphrases).union(*self._paraphrases.values())
        self._beginnings = {
            phrase.rsplit(" ", cut)[0] for phrase in self._listed for cut in range(1, phrase.count(" ") + 1)
        }

    def matches(self, candidate: Words, references: Sequence[Words]) -> Iterator[list[Match]]:
        """The matches with each reference in turn."""
        related = {word: self._related(word, candidate) for word in set().union(*references)}
        ours = self._spans(candidate)
        for reference in references:
            found = [
                Match(stage, place, place + 1, there, there + 1)
                for there, word in enumerate(reference)
                for stage, place in related[word]
            ]
            theirs = self._spans(reference)
            found += [Match(PARAPHRASE, *here, *there) for there, here in self._paraphrased(theirs, ours)]
            found += [Match(PARAPHRASE, *here, *there) for here, there in self._paraphrased(ours, theirs)]
            yield [match for match in found if match.stage == EXACT] if candidate == reference else found

    def _related(self, word: str, candidate: Words) -> list[tuple[int, int]]:
        """The stage and the place of each word of `candidate` that matches `word`."""
        found = []
        own_stem, unrelated = self._stem[word], self._synsets[word].isdisjoint
        for place, other in enumerate(candidate):
            if other == word:
                found.append((EXACT, place))
                continue
            if self._stem[other] == own_stem:
                found.append((STEM, place))
            if not unrelated(self._synsets[other]):
                found.append((SYNONYM, place))
        return sorted(found)

    def _spans(self, sentence: Words) -> Spans:
        spans: Spans = {}
        for start, phrase in enumerate(sentence):
            for end in range(start + 1, len(sentence) + 1):
                if phrase in self._listed:
                    spans.setdefault(phrase, []).append((start, end))
                if end == len(sentence) or phrase not in self._beginnings:
                    break
                phrase = f"{phrase} {sentence[end]}"
        return spans

    def _paraphrased(self, sources: Spans, targets: Spans) -> list[tuple[Span, Span]]:
        """Each span of `sources` with each span of `targets` that the table gives as its paraphrase."""
        pairs = [
            (source, target)
            for phrase, spans in sources.items()
            for paraphrase in self._paraphrases.get(phrase, ())
            if paraphrase in targets
            for source in spans
            for target in targets[paraphrase]
        ]
        return sorted(pairs, key=lambda pair: pair[0])


def _phrases(sentences: Sequence[Words]) -> set[str]:
    phrases = set()
    for sentence in sentences:
        level = list(sentence)
        for length in range(1, LONGEST_PHRASE + 1):
            phrases.update(level)
            level = [f"{phrase} {word}" for phrase, word in zip(level, sentence[length:], strict=False)]
    return phrases
