"""Word hints, and the words' meanings that they rest on."""

import shutil

import numpy as np
import pytest

from captioner import Captioner, CaptionerError, train
from captioner.data.readers import read_dataset
from captioner.data.tokenizers import WordTokenizer
from captioner.data.vectors import principal_components
from captioner.encoders import ENCODERS, siglip_text
from captioner.models.hints import WordHints
from captioner.models.transformer import GridTransformer
from captioner.options.decoders import TransformerOptions
from captioner.pipeline.words import _meanings
from captioner.storage.run import Run
from captioner.training.new_words import start_from_neighbours

TOWER = siglip_text.TextTower(ENCODERS["siglip"])
CAPTION = "a dog is playing with a zorblat"  # words that any English model has, and one that none has


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """The texts that reach a stand-in for the text tower, whose vector for each is made of its length."""
    texts = []

    def encode(_, new):
        new = list(new)
        texts.extend(new)
        return np.cos(np.outer([len(text) for text in new], np.arange(768)))

    monkeypatch.setattr(siglip_text.TextTower, "encode_texts", encode)
    monkeypatch.setattr(siglip_text, "cache_dir", lambda _: tmp_path)
    return texts


def test_hints_equal_numpy():
    rng, hints = np.random.default_rng(0), WordHints(vocab_size=40, hidden_size=3, feature_size=5)
    meanings, gate, images, x = (rng.normal(size=s).astype("f4") for s in [(40, 5), (3, 2), (2, 5), (6, 3)])
    hints.learn(dict(enumerate(meanings)))
    hints.gate.assign(gate)
    fit = (images @ meanings.T).repeat(3, axis=0)
    fit = (fit - fit.mean(1, keepdims=True)) / fit.std(1, keepdims=True)
    trust = 0.1 * x @ gate + [0.3, 0]
    expected = trust[:, :1] * fit + trust[:, 1:] * np.maximum(fit - 1.5, 0)
    np.testing.assert_allclose(hints(x, hints.of(images)), expected, atol=2e-3)


def test_a_word_is_encoded_once(asked):
    first = TOWER.encode_words(["dog", "snow"])
    second = TOWER.encode_words(["snow", "horse", "dog"])
    assert asked == ["a photo of dog", "a photo of snow", "a photo of horse"]
    np.testing.assert_array_equal(second[[2, 0]], first)
    np.testing.assert_allclose(np.linalg.norm(second, axis=1), 1, atol=1e-3)


def test_a_damaged_cache_of_words_is_rebuilt(asked, tmp_path):
    first = TOWER.encode_words(["dog"])
    (tmp_path / "siglip.f16").write_bytes(b"\xff" * 2 * 768)
    np.testing.assert_array_equal(TOWER.encode_words(["dog"]), first)
    assert len(asked) == 2


@pytest.mark.parametrize("size", [4, 64])
def test_principal_components_keep_neighbours(size):
    rng = np.random.default_rng(0)
    pairs = rng.normal(size=(4, 30)).repeat(2, axis=0) + rng.normal(0, 0.01, (8, 30))
    rows = np.stack(list(principal_components(dict(enumerate(pairs)), size, seed=0).values()))
    assert rows.shape == (8, size)
    assert (rows @ rows.T - np.eye(8)).argmax(axis=1).tolist() == [1, 0, 3, 2, 5, 4, 7, 6]


def test_other_encoders_have_no_hints(store, tmp_path):
    with pytest.raises(CaptionerError, match="--word-hints needs SigLIP"):
        train(store, tmp_path, word_hints=True)


def test_the_shipped_model_gains_the_meanings_of_new_words_alone(scenes, tmp_path, asked):
    for photo in read_dataset(scenes)[:6]:
        shutil.copy(photo.path, tmp_path)
        (tmp_path / photo.path.name).with_suffix(".txt").write_text(CAPTION)
    run = train(tmp_path, tmp_path / "run", init_from="shipped", epochs=1, lr=1e-9)
    assert asked == ["a photo of zorblat"]
    np.testing.assert_array_equal(
        run.weights["hints.meanings"][run.tokenizer.ids["zorblat"]], TOWER.encode_words(["zorblat"])[0]
    )
    added_images = run.statistics["images"].item() - Run.open("shipped").statistics["images"].item()
    assert 0 < added_images < 6


def test_default_training_on_siglip_encodes_only_words_that_the_shipped_model_lacks(scenes, tmp_path, asked):
    for photo in read_dataset(scenes)[:6]:
        shutil.copy(photo.path, tmp_path)
        (tmp_path / photo.path.name).with_suffix(".txt").write_text(CAPTION)
    run, shipped = train(tmp_path, tmp_path / "run"), Run.open("shipped")
    assert (run.encoder, run.options.grid, run.options.word_hints) == (shipped.encoder, True, True)
    assert asked == ["a photo of zorblat"]
    ours, theirs = (each.weights["hints.meanings"][each.tokenizer.ids["dog"]] for each in (run, shipped))
    np.testing.assert_array_equal(ours, theirs)
    assert Captioner.load(run).caption(photo.path, decode="greedy") == "A dog is playing with a zorblat."


def test_siglip2_does_not_take_the_shipped_models_meanings(asked):
    tokenizer = WordTokenizer.fit(["a dog"], 1, False)
    _meanings(siglip_text.TextTower(ENCODERS["siglip2"]), tokenizer, range(len(tokenizer)))
    assert "a photo of dog" in asked


def test_a_new_word_begins_like_its_neighbours():
    decoder = GridTransformer(8, 4, TransformerOptions(hidden_size=64))
    decoder.build((None, 1, 7))
    decoder.hints.learn(dict(enumerate(np.eye(7)[[0, 1, 2, 3, 4, 5, 6, 5]])))
    decoder.classifier.bias.assign(np.arange(8.0))
    before = np.array(decoder.embedding.embeddings.numpy())
    start_from_neighbours(decoder, known=7, word_counts=np.full(8, 3))
    after = decoder.embedding.embeddings.numpy()
    np.testing.assert_array_equal(after[:7], before[:7])
    np.testing.assert_allclose(after[7], before[5] + 0.3 * before[7], atol=1e-3)
    assert decoder.classifier.bias.numpy()[7] == pytest.approx(5 + np.log(3), 1e-3)
