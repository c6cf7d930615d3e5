"""Which tokens may come next. A rule sets the log-probability of the others to minus infinity."""

import numpy as np

from captioner.decoding.english import EnglishTokens
from captioner.decoding.language import Language

PHRASE = 4  # a phrase of this many tokens may come twice in a caption, but not three times


class Rules:
    """Any token that a caption can hold, for at most `max_length` steps."""

    def __init__(self, language: Language, max_length: int) -> None:
        self.language = language
        self.max_length = max_length

    def apply(self, log_probs: np.ndarray, words: np.ndarray, images: np.ndarray) -> None:
        """Change `log_probs` (R, V) in place, for the prefixes `words` (R, T) of `images` (R,)."""
        log_probs[:, [self.language.unk, self.language.pad, self.language.start]] = -np.inf


class CaptionRules(Rules):
    """Also no loop, stutter, empty caption or bad ending. `lengths` (B,) fixes each image's length."""

    def __init__(self, language: Language, max_length: int, lengths: np.ndarray | None = None) -> None:
        super().__init__(language, max_length)
        self.lengths = lengths

    def apply(self, log_probs: np.ndarray, words: np.ndarray, images: np.ndarray) -> None:
        super().apply(log_probs, words, images)
        language, said = self.language, words.shape[1]
        if language.english and said:
            _ban_bad_english(log_probs, words, language.english)
        else:
            log_probs[loops(words)] = -np.inf
        log_probs[~self._may_end(words), language.end] = -np.inf

        longest = np.full(len(words), self.max_length) if self.lengths is None else self.lengths[images]
        weak = np.concatenate([language.bad_endings, language.blank]).astype(int)
        log_probs[np.ix_(longest == said + 1, weak[weak != language.end])] = -np.inf
        if self.lengths is not None:
            full = longest == said
            ending = np.where(full, log_probs[:, language.end], -np.inf)
            log_probs[full] = -np.inf
            log_probs[:, language.end] = ending

    def _may_end(self, words: np.ndarray) -> np.ndarray:
        """Whether each prefix has a visible token, and its last one can close a caption."""
        if not words.size:
            return np.zeros(len(words), bool)
        visible = ~np.isin(words, self.language.blank)  # (R, T)
        last = words[np.arange(len(words)), -1 - visible[:, ::-1].argmax(1)]
        return visible.any(1) & ~np.isin(last, self.language.bad_endings)


def _ban_bad_english(log_probs: np.ndarray, words: np.ndarray, english: EnglishTokens) -> None:
    """Ban "dog dog", "white and white", "a elephant", and loops. A noun's plural counts as that noun."""
    stems = english.singular[words]
    doubled = np.flatnonzero(~english.may_repeat[words[:, -1]])
    repeats = [loops(stems), (doubled, stems[doubled, -1])]
    if words.shape[1] > 1:
        joined = np.flatnonzero(
            np.isin(words[:, -1], english.joiners) & ~english.may_repeat_joined[words[:, -2]]
        )
        repeats.append((joined, stems[joined, -2]))
    rows, tokens = np.concatenate(repeats, axis=1)
    log_probs[rows, tokens] = log_probs[rows, english.plural[tokens]] = -np.inf
    for article, banned in english.never_after.items():
        log_probs[np.ix_(words[:, -1] == article, banned)] = -np.inf


def loops(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `words` (R, T) and the next tokens that would close a loop in them.

    A loop is a token three times running, a longer phrase twice running, or a `PHRASE` said a third time.
    """
    said = words.shape[1]
    # echo[r, j]: how many tokens just before position j equal the last tokens of the row.
    echo = np.zeros(words.shape, int)
    matching = np.ones(words.shape, bool)
    for back in range(1, said):
        matching[:, back - 1] = False
        matching[:, back:] &= words[:, :-back] == words[:, -back, None]
        if not matching.any():
            break
        echo += matching

    period = said - np.arange(said)
    closing = echo + 1 >= np.maximum(period, 2)  # saying words[r, j] again would finish the repeat
    rows, places = np.nonzero(echo + 1 >= PHRASE)
    same = (words[rows] == words[rows, places, None]) & (echo[rows] + 1 >= PHRASE)
    closing[rows, places] |= same.sum(1) >= 2
    rows, places = np.nonzero(closing)
    return rows, words[rows, places]
