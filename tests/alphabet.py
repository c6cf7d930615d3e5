"""Fake decoders over a small alphabet, in which `.` ends a caption and `_` prints as nothing."""

import zlib

import numpy as np

from captioner.decoding import Language
from captioner.metrics.cider import DocumentFrequencies

SYMBOLS = "a^b#.?cdefgh_"  # the special tokens lie among the letters, as in the course's vocabulary
START, PAD, END, UNK = map(SYMBOLS.index, "^#.?")


def ids(text):
    return tuple(map(SYMBOLS.index, text))


def spell(tokens):
    return "".join(SYMBOLS[token] for token in tokens)


def language(bad_endings="", lengths=(0, 0, 1, 2, 1), training=("ab", "ab", "bc", "cd", "efg")):
    frequencies = DocumentFrequencies.count([[ids(text)] for text in training])
    endings, blank = np.array(ids(bad_endings), int), np.array(ids("_"))
    return Language(START, END, PAD, UNK, frequencies, np.array(lengths), endings, blank)


class Alphabet:
    """A stepper made from `odds(image, prefix) -> {symbol: weight}`. A feature is the image's number.

    It knows a prefix only through its state, so a search that mixes up rows gets wrong answers.
    """

    def __init__(self, odds, error=None):
        self.odds, self.error = odds, error
        self.calls = []  # (images, rows) of each step

    def log_probs(self, image, prefix):
        odds = self.odds(image, prefix)
        weights = np.array([odds.get(symbol, 0) for symbol in SYMBOLS], float)
        with np.errstate(divide="ignore"):
            return np.log(weights / weights.sum()).astype(np.float32)

    def log_prob(self, image, text):
        return sum(float(self.log_probs(image, text[:i])[token]) for i, token in enumerate(ids(text)))

    def start(self, features):
        return {"image": np.asarray(features), "read": np.zeros((len(features), 0), np.int32)}

    def step(self, state, tokens):
        assert tokens.dtype == np.int32
        self.calls.append((len(state["image"]), len(tokens)))
        images = np.repeat(state["image"], len(tokens) // len(state["image"]))
        read = np.column_stack([state["read"], tokens])
        assert (read[:, 0] == START).all()
        prefixes = [spell(row[1:]) for row in read]
        log_probs = np.stack([self.log_probs(*pair) for pair in zip(images, prefixes, strict=True)])
        log_probs.flags.writeable = read.flags.writeable = False
        extras = {"read": read}
        if self.error:
            extras["reconstruction_error"] = np.array([self.error(prefix) for prefix in prefixes], np.float32)
        return log_probs, {"read": read}, extras


def erratic(symbols=SYMBOLS, spread=1.5, salt=0):
    """Unrelated random odds for every image and prefix."""

    def odds(image, prefix):
        rng = np.random.default_rng(zlib.crc32(f"{salt} {image} {prefix}".encode()))
        return dict(zip(symbols, np.exp(spread * rng.standard_normal(len(symbols))), strict=True))

    return Alphabet(odds)


def saying(captions, error=None):
    """Says each of `captions` in proportion to its weight, and ends any other prefix."""

    def odds(image, prefix):
        weights = {}
        for text, weight in captions.items():
            if text.startswith(prefix):
                following = (text + ".")[len(prefix)]
                weights[following] = weights.get(following, 0) + weight
        return weights or {".": 1}

    return Alphabet(odds, error)
