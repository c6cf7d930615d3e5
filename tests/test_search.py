"""The search, on fake decoders whose right answers can be worked out another way."""

import itertools
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from alphabet import END, Alphabet, erratic, ids, language, saying, spell
from captioner.decoding import Ensemble, decode, replay, sample
from captioner.decoding.rules import loops
from captioner.decoding.sampling import Sampler, StratifiedSampler
from captioner.decoding.search import Step
from captioner.errors import CaptionerError
from captioner.options.decoding import USED_BY, DecodeOptions, chosen_search

METHODS = ["greedy", "beam", "sample", "consensus", "minds-eye"]
PLAIN = language()
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)


def first_step(log_probs):
    rows = len(log_probs)
    return Step(np.arange(rows), np.zeros((rows, 0), int), log_probs, log_probs.argmax(1), np.zeros(rows))


def ranked(model, method, images=(0,), words=PLAIN, **options):
    found = decode(model, np.array(images), words, DecodeOptions(decode=method, **options), images)
    return [[(spell(candidate.tokens), candidate.score) for candidate in own] for own in found]


def best(model, method, images=(0,), **options):
    return [own[0][0] for own in ranked(model, method, images, **options)]


def has_loop(text):
    phrases = Counter(text[i : i + 4] for i in range(len(text) - 3))
    return bool(re.search(r"(.)\1\1|(..+)\2", text)) or any(count > 2 for count in phrases.values())


@pytest.mark.parametrize("penalty", [0, 1])
def test_a_wide_beam_is_exhaustive_search(penalty):
    model = erratic("abc.?")
    texts = ["".join(letters) for n in range(1, 4) for letters in itertools.product("abc", repeat=n)]
    texts = [text for text in texts if not has_loop(text) and text[-1] != "a"]
    found = ranked(model, "beam", (0, 1), language("a"), beam_size=100, max_length=4, length_penalty=penalty)
    for image, candidates in enumerate(found):
        scores = {text: model.log_prob(image, text + ".") / (len(text) + 1) ** penalty for text in texts}
        assert dict(candidates) == pytest.approx(scores)
        assert [text for text, _ in candidates] == sorted(scores, key=scores.get, reverse=True)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_beam_equals_a_plain_beam_search(size):
    model = erratic("abcdef.")
    for image, candidates in enumerate(ranked(model, "beam", range(6), beam_size=size, max_length=60)):
        live, done = [""], []
        while live:
            offers = [text + symbol for text in live for symbol in "abcdef."]
            offers = [text for text in offers if text != "." and not has_loop(text)]
            scores = {text: model.log_prob(image, text) for text in live}
            odds = {text: model.log_probs(image, text) for text in live}
            totals = {text: scores[text[:-1]] + odds[text[:-1]][ids(text[-1])] for text in offers}
            kept = sorted(offers, key=totals.get, reverse=True)[: size - len(done)]
            done += [text[:-1] for text in kept if text.endswith(".")]
            live = [text for text in kept if not text.endswith(".")]
        assert sorted(text for text, _ in candidates) == sorted(done)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("beam", {"beam_size": 1}),
        ("sample", {"top_k": 1}),
        ("sample", {"top_p": 0.001}),
        ("sample", {"temperature": 0.001}),
    ],
)
def test_narrow_searches_are_greedy(method, options):
    assert best(erratic(), method, range(8), **options) == best(erratic(), "greedy", range(8))


def test_beam_finds_what_greedy_misses():
    model = saying({"ab": 2, "ac": 1.9, "ad": 1.8, "ef": 4})
    assert (best(model, "greedy"), best(model, "beam")) == (["ab"], ["ef"])


@seeded
@given(st.sampled_from(METHODS), st.integers(0, 999), st.integers(1, 9), st.sampled_from([0.5, 2, 8]))
def test_captions_are_well_formed_and_independent_of_the_batch(method, salt, max_length, spread):
    model = erratic(spread=spread, salt=salt)
    options = {"words": language("ab"), "max_length": max_length, "samples": 6, "seed": salt}
    together = ranked(model, method, (7, 3, 5), **options)
    assert ranked(model, method, (5, 7), **options) == [together[2], together[0]]
    for candidates in together:
        texts, scores = zip(*candidates, strict=True)
        assert len(set(texts)) == len(texts)
        assert list(scores) == sorted(scores, reverse=True)
        for text in texts:
            assert re.fullmatch("[a-h_]*[c-h]_*", text)
            assert len(text) <= max_length
            assert not has_loop(text)


