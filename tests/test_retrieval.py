"""Retrieval against brute force: a full pass for every pair, and ranks by sorting."""

import json

import numpy as np
import pytest

import captioner
from captioner.encoders import ENCODERS
from captioner.metrics.retrieval import log_softmax, shortlisted
from captioner.models.build import load_decoder
from captioner.pipeline.evaluate import Split
from captioner.pipeline.retrieve import RetrievalPool, retrieve
from captioner.pipeline.shortlist import word_evidence
from captioner.storage.run import Run


@pytest.fixture(scope="module")
def minds_eye_run(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("minds_eye_run")
    captioner.train(store, folder, type="minds-eye", hidden_size=32, class_size=8, epochs=8, batch_size=20)
    return folder


def brute_force(split):
    """log P(sentence | image) for all pairs, and each sentence's image."""
    model, count = load_decoder(split.captioner.runs[0]), len(split.photos)
    captions = split.corpus.token_ids(split.images, split.captioner.tokenizer)
    sentences = [sentence for own in captions for sentence in own]
    ids = np.array([sentence + [-1] * (max(map(len, sentences)) - len(sentence)) for sentence in sentences])
    ids = ids.repeat(count, axis=0)
    features = np.tile(split.inputs(np.arange(count))[0], (len(sentences), 1, 1))
    logits = np.asarray(model(features, ids[:, :-1].clip(0)), float)
    chosen = np.take_along_axis(logits, ids[:, 1:, None], axis=2)[..., 0] - np.log(np.exp(logits).sum(axis=2))
    owners = np.array([image for image, own in enumerate(captions) for _ in own])
    return (chosen * (ids[:, 1:] >= 0)).sum(axis=1).reshape(-1, count), owners


def posterior(log_likelihoods):
    return log_likelihoods - np.logaddexp.reduce(log_likelihoods, axis=1, keepdims=True)


@pytest.mark.parametrize("run", ["rnn_run", "minds_eye_run"])
def test_likelihood_equals_brute_force(run, request):
    split = Split.open(request.getfixturevalue(run))
    single, owners = brute_force(split)
    joined = np.array([single[owners == image].sum(axis=0) for image in range(len(split.photos))])
    scores = RetrievalPool(split, shortlist=0).likelihood
    np.testing.assert_allclose(scores["single"], posterior(single), atol=2e-3)
    np.testing.assert_allclose(scores["joined"], posterior(joined), atol=1e-2)

    figures = retrieve(split, ranking="T", shortlist=0).summary()
    images = [list(np.argsort(-row)).index(owner) + 1 for row, owner in zip(single, owners, strict=True)]
    assert figures["text_to_image"]["mean_rank"] == pytest.approx(np.mean(images))
    order = np.lexsort((owners == np.arange(len(joined))[:, None], -scores["single"].T))  # ties count against
    texts = [list(owners[row]).index(image) + 1 for image, row in enumerate(order)]
    assert figures["image_to_text"]["mean_rank"] == pytest.approx(np.mean(texts))


def test_a_shortlist_is_ordered_by_likelihood_and_the_rest_by_evidence(rnn_run):
    split = Split.open(rnn_run)
    candidates, (exact, owners) = RetrievalPool(split, shortlist=2), brute_force(split)
    evidence = log_softmax(word_evidence(split, candidates.sentences))
    assert evidence[np.arange(len(owners)), owners].mean() > evidence.mean()
    listed = shortlisted(evidence, 2)
    assert not listed.all()
    expected = np.lexsort((np.where(listed, exact, evidence), listed))
    np.testing.assert_array_equal(np.argsort(candidates.likelihood["single"]), expected)
    assert "best 2" in retrieve(split, shortlist=2).notes()[0]


def test_a_shortlist_holds_the_best_of_each_row_and_column():
    scores = np.array([[9, 8, 1], [7, 2, 3], [6, 5, 0]])
    assert shortlisted(scores, 1).tolist() == [[1, 1, 0], [1, 0, 1], [1, 0, 0]]


def test_near_certain_matches_stay_distinct():
    sure, surer = log_softmax(np.array([[0.0, -50], [0.0, -60]]))[:, 0]
    assert sure < surer < 0


def test_an_ensemble_of_twins_scores_as_one(rnn_run):
    one, two = (RetrievalPool(Split.open(runs), 2).likelihood["joined"] for runs in (rnn_run, [rnn_run] * 2))
    np.testing.assert_allclose(one, two, atol=1e-3)


def test_text_tower_ranks_by_cosine(rnn_run, monkeypatch):
    split = Split.open(rnn_run)
    pooled = split.inputs(np.arange(len(split.photos)))[0][:, 0].astype("f")
    vectors = pooled.repeat([len(photo.captions) for photo in split.photos], axis=0)
    monkeypatch.setattr(split.corpus, "encoder", ENCODERS["siglip"].identity)
    monkeypatch.setattr(
        "captioner.encoders.siglip_text.TextTower.encode_texts", lambda _, texts: vectors[: len(list(texts))]
    )
    for directions in retrieve(split, ranking="text-tower").figures["text-tower"].values():
        assert [values["r1"] for values in directions.values()] == [100, 100]


def test_the_command_gives_every_ranking_of_a_minds_eye(minds_eye_run, command):
    code, out, _ = command("evaluate", minds_eye_run, "--retrieval", "--decode", "minds-eye", "--json")
    summary = json.loads(out)
    rankings = summary["retrieval"]["rankings"]
    assert (code, list(rankings), summary["retrieval"]["shortlist"]) == (0, ["I", "T", "T+I"], None)
    assert summary["text_to_image"] == rankings["T+I"]["single"]["text_to_image"]
    assert list(summary["image_to_text"]) == ["r1", "r5", "r10", "median_rank", "mean_rank"]
    assert rankings["I"]["joined"]["text_to_image"]["mean_rank"] < (summary["images"] + 1) / 2


@pytest.mark.parametrize(("name", "is_tuned"), [("test", True), ("val", False), ("held-out", False)])
def test_the_weight_is_never_chosen_on_photos_that_are_scored(minds_eye_run, name, is_tuned):
    run = Run.open(minds_eye_run)
    run.statistics = {key: own for key, own in run.statistics.items() if not key.startswith("photos.val")}
    found = retrieve(Split.open(run, split=name), ranking="T+I")
    assert found.is_tuned == is_tuned
    assert is_tuned or found.weights == {"single": 1, "joined": 1}


def test_the_command_prints_a_table_and_refuses_what_it_cannot_do(rnn_run, command):
    assert "T        joined     text to image" in command("evaluate", rnn_run, "--retrieval")[1]
    for flags, message in (
        (["--retrieval", "--ranking", "I"], "Choose from T."),
        (["--ranking", "T"], "needs"),
    ):
        code, _, error = command("evaluate", rnn_run, *flags)
        assert code and message in error
