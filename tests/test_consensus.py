"""Consensus decoding, against CIDEr-D worked out one pair of captions at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alphabet import ids, language, saying, spell
from captioner.decoding import decode
from captioner.decoding.consensus import agreement
from captioner.metrics.cider import cider_d
from captioner.options.decoding import DecodeOptions

WORDS = language()
captions = st.lists(st.text("abc", min_size=1, max_size=5).map(ids), min_size=1, max_size=5)


def best(model, method, **options):
    ((first, *_),) = decode(model, np.array([0]), WORDS, DecodeOptions(decode=method, **options), [0])
    return spell(first.tokens)


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(captions, captions)
def test_agreement_is_the_mean_over_the_other_samples(samples, beam):
    candidates = list(dict.fromkeys(beam + samples))
    (scores,) = agreement([candidates], [samples], [beam], WORDS.frequencies)
    for candidate, score in zip(candidates, scores, strict=True):
        others = list(samples)
        if candidate not in beam:
            others.remove(candidate)
        pairs = [cider_d([[candidate]], [[other]], WORDS.frequencies)[0][0] for other in others]
        assert score == pytest.approx(np.mean(pairs or [0]), abs=1e-5)


def test_a_lone_sample_cannot_elect_itself():
    samples = [ids("efgh"), ids("ab"), ids("cd")]
    ((lone, shared),) = agreement([[ids("efgh"), ids("abcd")]], [samples], [[ids("abcd")]], WORDS.frequencies)
    assert lone == pytest.approx(0, abs=1e-6)
    assert shared > 0.5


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