@settings(seeded, max_examples=150)
@given(st.lists(st.sampled_from(["a", "b", "c", "abc", "abcd", "e"]), max_size=14))
def test_the_loop_rule_bans_exactly_the_loops(pieces):
    text = ""
    for symbol in "".join(pieces):
        text += "" if has_loop(text + symbol) else symbol
    _, banned = loops(np.array([ids(text)], int))
    assert set(spell(banned)) == {symbol for symbol in "abcde" if has_loop(text + symbol)}


def test_a_phrase_may_come_back():
    shirts = "abcadeg" + "abcafe"  # a man in a red shirt and a man in a blue shirt
    assert best(saying({shirts: 1}), "beam") == [shirts]


@pytest.mark.parametrize("method", ["greedy", "beam", "sample", "consensus"])
def test_a_model_that_never_ends_is_cut_off_at_a_good_word(method):
    model = Alphabet(lambda image, prefix: {"a": 50, "b": 20, "c": 1, "d": 1, "e": 1})
    (text,) = best(model, method, words=language("ab"), max_length=9)
    assert re.fullmatch("[a-e]{8}[cde]", text)
    assert not has_loop(text)


def test_a_bad_ending_is_the_last_resort():
    assert best(saying({"ca": 99, "cab": 1}), "greedy", words=language("a")) == ["cab"]
    assert best(saying({"ca_": 99, "ca_b": 1}), "greedy", words=language("a")) == ["ca_b"]
    assert best(saying({"ca": 1}), "greedy", words=language("a")) == ["ca"]


def test_a_broken_model_gets_a_message():
    with pytest.raises(CaptionerError, match="no word"):
        best(saying({"?": 1, "": 1}), "beam")
    with pytest.raises(CaptionerError, match="not numbers"):
        best(Alphabet(lambda image, prefix: {"a": np.nan}), "beam")


def test_finished_images_leave_the_batch():
    model = Alphabet(lambda image, prefix: {"abc"[len(prefix)] if len(prefix) < image else ".": 1})
    assert best(model, "beam", (1, 3, 2)) == ["a", "abc", "ab"]
    assert model.calls == [(3, 3), (3, 3), (2, 2), (1, 1)]


def test_the_seed_changes_the_samples():
    assert best(erratic(), "sample", range(5), seed=1) != best(erratic(), "sample", range(5), seed=2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((1.0,), [0.4, 0.3, 0.2, 0.1]),
        ((0.5,), [16, 9, 4, 1]),
        ((1.0, 2), [4, 3, 0, 0]),
        ((1.0, 0, 0.75), [4, 3, 2, 0]),
        ((1.0, 3, 0.75), [4, 3, 0, 0]),
    ],
)
def test_draws_follow_the_distribution(options, expected):
    tokens, draws = [149, 0, 64, 70], 20_000  # in three blocks, the last of them short
    log_probs = np.full((1, 150), -np.inf, np.float32)
    log_probs[0, tokens] = np.log([0.4, 0.3, 0.2, 0.1])
    sampler = Sampler([np.random.default_rng(0)], draws, *options)
    _, drawn = sampler.choose(first_step(log_probs), np.zeros((1, draws), int))
    counts = np.bincount(drawn[0], minlength=150)[tokens]
    assert counts.sum() == draws
    assert counts / draws == pytest.approx(np.divide(expected, sum(expected)), abs=0.012)


