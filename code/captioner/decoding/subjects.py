"""An open vocabulary: SigLIP picks a photo's subject from a list of nouns, and the decoder says it.

The decoder reads the noun in place of <start>, and writes a placeholder where it belongs:

    limousine  ->  a <subject> parked in a parking lot

So the list can hold thousands of nouns that no caption does, and costs the softmax only two tokens.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from captioner.data.nouns import Noun, lineages
from captioner.data.tokenizers import PLACEHOLDERS, Tokenizer
from captioner.data.vectors import unit
from captioner.decoding.english import indefinite_article
from captioner.decoding.methods import Candidate
from captioner.decoding.statistics import FUNCTION_WORDS
from captioner.decoding.stepper import Extras, State, Stepper

NO_SUBJECT = -1
SHARPNESS = 117  # SigLIP's own factor between a cosine and a logit

# The logit of a noun rises with how common it is, in the language and in the training captions.
FREQUENCY_WEIGHT = 0.7
MENTION_WEIGHT = 0.3
CENTRING = 0.4  # this share of its fit to the average photo is taken off, since some nouns fit everything

SURE = 0.45  # the probability that a noun and its kinds need together
SURE_OF_A_KIND = 0.85  # "collared lizard" adds little to "lizard", so it needs more
LEAST_OWN_SHARE = 0.01  # of the best probability; many faint kinds do not make a broader term right
WELL_KNOWN = 100  # mentions, after which the decoder knows best when to say a noun
BENEFIT_OF_THE_DOUBT = 1.0  # confirmations that every noun starts with
LEAST_CONFIRMED = 0.1  # share of the training photos that it was picked for


class NounTable(NamedTuple):
    """What a run knows about each of its N nouns. It is saved among the run's statistics."""

    meanings: np.ndarray  # int8 (N, F): SigLIP's vector of the name, less the mean of all, over `scale`
    scale: np.ndarray  # (F,)
    average_photo: np.ndarray  # (F,)
    mentions: np.ndarray  # (N,) in the training captions
    picked: np.ndarray  # (N,) training photos whose subject it is
    confirmed: np.ndarray  # (N,) of those, the share of each one's captions that say it, summed

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {f"nouns.{name}": array for name, array in self._asdict().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "NounTable":
        return cls(*(arrays[f"nouns.{name}"] for name in cls._fields))


class SubjectPicker:
    def __init__(self, nouns: Sequence[Noun], table: NounTable) -> None:
        self.lineages = lineages(nouns)
        self.meanings = table.meanings * table.scale  # (N, F)
        self.centre = CENTRING * table.average_photo
        frequencies = np.array([noun.frequency for noun in nouns])
        self._prior = FREQUENCY_WEIGHT * frequencies + MENTION_WEIGHT * np.log1p(table.mentions)
        self._depths = np.array([len(lineage) for lineage in self.lineages])
        self._kinds = np.repeat(np.arange(len(nouns)), self._depths)
        self._broader = np.concatenate(self.lineages)  # with `_kinds`, every pair of a kind and a term for it
        heads = [noun.name.split()[-1] for noun in nouns]
        only_qualifies = [any(heads[i] == heads[own] for i in rest) for own, *rest in self.lineages]
        self._needed = np.where(only_qualifies, SURE_OF_A_KIND, SURE)
        # Where the training captions call a beagle a dog time after time, so should we.
        confirmed = (table.confirmed + BENEFIT_OF_THE_DOUBT) / (table.picked + BENEFIT_OF_THE_DOUBT)
        self._worth_asking_for = (confirmed >= LEAST_CONFIRMED) & (table.mentions < WELL_KNOWN)

    def directions(self, pooled: np.ndarray) -> np.ndarray:
        """For pooled vectors (B, F), those whose products with `meanings` say how well each noun fits."""
        return SHARPNESS * (unit(pooled.astype(np.float32)) - self.centre)

    def sure_of(self, fits: np.ndarray) -> list[int]:
        """From a photo's fits (N,), the narrowest noun that is likely enough, and then its broader terms."""
        logits = fits + self._prior
        probabilities = np.exp(logits - logits.max())
        with_kinds = np.bincount(self._broader, probabilities[self._kinds]) / probabilities.sum()
        likely = np.flatnonzero((with_kinds >= self._needed) & (probabilities >= LEAST_OWN_SHARE))
        if not len(likely):
            return []
        return self.lineages[likely[np.argmax(self._depths[likely] + with_kinds[likely])]]

    def pick(self, pooled: np.ndarray) -> np.ndarray:
        """For each photo, the noun that its caption should say, or `NO_SUBJECT`."""
        # einsum stays on this thread, and sums in the same order in any batch.
        fits = np.einsum("bf,nf->bn", self.directions(pooled), self.meanings)
        narrowest = [lineage[0] if lineage else NO_SUBJECT for lineage in map(self.sure_of, fits)]
        return np.where(self._worth_asking_for[narrowest], narrowest, NO_SUBJECT)


class Prompted:
    """A stepper that asks each image's captions to say its subject, and lets them do so only once."""

    def __init__(
        self, stepper: Stepper, tokenizer: Tokenizer, subjects: np.ndarray, synonyms: np.ndarray
    ) -> None:
        """`synonyms` (B, any) are the tokens that would say an image's subject a second time."""
        self._stepper, self._tokenizer = stepper, tokenizer
        self._subjects, self._synonyms = subjects, synonyms
        self._placeholders = [tokenizer.ids[piece] for piece in PLACEHOLDERS]

    def start(self, features: Any) -> State:
        own = {"unsaid_subject": self._subjects, "synonyms": self._synonyms}
        return self._stepper.start(features) | own

    def step(self, state: State, tokens: np.ndarray) -> tuple[np.ndarray, State, Extras]:
        tokenizer, state = self._tokenizer, dict(state)
        synonyms = state.pop("synonyms")
        subjects = np.where(np.isin(tokens, self._placeholders), NO_SUBJECT, state.pop("unsaid_subject"))
        unsaid = subjects != NO_SUBJECT
        noun_ids = np.array([tokenizer.noun_id(subject, is_plural=False) for subject in subjects.tolist()])
        prompts = np.where(unsaid & (tokens == tokenizer.start), noun_ids, tokens)
        log_probs, state, extras = self._stepper.step(state, prompts.astype(np.int32))
        log_probs = np.require(log_probs, requirements="W")
        log_probs[np.ix_(~unsaid, self._placeholders)] = -np.inf
        np.put_along_axis(log_probs, synonyms, -np.inf, axis=1)
        return log_probs, state | {"unsaid_subject": subjects, "synonyms": synonyms}, extras


class Naming:
    """Carries subjects into a search, and their names into its captions. Without nouns, it does nothing."""

    def __init__(self, tokenizer: Tokenizer, statistics: Mapping[str, np.ndarray]) -> None:
        self.tokenizer = tokenizer
        self._placeholders = [tokenizer.ids[piece] for piece in PLACEHOLDERS if tokenizer.nouns]
        if tokenizer.nouns:
            self.picker = SubjectPicker(tokenizer.nouns, NounTable.from_arrays(statistics))

    def pick(self, pooled: np.ndarray) -> np.ndarray:
        return self.picker.pick(pooled) if self.tokenizer.nouns else np.full(len(pooled), NO_SUBJECT)

    def prompted(self, stepper: Stepper, subjects: np.ndarray) -> Stepper:
        if not self.tokenizer.nouns:
            return stepper
        synonyms = [self._synonyms(subject) for subject in subjects]
        padded = np.full((len(subjects), max(map(len, synonyms))), self.tokenizer.pad)
        for row, own in zip(padded, synonyms, strict=True):
            row[: len(own)] = own
        return Prompted(stepper, self.tokenizer, subjects, padded)

    def obedient(self, candidates: list[Candidate]) -> list[Candidate]:
        """Those that say their subject, or all of them if none does."""
        saying = [one for one in candidates if any(token in one.tokens for token in self._placeholders)]
        return saying or candidates

    def filled(self, tokens: Sequence[int], subject: int) -> tuple[int, ...]:
        """`tokens` with the subject's id in place of its placeholder, after the right one of "a" and "an"."""
        ids, result = self.tokenizer.ids, list(tokens)
        for place, token in enumerate(tokens):
            if token in self._placeholders:
                result[place] = self.tokenizer.noun_id(subject, token == self._placeholders[1])
                article = indefinite_article(self.tokenizer.nouns[subject].name)
                if place and tokens[place - 1] in (ids.get("a"), ids.get("an")):
                    result[place - 1] = ids.get(article, tokens[place - 1])
        return tuple(result)

    def unfilled(self, tokens: Sequence[int]) -> tuple[list[int], int]:
        """The inverse of `filled`: the tokens that the decoder wrote, and their subject."""
        result, subject = list(tokens), NO_SUBJECT
        for place, token in enumerate(tokens):
            if token >= len(self.tokenizer):
                subject, is_plural = divmod(token - len(self.tokenizer), 2)
                result[place] = self._placeholders[is_plural]
        return result, subject

    def _synonyms(self, subject: int) -> list[int]:
        """The tokens of its own name and of its broader terms, so that nobody reads "a beagle dog"."""
        if subject == NO_SUBJECT:
            return []
        nouns = [self.tokenizer.nouns[noun] for noun in self.picker.lineages[subject]]
        words = self.tokenizer.tokens(nouns[0].name)
        words += [form.lower() for noun in nouns for form in (noun.name, noun.plural)]
        ids = self.tokenizer.ids
        return [ids[word] for word in words if word in ids and word not in FUNCTION_WORDS.split()]
