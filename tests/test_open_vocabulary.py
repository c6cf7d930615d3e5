"""Nouns that no caption holds, captions without photos, and several datasets at once.

The photos are invented: each one's features are its subject's meaning, plus noise.
"""

import json
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from captioner import Captioner, CaptionerError, train
from captioner.data.batches import Examples
from captioner.data.dataset import Photo
from captioner.data.mixture import Mixture, Weighted
from captioner.data.noun_file import read_nouns
from captioner.data.nouns import MentionFinder, Noun, standing_alone
from captioner.data.text_only import read_text_only
from captioner.data.tokenizers import WordTokenizer
from captioner.data.vectors import unit
from captioner.decoding.subjects import NO_SUBJECT, SubjectPicker
from captioner.encoders import ENCODERS
from captioner.encoders.siglip_text import TextTower
from captioner.models.build import load_decoder
from captioner.models.stepping import tensorflow_stepper
from captioner.storage.corpus import Corpus
from captioner.training.imagined import imagined_examples
from captioner.training.subjects import new_table, prompted_examples

NOUNS = [
    Noun("dog", "dogs", ""),
    Noun("beagle", "beagles", "dog"),
    Noun("poodle", "poodles", "dog"),
    Noun("cat", "cats", ""),
    Noun("cow", "cows", ""),
    Noun("horse", "horses", ""),
    Noun("elk", "elk", ""),
    Noun("red panda", "red pandas", ""),
]
HERD = [f"b{first}{second}k" for first in "aeiou" for second in "lmnrs"]  # enough prompts to generalise from
NOUNS += [Noun(name, name + "s", "") for name in HERD]
INDEX = {noun.name: i for i, noun in enumerate(NOUNS)}


def meanings_of(words):
    return unit(
        np.array([np.random.default_rng(zlib.crc32(w.encode())).normal(size=768) for w in words], "f4")
    )


