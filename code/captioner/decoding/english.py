"""What the rules against stutters and a wrong "a" or "an" know, if the training captions are English.

Spelling gives the rule, and the captions give its exceptions, such as "an hour" and "over and over".
"""

import re
from dataclasses import dataclass

import numpy as np

from captioner.data.tokenizers import WORD_START, SentencePieceTokenizer, Tokenizer
from captioner.metrics.cider import DocumentFrequencies
from captioner.metrics.ngrams import hash_each

ONLY_ENGLISH = ("the", "and", "with")
ENGLISH_SHARE = 0.2  # of the training photos that have those words, summed over the three
JOINERS = ("and", "or", ",")
USUAL_SHARE = 0.05  # a repeat is an idiom if so many of a word's photos have it
SHORTEST_WORD_PIECE = 3  # a shorter piece of SentencePiece's is mostly the start of a longer word
SHORTEST_SINGULAR = 3  # "as" is not the plural of "a"
VOWEL_SOUND = re.compile(r"(?!uni[^dnm]|u[bkrst][aeiou]|eu|ewe|once|one\b)[aeiou]|hour|hono|honest|heir|8")
NONE = -1  # in place of a token that the vocabulary lacks


@dataclass(frozen=True)
class EnglishTokens:
    """Arrays of shape (V,) say something about each token."""

    singular: np.ndarray  # (V,) the token itself, unless it is a plural
    plural: np.ndarray  # (V,) likewise
    may_repeat: np.ndarray  # (V,) straight after itself
    may_repeat_joined: np.ndarray  # (V,) after itself and a joiner
    joiners: np.ndarray
    never_after: dict[int, np.ndarray]  # for "a" and for "an", the tokens that need the other one


def indefinite_article(word: str) -> str:
    """Going by its spelling alone."""
    return "an" if VOWEL_SOUND.match(word.lower()) else "a"


def english_of(tokenizer: Tokenizer, frequencies: DocumentFrequencies) -> EnglishTokens | None:
    in_pieces = isinstance(tokenizer, SentencePieceTokenizer)
    prefix = WORD_START if in_pieces else ""
    words = [piece.removeprefix(prefix) if piece.startswith(prefix) else "" for piece in tokenizer.pieces]
    ids = {word: token for token, word in enumerate(words) if word}
    tokens = np.arange(len(words))

    def photos_with(*phrase: int | np.ndarray) -> np.ndarray:
        return frequencies.images_with(hash_each(np.column_stack(np.broadcast_arrays(*phrase))))

    uses = photos_with(tokens)
    if sum(uses[ids[word]] for word in ONLY_ENGLISH if word in ids) < ENGLISH_SHARE * frequencies.images:
        return None

    is_word = np.array([word[:1].isalnum() for word in words])
    is_whole = is_word & np.array([not in_pieces or len(word) >= SHORTEST_WORD_PIECE for word in words])
    never_after = {}
    if "a" in ids and "an" in ids:
        after_a, after_an = photos_with(ids["a"], tokens), photos_with(ids["an"], tokens)
        spelled_for_an = np.array([indefinite_article(word) == "an" for word in words])
        takes_an = np.where(after_a == after_an, spelled_for_an, after_an > after_a)
        never_after = {ids["a"]: tokens[is_whole & takes_an], ids["an"]: tokens[is_whole & ~takes_an]}
    doubled, joined = photos_with(tokens, tokens), photos_with(tokens, ids.get("and", tokenizer.pad), tokens)
    return EnglishTokens(
        *_numbers(ids, len(words)),
        may_repeat=(in_pieces & ~is_whole) | (doubled > USUAL_SHARE * uses),
        may_repeat_joined=(in_pieces & ~is_whole) | (joined > USUAL_SHARE * uses),
        joiners=np.array([tokenizer.ids.get(form + word, NONE) for word in JOINERS for form in (prefix, "")]),
        never_after=never_after,
    )


def _numbers(ids: dict[str, int], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each token's singular and plural, for the regular nouns."""
    singular, plural = np.arange(size), np.arange(size)
    for word, token in ids.items():
        forms = (word + "s", word + "es", word[:-1] + "ies" if word.endswith("y") else word)
        found = next((ids[form] for form in forms if form != word and form in ids), None)
        if found is not None and len(word) >= SHORTEST_SINGULAR:
            singular[found], plural[token] = token, found
    return singular, plural
