"""Each part of the Mind's Eye against its definition, and the fast scores of pairs against full passes."""

import numpy as np
import pytest

from captioner.data.batches import Examples
from captioner.models.minds_eye import MindsEyeDecoder
from captioner.models.minds_eye_pairs import Pairs
from captioner.models.word_classes import MaxEntropy, histories
from captioner.options.decoders import MindsEyeOptions
from captioner.runtime.backend import keras, tf
from test_decoders import CAPTIONS, log_softmax

COUNTS = np.array([0, 0, 50, 3, 40, 9, 8, 30, 2, 1, 20, 7, 6])
CLASSES = [[2, 4, 7, 10], [5, 6, 11, 12], [3, 8, 9, 0], [1]]
FEATURES = np.random.default_rng(0).random((3, 1, 6), np.float32)


def make(disturb=0.3, **options):
    keras.utils.set_random_seed(0)
    options = dict(dropout=0.0, feature_dropout=0.0) | options
    decoder = MindsEyeDecoder(13, 8, MindsEyeOptions(hidden_size=8, embed_size=5, class_size=4, **options))
    decoder.build(FEATURES.shape)
    decoder.adapt(FEATURES, COUNTS)
    for weight in decoder.trainable_weights:
        weight.assign(weight + np.random.normal(0, disturb, weight.shape).astype("f"))
    return decoder


def steps(decoder, image, caption):
    state = decoder.start(FEATURES[image : image + 1])
    for token in caption[:-1]:
        step = decoder.step(state, tf.constant([token]))
        state |= step.state
        yield step


def errors_by_definition(decoder, image, caption):
    """After each word, with the features spelled out."""
    v = decoder.image_embedding.standardize(FEATURES[image, 0]).numpy()
    matrix = decoder.reconstruction.rebuild.kernel.numpy() * decoder.reconstruction.lr_scale
    rebuilt = np.array([step.state["u"][0] for step in steps(decoder, image, caption)])[1:] @ matrix
    return decoder.reconstruction_weight * np.square(rebuilt - v / np.linalg.norm(v)).sum(axis=1)


@pytest.mark.parametrize("factored", [True, False])
def test_output_is_a_class_and_then_a_word_or_one_softmax(factored):
    decoder, rng = make(word_classes=factored), np.random.default_rng(0)
    x, shortcuts = rng.normal(size=(1, 5)).astype("f"), rng.normal(size=(1, 8)).astype("f")
    words = decoder.classifier(x).numpy()[0]
    classes = decoder.next_word.classes(x).numpy()[0] + shortcuts[0, 4:]
    expected = np.zeros(13)
    for c, members in enumerate(CLASSES):
        own = words[members] + shortcuts[0, : len(members)]
        expected[members] = log_softmax(classes)[c] + log_softmax(own) if factored else classes[c] + own
    actual = decoder.next_word.log_probs(decoder.classifier, x, shortcuts)[0]
    np.testing.assert_allclose(actual, log_softmax(expected), atol=1e-5)


def test_it_begins_by_predicting_how_common_a_word_is():
    decoder = make(disturb=0)
    log_probs = decoder.next_word.log_probs(decoder.classifier, tf.zeros([1, 5]), tf.zeros([1, 8]))[0]
    np.testing.assert_allclose(np.exp(log_probs), (COUNTS + 1) / (COUNTS + 1).sum(), rtol=1e-4)


def test_maximum_entropy_looks_back_three_words_within_a_caption():
    tokens, positions = tf.constant([[1, 4, 5, 6, 1, 7]]), tf.constant([[0, 1, 2, 3, 0, 1]])
    assert histories(tokens, positions)[0, 3:].numpy().tolist() == [[6, 5, 4], [1, -1, -1], [7, 1, -1]]
    features = MaxEntropy(4)
    features.table.assign(np.random.default_rng(0).normal(size=features.table.shape))
    scores = features(tf.constant([[6, 5, 4], [6, 5, 9], [6, 9, 4], [9, 5, 4], [4, 5, 6]]))
    assert len(np.unique(scores, axis=0)) == 5


def test_the_image_enters_half_of_s_and_never_u():
    decoder = make()
    (first, *_, last), (other_first, *_, other_last) = (steps(decoder, i, [1, 4, 5, 2]) for i in (0, 1))
    differs = first.extras["activations"][0] != other_first.extras["activations"][0]
    assert differs.numpy().tolist() == [True] * 4 + [False] * 12
    np.testing.assert_array_equal(last.state["u"], other_last.state["u"])


def test_reconstruction_loss_and_extra_are_the_squared_error_of_real_words():
    decoder = make()
    extras = [step.extras["reconstruction_error"][0] for step in steps(decoder, 1, CAPTIONS[1][0])]
    np.testing.assert_allclose(extras[1:], errors_by_definition(decoder, 1, CAPTIONS[1][0]), rtol=1e-4)
    batch = Examples(CAPTIONS, lambda images, _: FEATURES[images]).batch(np.arange(3))
    decoder(batch.features, batch.tokens, positions=batch.positions, training=True)
    expected = sum(errors_by_definition(decoder, i, c).sum() for i, own in enumerate(CAPTIONS) for c in own)
    np.testing.assert_allclose(sum(decoder.losses), expected, rtol=0.01)  # training may use bfloat16


SENTENCES = [*(caption for own in CAPTIONS for caption in own), [1, 4, 5, 2], [1, 2]]


@pytest.mark.parametrize("parts", [{}, dict(visual_layer=False, max_entropy=False)])
def test_likelihoods_of_all_pairs_equal_full_passes(parts):
    decoder = make(**parts)
    actual = Pairs(decoder, [FEATURES[:2], FEATURES[2:]], SENTENCES).log_likelihoods()
    for scores, sentence in zip(actual, SENTENCES, strict=True):
        log_probs = decoder(FEATURES, np.array([sentence[:-1]] * 3)).numpy()
        expected = log_probs[:, np.arange(len(sentence) - 1), sentence[1:]].sum(axis=1)
        np.testing.assert_allclose(scores, expected, atol=1e-3)


def test_errors_of_all_pairs_equal_the_definition():
    decoder = make()
    actual = Pairs(decoder, [FEATURES], SENTENCES).errors()
    expected = [[errors_by_definition(decoder, i, s).mean() for i in range(3)] for s in SENTENCES[:3]]
    np.testing.assert_allclose(actual[:3], expected, rtol=1e-4)
    assert np.isfinite(actual).all()  # even for the sentence without words


@pytest.mark.parametrize("shift", [-300, 300])
def test_the_softmax_within_a_class_ignores_a_shift_of_its_logits(shift):
    decoder, sentence = make(), [1, 4, 5, 6, 2]

    def scores():
        full = decoder(FEATURES[:1], np.array([sentence[:-1]]))
        return full, Pairs(decoder, [FEATURES], [sentence]).log_likelihoods()

    before = scores()
    decoder.classifier.bias.assign_add(shift * np.isin(np.arange(13), CLASSES[1]).astype("f"))
    for shifted, plain in zip(scores(), before, strict=True):
        np.testing.assert_allclose(shifted, plain, atol=1e-3)
