"""CIDEr-D over token ids, as training and decoding use it, and retrieval ranks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider

from captioner.metrics.cider import DocumentFrequencies, cider_d
from captioner.metrics.ranks import rank_summary, ranks

tokens = st.sampled_from([0, 1, 2, 65_536, 65_537, 2**40])
candidates = st.lists(st.lists(tokens, max_size=12), min_size=3, max_size=3)
references = st.lists(st.lists(tokens, min_size=1, max_size=12), min_size=1, max_size=4)


def random_captions(images, seed):
    random = np.random.default_rng(seed)
    return [
        [random.integers(30, size=random.integers(1, 15)).tolist() for _ in range(3)] for _ in range(images)
    ]


def assert_equals_pycocoevalcap(candidates, references):
    def text(groups):
        return {i: [" ".join(map(str, ids)) for ids in group] for i, group in enumerate(groups)}

    ours = np.array(cider_d(candidates, references, DocumentFrequencies.count(references)))
    for k, column in enumerate(ours.T):
        _, theirs = Cider().compute_score(text(references), text([group[k]] for group in candidates))
        assert column == pytest.approx(theirs, abs=1e-9)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.tuples(candidates, references), min_size=1, max_size=5))
def test_every_candidate_gets_pycocoevalcaps_score(images):
    assert_equals_pycocoevalcap(*zip(*images, strict=True))


def test_many_images_get_pycocoevalcaps_scores():
    assert_equals_pycocoevalcap(random_captions(150, seed=0), random_captions(150, seed=1))


def test_a_score_does_not_depend_on_its_batch():
    ours, theirs = random_captions(70, seed=0), random_captions(70, seed=1)
    frequencies = DocumentFrequencies.count(random_captions(300, seed=2))
    alone = [cider_d([a], [b], frequencies)[0] for a, b in zip(ours, theirs, strict=True)]
    assert np.array_equal(cider_d(ours, theirs, frequencies), alone)


def test_images_without_candidates_or_references():
    frequencies = DocumentFrequencies.count([[[1]], [[2]]])
    scores = cider_d([[], [[1]], [[], [1]]], [[[1]], [], [[1]]], frequencies)
    assert [row.tolist() for row in scores] == [[], [0], [0, 2.5]]
    assert cider_d([], [], frequencies) == []


def test_frequencies_keep_only_ngrams_of_several_images_and_survive_saving(tmp_path):
    captions = [[[1, 2], [1, 2]], [[1, 2, 3]], [[1, 4]]]
    np.savez(tmp_path / "saved.npz", **DocumentFrequencies.count(captions).to_arrays())
    with np.load(tmp_path / "saved.npz") as arrays:
        loaded = DocumentFrequencies.from_arrays(arrays)
    assert (loaded.images, sorted(loaded.counts)) == (3, [2, 2, 3])


def test_hashes_are_those_in_saved_runs():
    saved = [-8499268450660305159, -2364567827438701864, 7295113646536112488]
    assert DocumentFrequencies.count([[[1, 2]]] * 2).hashes.tolist() == saved


def test_the_best_relevant_item_sets_the_rank():
    similarity = np.array([[0.9, 0.5, 0.1, 0.7], [0.9, 0.5, 0.1, 0.7]])
    assert ranks(similarity, np.array([[0, 1, 1, 0], [1, 0, 0, 1]], bool)).tolist() == [3, 1]


@pytest.mark.parametrize("value", [0, np.nan, -np.inf])
def test_a_model_that_cannot_choose_comes_last(value):
    assert ranks(np.full((1, 5), value), np.array([[1, 1, 0, 0, 0]], bool)).tolist() == [4]


def test_rank_summary():
    summary = rank_summary(np.array([1, 5, 6, 20]))
    assert summary == {"r1": 25, "r5": 50, "r10": 75, "median_rank": 5.5, "mean_rank": 8}


def test_frequencies_add_up_like_those_of_all_the_images():
    first, second = [[(1, 2, 3)], [(1, 2, 3)]] * 100, [[(2, 3, 4)], [(2, 3, 4)]] * 100
    added = DocumentFrequencies.count(first) + DocumentFrequencies.count(second)
    np.testing.assert_equal(added.to_arrays(), DocumentFrequencies.count(first + second).to_arrays())
