"""The rules against stutters and a wrong article."""

import re

import numpy as np
import pytest

from captioner.data.tokenizers import SPECIALS, WORD_START, SentencePieceTokenizer, WordTokenizer
from captioner.decoding.english import indefinite_article
from captioner.decoding.rules import CaptionRules
from captioner.decoding.statistics import count_statistics, language_of

ENGLISH = [
    "a white dog and the dogs with an elephant",
    "a purple flower, the purple flowers and a black puppy or two puppies",
    "an SUV rolls over and over with a uniform on an orange",
    "hand in hand with a man in a red shirt and a man in a blue shirt",
] * 60 + ["a orange", "a a dog"] * 2
OTHERS = ["un perro mira a una niña y a otro", "die frau die die kinder an der hand hält", "anak anak"] * 60


class Pieces(SentencePieceTokenizer):
    """Whole words, except that those with an s begin with that piece."""

    @staticmethod
    def split(text):
        return re.sub(
            r"(?<=▁s)(?=\w)|(?=[▁,])", " ", WORD_START + text.lower().replace(" ", WORD_START)
        ).split()

    @classmethod
    def fit(cls, captions):
        return cls([*SPECIALS, *sorted({piece for text in captions for piece in cls.split(text)})], b"")

    def encode(self, text):
        return [self.ids[piece] for piece in self.split(text)]


def allowed(captions, kind):
    """A function that says whether the rules let a whole text through."""
    tokenizer = kind.fit(captions)
    ids = [[[tokenizer.start, *tokenizer.encode(text), tokenizer.end]] for text in captions]
    rules = CaptionRules(language_of(tokenizer, count_statistics(ids, tokenizer)), 99)

    def check(text):
        tokens = np.array([tokenizer.encode(text)])
        assert tokenizer.unk not in tokens
        log_probs = np.zeros((tokens.size, 1, len(tokenizer)))
        for said, row in enumerate(log_probs):
            rules.apply(row, tokens[:, :said], np.zeros(1, int))
        return np.isfinite(log_probs[np.arange(tokens.size), 0, tokens[0]]).all()

    return check


@pytest.mark.parametrize("kind", [WordTokenizer, Pieces])
def test_english_has_no_stutter_and_no_wrong_article(kind):
    check = allowed(ENGLISH, kind)
    bad = [
        "white and white",
        "black or black",
        "the dog dog",
        "a elephant",
        "an dog",
        "a orange",
        "an uniform",
    ]
    bad += ["a purple flower purple flowers", "dog dogs", "puppies and puppy", "white, white"]
    assert [text for text in bad if check(text)] == []
    assert [
        text
        for text in [*ENGLISH[:4], "a black and white dog and a white dog", "shirt and SUV"]
        if not check(text)
    ] == []


@pytest.mark.parametrize("kind", [WordTokenizer, Pieces])
def test_other_languages_keep_their_own_ways(kind):
    check = allowed(OTHERS, kind)
    assert all(map(check, [*OTHERS[:3], "die die frau", "mira a un perro", "an die frau"]))


def test_the_article_follows_the_sound():
    for_an = "elephant Orange hour umbrella urn unidentified onion usher utter 8"
    for_a = "dog house uniform unicycle ukulele used utensil urinal european ewe one-eyed yak"
    assert {indefinite_article(word) for word in for_an.split()} == {"an"}
    assert {indefinite_article(word) for word in for_a.split()} == {"a"}
