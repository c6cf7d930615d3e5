"""All that a run learns from: its datasets, captions without photos, and prompts for nouns."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from captioner.data.batches import Examples
from captioner.data.mixture import Mixture, Weighted
from captioner.data.tokenizers import Tokenizer
from captioner.decoding.subjects import NounTable
from captioner.options.training import Options
from captioner.storage.corpus import Corpus
from captioner.storage.mixed import MixedCorpus
from captioner.training.subjects import prompted_examples

PROMPTED_SHARE = 0.3  # of the batches, in a run with nouns


@dataclass(frozen=True)
class TrainingData:
    corpus: Corpus  # a `MixedCorpus`, if there are several datasets
    text: list[tuple[str, ...]] = field(default_factory=list)  # the captions of each missing photo

    @property
    def photo_captions(self) -> list[tuple[str, ...]]:
        return self.corpus.raw_captions(self.corpus.split("train"))

    @property
    def captions(self) -> list[tuple[str, ...]]:
        """Of every training photo, and then of every missing one."""
        return self.photo_captions + self.text


class TrainingSet(NamedTuple):
    """One dataset's examples, their weight, and the raw captions that they were made of."""

    examples: Examples
    weight: float
    captions: list[tuple[str, ...]]


def dataset_sources(data: TrainingData, examples: Examples, options: Options) -> list[TrainingSet]:
    """`examples` are those of the whole corpus."""
    corpus, captions = data.corpus, data.photo_captions
    if not isinstance(corpus, MixedCorpus):
        return [TrainingSet(examples, options.dataset_weights(1)[0], captions)]
    owners = corpus.part_of(corpus.split("train"))
    sources = []
    for index, weight in enumerate(options.dataset_weights(len(corpus.parts))):
        if len(images := np.flatnonzero(owners == index)):
            sources.append(
                TrainingSet(examples.subset(images), weight, [captions[image] for image in images])
            )
    return sources


def mixture_of(sources: list[TrainingSet], tokenizer: Tokenizer, nouns: NounTable | None) -> Mixture:
    parts = []
    for examples, weight, captions in sources:
        if nouns and (prompted := prompted_examples(nouns, tokenizer, captions, examples)):
            parts += [
                Weighted(examples, weight * (1 - PROMPTED_SHARE)),
                Weighted(prompted, weight * PROMPTED_SHARE),
            ]
        else:
            parts.append(Weighted(examples, weight))
    return Mixture(parts)