class Invented(Corpus):
    encoder, has_grid = ENCODERS["siglip"].identity, True

    def __init__(self, subjects, sentence="A {} is running on grass.", count=48):
        self.path, self.subjects = Path(sentence), [subjects[i % len(subjects)] for i in range(count)]
        self.photos = [
            Photo(Path(f"{i}.jpg"), "val" if i < 4 else "train", (sentence.format(subject),), i)
            for i, subject in enumerate(self.subjects)
        ]
        noise = np.random.default_rng(0).normal(0, 0.01, (count, 3, 768))
        self._features = (meanings_of(self.subjects)[:, None] + noise).astype("f2")

    @property
    def fingerprint(self):
        return str(self.subjects)

    def features(self, images, grid, views=None):
        return self._features[images, : 3 if grid else 1]

    def photo_fingerprints(self, images):
        return [""] * len(images)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run on two datasets, captions without photos and a list of nouns, and a way to train it again."""
    folder = tmp_path_factory.mktemp("open")
    (folder / "nouns.csv").write_text(
        "noun,plural,broader\n" + "".join(",".join(n[:3]) + "\n" for n in NOUNS)
    )
    (folder / "text.txt").write_text("A goat is running on grass.\nAn ox is running on grass.\n" * 4)
    corpora = {"one": Invented(["dog", "cat"]), "two": Invented(["cow", "horse", *HERD], count=112)}
    options = dict(hidden_size=32, layers=1, ff_size=64, epochs=15, lr=0.01, weights=[1, 2], patience=0)
    options |= dict(label_smoothing=0.0, feature_mixing=0.0)
    options |= dict(nouns=str(folder / "nouns.csv"), text=str(folder / "text.txt"))

    def run(datasets=("one", "two"), **more):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("captioner.pipeline.train.open_corpus", lambda o, *_: corpora[Path(o.path).name])
            patch.setattr(TextTower, "encode_words", staticmethod(meanings_of))
            patch.setattr("captioner.pipeline.words.shipped_meanings", lambda _: {})
            return train(list(datasets), folder / "run", **options | more)

    return run(), run


def captions(run, subjects):
    captioner = Captioner([run])
    inputs = [Invented(subjects, count=len(subjects)).features(np.arange(len(subjects)), grid=True)]
    return captioner, inputs, [own[0] for own in captioner.search(inputs, captioner.decode_options())]


def test_a_noun_that_no_caption_holds_is_said_once_in_its_place(trained):
    captioner, inputs, found = captions(trained[0], ["elk", "red panda", "beagle", "cat", "horse"])
    assert "elk" not in captioner.tokenizer.pieces
    expected = ["An elk", "A red panda", "A beagle", "A cat", "A horse"]
    assert [caption.text for caption in found] == [f"{start} is running on grass." for start in expected]
    words = captioner.explain([inputs[0][1:2]], found[1])
    assert [word.text for word in words] == ["a", "red panda", "is", "running", "on", "grass"]


def test_steps_equal_the_full_pass_after_a_prompt(trained):
    run = trained[0]
    decoder, tokenizer = load_decoder(run), run.tokenizer
    features = Invented(["elk"]).features(np.arange(1), grid=True).astype("f4")
    tokens = np.array([[tokenizer.noun_id(INDEX["elk"], False), *tokenizer.encode("a cat is")]], "i4")
    logits = decoder(features, tokens).numpy()[0]
    stepper = tensorflow_stepper(decoder, traced=False)
    state = stepper.start(features)
    for token, expected in zip(tokens[0], logits, strict=True):
        log_probs, after, _ = stepper.step(state, token[None])
        state |= after
        np.testing.assert_allclose(log_probs[0], expected - np.log(np.exp(expected).sum()), atol=1e-4)


def test_every_source_brings_its_words_and_must_be_there_to_resume(trained):
    run, again = trained
    assert {"dog", "horse", "goat"} <= set(run.tokenizer.pieces)
    assert again(resume=True).finished
    with pytest.raises(CaptionerError, match="not the data that the run was started on"):
        again(("one", "one"), resume=True)
    with pytest.raises(CaptionerError, match="--weights takes 1 number"):
        again(("one",), overwrite=True)


def picked(weights, **counts):
    """The noun for a photo that is the weighted sum of some nouns' meanings."""
    meanings = meanings_of([noun.name for noun in NOUNS])
    table = new_table(meanings, np.zeros((1, 768)))
    for field, (name, count) in counts.items():
        getattr(table, field)[INDEX[name]] = count
    # Only the named nouns fit it, and those of equal weight equally.
    photo = np.linalg.pinv(meanings) @ np.array([weights.get(noun.name, 0) for noun in NOUNS])
    (subject,) = SubjectPicker(NOUNS, table._replace(meanings=meanings, scale=1)).pick(photo[None])
    return None if subject == NO_SUBJECT else NOUNS[subject].name


def test_an_unsure_picker_falls_back_on_a_broader_term_or_on_none():
    assert picked({"beagle": 1}) == "beagle"
    assert picked({"beagle": 1, "poodle": 1, "elk": 1, "dog": 0.95}) == "dog"
    assert picked({"beagle": 1, "poodle": 1, "elk": 1}) is None  # "dog" itself does not fit
    assert picked({"beagle": 1, "cow": 1, "elk": 1}) is None


def test_a_noun_that_the_captions_keep_refusing_is_not_asked_for():
    assert picked({"beagle": 1}, picked=("beagle", 500)) is None
    assert picked({"beagle": 1}, picked=("beagle", 500), confirmed=("beagle", 300)) == "beagle"


def test_a_prompt_is_the_kind_that_fits_the_photo():
    texts = [["A cat and two dogs", "A cow horse", "Grass"]]
    tokenizer = WordTokenizer.fit(texts[0], 1).with_nouns(NOUNS)
    photo = meanings_of(["poodle"])
    examples = Examples([[tokenizer.framed(text) for text in texts[0]]], lambda *_: photo[:, None])
    table = new_table(meanings_of([noun.name for noun in NOUNS]), photo)
    ((prompt, *rest),) = prompted_examples(table, tokenizer, texts, examples).captions[0]
    assert tokenizer.decode([prompt]) == "poodle"
    assert [tokenizer.pieces[token] for token in rest] == ["a", "cat", "and", "two", "<subjects>", "<end>"]


