"""Consensus decoding, against CIDEr-D worked out in full."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alphabet import ids, language, saying, spell
from captioner.decoding import decode
from captioner.decoding.consensus import agreement
from captioner.decoding.sampling import Chances
from captioner.decoding.search import NONE
from captioner.metrics.cider import cider_d
from captioner.options.decoding import DecodeOptions

WORDS = language()
captions = st.lists(st.text("abc", min_size=1, max_size=5).map(ids), min_size=1, max_size=5)


def best(model, method, **options):
    ((first, *_),) = decode(model, np.array([0]), WORDS, DecodeOptions(decode=method, **options), [0])
    return spell(first.tokens)


def drawn_for_certain(samples):
    """The chances of samples that could not have gone any other way."""
    padded = [(NONE,) * 3 + sample for sample in samples]
    windows = np.array([own[end - 4 : end] for own in padded for end in range(4, len(own) + 1)])
    return [Chances(np.zeros(len(windows), int), windows, np.full(len(windows), 1 / len(samples)))]


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(captions, st.permutations("abcd"), st.integers(1, 4))
def test_agreement_with_a_model_that_says_one_thing_is_its_cider(candidates, letters, length):
    samples = [ids(letters[:length])] * 3
    (scores,) = agreement([candidates], [samples], drawn_for_certain(samples), WORDS.frequencies)
    assert scores == pytest.approx(cider_d([candidates], [samples], WORDS.frequencies)[0])


def test_agreement_is_the_mean_over_all_that_the_model_says_even_from_two_samples():
    odds = {"abcd": 4, "abce": 3, "abcf": 2, "abcg": 1}
    words = language(training=("h", "hh"))  # so all four weigh the same
    options = DecodeOptions(samples=2, consensus_temperature=1)
    (found,) = decode(saying(odds), np.array([0]), words, options, [0])
    everything = [ids(text) for text, count in odds.items() for _ in range(count)]
    (expected,) = cider_d([list(map(ids, odds))], [everything], words.frequencies)
    assert [spell(candidate.tokens) for candidate in found] == list(odds)
    assert [candidate.score for candidate in found] == pytest.approx(expected, abs=1e-5)


def test_consensus_prefers_the_typical_caption_to_the_likeliest():
    model = saying({"gh": 3, "abcde": 2, "abcdf": 2, "abcd": 2, "fabcd": 2, "eabcd": 2})
    assert best(model, "beam", length_penalty=0) == "gh"
    assert best(model, "consensus", samples=400, consensus_temperature=1.0) == "abcd"


def test_beam_and_samples_share_the_decoder_s_steps():
    model = saying({"abc": 1, "abd": 1})
    best(model, "consensus")
    assert [rows for _, rows in model.calls] == [1, 1, 1, 2]


def test_samples_stop_when_the_beam_has_ended():
    model = saying({"abc": 3, "defghabc": 1})
    assert best(model, "consensus", beam_size=1) == "abc"
    assert [rows for _, rows in model.calls] == [1, 2, 2, 2]
