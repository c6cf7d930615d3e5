"""Retrieval in both directions: rank a split's sentences for each image, and its images for each sentence."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from captioner.console import progress
from captioner.data.vectors import unit
from captioner.encoders import WITH_TEXT_TOWER
from captioner.errors import CaptionerError
from captioner.metrics.ranks import RECALL_AT
from captioner.metrics.retrieval import (
    PROTOCOLS,
    Figures,
    ProtocolScores,
    best_weight,
    by_protocol,
    combined,
    figures,
    joined,
    reranked,
)
from captioner.options.decoding import RANKINGS, RetrievalOptions
from captioner.pipeline.evaluate import Split
from captioner.pipeline.shortlist import log_likelihoods, word_evidence

if TYPE_CHECKING:
    from captioner.models.minds_eye_pairs import Pairs

UNTUNED_WEIGHT = 1.0  # of I in T+I: the plain sum


@dataclass(frozen=True)
class Retrieval:
    figures: dict[str, dict[str, Figures]]  # by ranking, the strongest last, and then by protocol
    weights: dict[str, float]  # of I in T+I, for each protocol
    shortlist: int | None  # None if every pair was scored
    is_tuned: bool  # whether the weights were chosen on the val split

    def summary(self) -> dict[str, Any]:
        *_, best = self.figures
        details = dict(ranking=best, shortlist=self.shortlist, weights=self.weights, rankings=self.figures)
        return self.figures[best]["single"] | {"retrieval": details}

    def table(self) -> tuple[list[str], list[list[str]]]:
        """A header and its rows."""
        recalls = [f"R@{k}" for k in RECALL_AT]
        return ["Ranking", "Sentences", "Direction", *recalls, "Median rank", "Mean rank"], [
            [ranking, protocol, direction.replace("_", " "), *(f"{value:.1f}" for value in values.values())]
            for ranking, protocols in self.figures.items()
            for protocol, directions in protocols.items()
            for direction, values in directions.items()
        ]

    def notes(self) -> list[str]:
        notes = []
        if self.shortlist:
            notes.append(
                f"T is computed for a shortlist: each query's best {self.shortlist} by the decoder's "
                "bag-of-words evidence, which also orders the rest. --shortlist 0 scores every pair."
            )
        if self.is_tuned:
            weights = ", ".join(f"{weight} for {protocol}" for protocol, weight in self.weights.items())
            notes.append(f"The weight of I in T+I, chosen on the val split, is {weights} sentences.")
        elif self.weights:
            notes.append("T+I is the plain sum, since there is no separate val split to choose a weight on.")
        return notes


class RetrievalPool:
    """A split's sentences and images, and the ways to score them against each other."""

    def __init__(self, split: Split, shortlist: int) -> None:
        self.split, self.count = split, len(split.photos)
        by_image = split.corpus.token_ids(split.images, split.captioner.tokenizer)
        self.sentences = [sentence for own in by_image for sentence in own]
        self.owners = np.arange(self.count).repeat([len(own) for own in by_image])

        options, *others = (run.options for run in split.captioner.runs)
        minds_eye = options.type == "minds-eye" and not others
        self.has_fast_pairs = minds_eye and options.architecture["word_classes"]
        self.shortlist = shortlist if 0 < shortlist < self.count and not self.has_fast_pairs else None
        rebuilds = minds_eye and options.architecture["visual_layer"]
        siglip = split.corpus.encoder in WITH_TEXT_TOWER
        offered = {"T": True, "I": rebuilds, "T+I": rebuilds, "text-tower": siglip}
        self.rankings = [name for name in RANKINGS if offered[name]]

    @cached_property
    def likelihood(self) -> ProtocolScores:
        """T: log P(text | image), normalised over the images so that short and common texts gain nothing."""
        if self.has_fast_pairs:
            return by_protocol(self._pairs.log_likelihoods(), self.owners)
        exactly = partial(log_likelihoods, self.split, self.sentences)
        if not self.shortlist:
            return by_protocol(exactly(np.ones((len(self.sentences), self.count), bool)), self.owners)
        return reranked(word_evidence(self.split, self.sentences), self.owners, self.shortlist, exactly)

    @cached_property
    def reconstruction(self) -> ProtocolScores:
        """I: how near the features that a text brings to mind are to the image's, normalised likewise."""
        return by_protocol(-self._pairs.errors(), self.owners)

    def both(self, protocol: str) -> tuple[np.ndarray, np.ndarray]:
        return self.likelihood[protocol], self.reconstruction[protocol]

    def text_tower(self) -> ProtocolScores:
        """The cosine of SigLIP's own vectors. The decoder plays no part."""
        from captioner.encoders.siglip_text import TextTower

        tower = TextTower(WITH_TEXT_TOWER[str(self.split.corpus.encoder)])
        captions = [text for photo in self.split.photos for text in photo.captions]
        texts = unit(tower.encode_texts(progress(captions, "Encoding the sentences")))
        images = unit(self.split.corpus.features(self.split.images, grid=False)[:, 0].astype(np.float32))
        return {"single": texts @ images.T, "joined": unit(joined(texts, self.owners)) @ images.T}

    @cached_property
    def _pairs(self) -> "Pairs":
        from captioner.models.build import load_decoder
        from captioner.models.minds_eye_pairs import Pairs

        features = (
            self.split.inputs(chunk)[0] for chunk in progress(self.split.chunks(), "Reading the images")
        )
        return Pairs(load_decoder(self.split.captioner.runs[0]), features, self.sentences)


def retrieve(split: Split, **given: Any) -> Retrieval:
    """Recalls and ranks for each ranking that the model offers. `given` are fields of `RetrievalOptions`."""
    options = RetrievalOptions(**given)
    candidates = RetrievalPool(split, options.shortlist)
    if options.ranking not in ("all", *candidates.rankings):
        raise CaptionerError(
            f"This model has no --ranking {options.ranking}: I and T+I need one Mind's Eye with its visual "
            f"layer, and text-tower needs SigLIP's features. Choose from {', '.join(candidates.rankings)}."
        )
    found, weights, tuned = {}, {}, None
    for ranking in candidates.rankings if options.ranking == "all" else [options.ranking]:
        match ranking:
            case "I":
                scores = candidates.reconstruction
            case "T":
                scores = candidates.likelihood
            case "T+I":
                tuned = _tuned_weights(split, options.shortlist)
                weights = tuned or dict.fromkeys(PROTOCOLS, UNTUNED_WEIGHT)
                scores = {
                    protocol: combined(*candidates.both(protocol), weights[protocol])
                    for protocol in PROTOCOLS
                }
            case "text-tower":
                scores = candidates.text_tower()
        found[ranking] = {
            protocol: figures(scores[protocol], protocol, candidates.owners) for protocol in PROTOCOLS
        }
    shortlist = candidates.shortlist if found.keys() & {"T", "T+I"} else None
    return Retrieval(found, weights, shortlist, is_tuned=tuned is not None)


def _tuned_weights(split: Split, shortlist: int) -> dict[str, float] | None:
    """The weights of I that recall most on the val split. None if there is none, or if it is being scored."""
    val = split.corpus.members("val")
    if not len(val) or np.isin(val, split.images).any():
        return None
    pool = RetrievalPool(Split(split.captioner, split.corpora, "val"), shortlist)
    return {protocol: best_weight(*pool.both(protocol), protocol, pool.owners) for protocol in PROTOCOLS}
