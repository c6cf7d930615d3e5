"""What a run remembers of its training captions, and the `Language` that the search makes of it."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from captioner.data.tokenizers import WORD_START, SentencePieceTokenizer, Tokenizer
from captioner.decoding.english import english_of
from captioner.decoding.language import Language
from captioner.metrics.cider import DocumentFrequencies

FUNCTION_WORDS = (
    "a an the and or but while as that of in on at to with for from by into onto through near next over "
    "under across against along behind beside between towards toward is are his its their"
)
RARELY_LAST = 0.1  # "of" never ends an English caption, but "a" may well end one in another language


def count_statistics(
    captions: Sequence[Sequence[Sequence[int]]],
    tokenizer: Tokenizer,
    earlier: dict[str, np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """From each training image's captions, which run from <start> to <end>.

    A few photos cannot tell which phrases are common, so an `earlier` run's frequencies count too.
    """
    bare = [[caption[1:-1] for caption in own] for own in captions]
    flat = [caption for own in bare for caption in own if caption]
    uses = np.bincount(np.fromiter(chain.from_iterable(flat), int), minlength=len(tokenizer))
    endings = np.bincount(np.array([caption[-1] for caption in flat], int), minlength=len(tokenizer))
    prefix = WORD_START if isinstance(tokenizer, SentencePieceTokenizer) else ""
    suspects = np.array([tokenizer.ids.get(prefix + word, tokenizer.pad) for word in FUNCTION_WORDS.split()])
    frequencies = DocumentFrequencies.count(bare)
    if earlier:
        frequencies += DocumentFrequencies.from_arrays(earlier)
    return frequencies.to_arrays() | {
        "lengths": np.bincount(np.fromiter(map(len, flat), int)),
        "bad_endings": np.unique(suspects[endings[suspects] <= RARELY_LAST * uses[suspects]]),
    }


def language_of(tokenizer: Tokenizer, statistics: dict[str, np.ndarray]) -> Language:
    frequencies = DocumentFrequencies.from_arrays(statistics)
    return Language(
        start=tokenizer.start,
        end=tokenizer.end,
        pad=tokenizer.pad,
        unk=tokenizer.unk,
        frequencies=frequencies,
        lengths=statistics["lengths"],
        bad_endings=statistics["bad_endings"],
        blank=np.flatnonzero([piece == WORD_START for piece in tokenizer.pieces]),
        english=english_of(tokenizer, frequencies),
    )


def usual_max_length(language: Language) -> int:
    """Steps enough for all but one in 500 of the training captions, and for the end token."""
    return 1 + int(np.searchsorted(language.lengths.cumsum(), 0.998 * language.lengths.sum()))