def test_mentions():
    mentions = list(MentionFinder(NOUNS).find(["two", "red", "pandas", "near", "a", "cow", "horse"]))
    assert [(NOUNS[m.noun].name, m.begin, m.end, m.is_plural) for m in standing_alone(mentions)] == [
        ("red panda", 1, 3, True)
    ]
    assert len(mentions) == 3


def test_imagined_features_resemble_those_of_photos_with_such_captions():
    corpus = Invented(["dog", "cat", "cow"], count=3000)
    tokenizer = WordTokenizer.fit([photo.captions[0] for photo in corpus.photos], 1)
    real = corpus.examples("train", tokenizer, grid=True)
    text = [[tokenizer.framed(f"a {animal} is running on grass")] for animal in ("cow", "dog")]
    imagined = imagined_examples(text, real, meanings_of(tokenizer.pieces))
    features = imagined.read_features(np.arange(2), np.random.default_rng(0))[:, 0].astype("f4")
    np.testing.assert_allclose(features @ meanings_of(["cow", "dog"]).T, np.eye(2), atol=0.1)
    assert (features - meanings_of(["cow", "dog"])).std() == pytest.approx(0.01, rel=0.2)


def numbered(photos, captions_each, mark):
    rows = [[[1, mark, 2]] * count for count in np.resize(captions_each, photos)]
    return Examples(rows, lambda chosen, _: chosen[:, None, None])


def test_a_batch_holds_as_many_captions_whatever_their_photos_have():
    examples = numbered(1000, [1, 1, 1, 5], mark=7)
    batches = list(examples.batches(40, np.random.default_rng(0)))
    sizes = sorted((batch.labels == 7).sum() for batch in batches)
    assert sum(sizes) == 2000
    assert 32 <= np.quantile(sizes, 0.1) <= np.quantile(sizes, 0.9) <= 48
    assert sorted(np.concatenate([batch.features.ravel() for batch in batches])) == list(range(1000))


def test_weights_are_passes_in_an_epoch():
    mixture = Mixture([Weighted(numbered(100, [1], mark=7), 2), Weighted(numbered(40, [5], mark=8), 0.5)])
    labels = Counter(x for b in mixture.batches(20, np.random.default_rng(0)) for x in b.labels.ravel())
    assert (labels[7], labels[8], mixture.batch_count(20)) == (200, 100, 15)


@pytest.mark.parametrize(
    "content",
    [
        "noun,plural,broader,frequency\ndog,dogs,,5\nbeagle,,dog,\n",
        "\ufeffNoun;Plural;Broader;Frequency\r\ndog;dogs;;5,0\r\n\r\n beagle ;;dog;\r\n",
    ],
)
def test_a_list_of_nouns(tmp_path, content):
    (tmp_path / "nouns.csv").write_text(content, encoding="utf-8")
    assert read_nouns(tmp_path / "nouns.csv") == [
        Noun("dog", "dogs", "", 5),
        Noun("beagle", "beagle", "dog", 0),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("dog\ncat\n", "no column `noun`"),
        ("noun\n", "lists no noun"),
        ("noun\ndog\ndog\n", "line 3: 'dog' is listed twice"),
        ("noun,broader\nbeagle,dog\n", "List it too"),
        ("noun,broader\na,b\nb,a\n", "broader than itself"),
        ("noun,frequency\ndog,often\n", "line 2"),
    ],
)
def test_a_bad_list_of_nouns(tmp_path, content, message):
    (tmp_path / "nouns.csv").write_text(content)
    with pytest.raises(CaptionerError, match=message):
        read_nouns(tmp_path / "nouns.csv")


def test_captions_without_photos(tmp_path):
    path = tmp_path / "text.jsonl"
    path.write_text(json.dumps({"captions": ["A dog.", "A puppy."]}) + "\n\n")
    assert read_text_only(path) == [("A dog.", "A puppy.")]
    path.write_text('{"captions": ["A dog."]}\n{"caption": 3}\n')
    with pytest.raises(CaptionerError, match="line 2"):
        read_text_only(path)