@pytest.mark.parametrize(
    ("options", "expected"), [((1.0,), [12, 9, 6, 3]), ((0.5,), [16, 9, 4, 1]), ((1.0, 3), [14, 10, 6, 0])]
)
def test_a_few_stratified_draws_mirror_the_likely_tokens(options, expected):
    log_probs = np.log([[0.3996, 0.3, 0.0004, 0.2, 0.1]] * 2)
    rows = np.repeat([[0], [1]], 30, axis=1)
    sampler = StratifiedSampler([np.random.default_rng(seed) for seed in (0, 1)], 30, *options)
    _, drawn = sampler.choose(first_step(log_probs), rows)
    for own in drawn:
        assert np.bincount(own, minlength=5)[[0, 1, 3, 4]] == pytest.approx(expected, abs=1)
        assert 2 not in own


@pytest.mark.parametrize("method", METHODS)
def test_confidence_is_the_geometric_mean_probability(method):
    model = erratic()
    (found,) = decode(model, np.array([0]), PLAIN, DecodeOptions(decode=method, max_length=99), [0])
    for candidate in found:
        text = spell(candidate.tokens) + "."
        assert candidate.confidence == pytest.approx(np.exp(model.log_prob(0, text) / len(text)))


CHANGES = dict(beam_size=1, length_penalty=5, temperature=0.1, top_k=1, top_p=0.1, samples=3, seed=1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("name", "value"), [*CHANGES.items(), ("consensus_temperature", 0.1)])
def test_an_option_either_has_an_effect_or_is_refused(method, name, value):
    usual, changed = (ranked(erratic(), method, (0, 1), max_length=6, **own) for own in ({}, {name: value}))
    if name in USED_BY[method]:
        assert changed != usual
        assert chosen_search({"decode": method, name: value}).used()[name] == value
    else:
        assert [dict(own).keys() for own in changed] == [dict(own).keys() for own in usual]
        with pytest.raises(
            CaptionerError, match=f"{name.replace('_', '-')} has no effect with --decode {method}"
        ):
            chosen_search({"decode": method, name: value})


def test_raw_samples_keep_duplicates_faults_and_the_end_token():
    model = saying({"": 1, "ca": 2, "bbbbbbb": 1, "?": 9})
    (drawn,) = sample(model, np.array([0]), language("a"), 2000, 5, [0])
    counts = Counter(map(spell, drawn))
    assert counts == pytest.approx({".": 500, "ca.": 1000, "bbbbb": 500}, rel=0.12)
    assert max(rows for _, rows in model.calls) == 2  # equal prefixes share a row


def test_minds_eye_draws_a_length_and_weighs_the_reconstruction():
    captions, three = {"ab": 4, "abc": 3, "abd": 2, "abde": 3}, language(lengths=(0, 0, 0, 1))
    assert best(saying(captions), "minds-eye", words=three) == ["abc"]
    (found,) = ranked(saying(captions, lambda prefix: 0.25 + ("c" in prefix)), "minds-eye", words=three)
    assert dict(found) == pytest.approx({"abd": np.log(2 / 12) - 1, "abc": np.log(3 / 12) - 2})

    mixed = language(lengths=(0, 0, 3, 0, 1))
    lengths = Counter(map(len, best(saying(captions), "minds-eye", range(200), words=mixed)))
    assert lengths == pytest.approx({2: 150, 4: 50}, abs=20)


def test_an_ensemble_averages_probabilities():
    first, second = erratic(salt=1), erratic(salt=2)

    def mean(image, prefix):
        odds = np.exp(first.log_probs(image, prefix)) + np.exp(second.log_probs(image + 10, prefix))
        return dict(zip(spell(range(len(odds))), odds, strict=True))

    images, options = np.arange(4), DecodeOptions(decode="beam")
    ours = decode(Ensemble([first, second]), [images, images + 10], PLAIN, options, range(4))
    expected = decode(Alphabet(mean), images, PLAIN, options, range(4))
    for own, other in zip(ours, expected, strict=True):
        assert {c.tokens: c.score for c in own} == pytest.approx({c.tokens: c.score for c in other}, rel=1e-4)


def test_replay_gives_the_step_that_predicts_each_token():
    steps = replay(erratic(), np.array([0]), (*ids("cab"), END), PLAIN)
    assert [spell(extras["read"]) for extras in steps] == ["^", "^c", "^ca", "^cab"]
