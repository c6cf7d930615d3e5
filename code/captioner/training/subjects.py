"""Teaching a decoder to say the noun that it is given, and counting what the captions say of each noun."""

from collections.abc import Iterator, Sequence
from itertools import chain
from statistics import fmean

import numpy as np

from captioner.data.batches import Examples, TokenIds
from captioner.data.nouns import Mention, MentionFinder, standing_alone
from captioner.data.tokenizers import PLACEHOLDERS, Tokenizer
from captioner.data.vectors import unit
from captioner.decoding.subjects import NounTable, SubjectPicker

Captions = Sequence[Sequence[str]]  # of each photo


def new_table(meanings: np.ndarray, pooled: np.ndarray) -> NounTable:
    """For nouns with SigLIP's `meanings` (N, F), before anything is counted. `pooled` are typical photos."""
    centred = meanings - meanings.mean(axis=0)
    scale = np.maximum(np.abs(centred).max(axis=0), 1e-6) / 127
    average_photo = unit(pooled.astype(np.float32)).mean(axis=0)
    counts = np.zeros((3, len(meanings)), np.float32)
    return NounTable(np.round(centred / scale).astype(np.int8), scale, average_photo, *counts)


def with_mentions(table: NounTable, tokenizer: Tokenizer, captions: Captions) -> NounTable:
    finder = MentionFinder(tokenizer.nouns)
    found = (finder.find(tokenizer.tokens(caption)) for caption in chain.from_iterable(captions))
    nouns = np.fromiter((mention.noun for mention in chain.from_iterable(found)), int)
    return table._replace(mentions=table.mentions + _count(nouns, len(table.mentions)))


def with_picks(table: NounTable, tokenizer: Tokenizer, captions: Captions, examples: Examples) -> NounTable:
    """Count how often each noun is a photo's subject, and how often that photo's captions agree."""
    picker, nouns, shares = SubjectPicker(tokenizer.nouns, table), [], []
    for own, fits in zip(captions, _fits(picker, examples), strict=True):
        if lineage := picker.sure_of(fits):
            noun = tokenizer.nouns[lineage[0]]
            heads = set(tokenizer.tokens(noun.name)[-1:] + tokenizer.tokens(noun.plural)[-1:])
            nouns.append(lineage[0])
            shares.append(fmean(not heads.isdisjoint(tokenizer.tokens(caption)) for caption in own))
    size = len(table.picked)
    return table._replace(
        picked=table.picked + _count(nouns, size), confirmed=table.confirmed + _count(nouns, size, shares)
    )


def prompted_examples(
    table: NounTable, tokenizer: Tokenizer, captions: Captions, examples: Examples
) -> Examples | None:
    """The captions that mention a noun, each with a placeholder for it, and a prompt in place of <start>.

    The prompt is whichever fits the photo best among the mentioned nouns and their kinds. So "a dog on a
    sofa" can teach where "beagle" goes, though no caption says beagle.
    """
    picker, finder = SubjectPicker(tokenizer.nouns, table), MentionFinder(tokenizer.nouns)
    kinds: list[list[int]] = [[] for _ in tokenizer.nouns]
    for lineage in picker.lineages:
        for broader in lineage:
            kinds[broader].append(lineage[0])
    kinds_of = list(map(np.array, kinds))

    def prompted(caption: str, ids: TokenIds, fits: np.ndarray) -> TokenIds | None:
        def best_kind(mention: Mention) -> int:
            return int(kinds_of[mention.noun][fits[kinds_of[mention.noun]].argmax()])

        mentions = standing_alone(list(finder.find(tokenizer.tokens(caption))))
        if not mentions:
            return None
        mention = max(mentions, key=lambda mention: fits[best_kind(mention)])
        words, placeholder = ids[1:], tokenizer.ids[PLACEHOLDERS[mention.is_plural]]
        prompt = tokenizer.noun_id(best_kind(mention), is_plural=False)
        return [prompt, *words[: mention.begin], placeholder, *words[mention.end :]]

    rows = [
        [found for pair in zip(texts, ids, strict=True) if (found := prompted(*pair, fits))]
        for texts, ids, fits in zip(captions, examples.captions, _fits(picker, examples), strict=True)
    ]
    return Examples(rows, examples.read_features) if any(rows) else None


def _fits(picker: SubjectPicker, examples: Examples) -> Iterator[np.ndarray]:
    """For each photo in turn, how well every noun fits it."""
    for pooled in examples.pooled_vectors():
        yield from picker.directions(pooled) @ picker.meanings.T


def _count(
    nouns: Sequence[int] | np.ndarray, size: int, weights: Sequence[float] | None = None
) -> np.ndarray:
    return np.bincount(np.asarray(nouns, int), weights, size).astype(np.float32)
