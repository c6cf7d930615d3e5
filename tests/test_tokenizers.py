"""Cleaning, and the three tokenizers."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captioner.data.text import join_words, sentence, split_words
from captioner.data.tokenizers import CourseTokenizer, SentencePieceTokenizer, Tokenizer, WordTokenizer
from captioner.errors import CaptionerError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
CORPUS = ["A dog's t-shirt.", "A dog runs", "A cat runs, café", "一只狗在跑。", "कुत्ता दौड़ रहा है।", "น้ำ"]
DECODED = ["a dog's t-shirt", "a dog runs", "a cat runs, café", "一只狗在跑", "कुत्ता दौड़ रहा है", "น้ำ"]


@pytest.fixture(scope="module", params=["words", "sentencepiece"])
def tokenizer(request):
    return WordTokenizer.fit(CORPUS, 1) if request.param == "words" else SentencePieceTokenizer.fit(CORPUS)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A <b>dog's</b> T-shirt!", "a dog 's t-shirt"),
        ("A dog 's ball, a dog’s ball", "a dog 's ball a dog 's ball"),
        ("don't, don 't, do n't", "don 't don 't don 't"),
        ('<a href="x.html">one</a><br/>two&nbsp;&amp; <!-- no --> caf&eacute;', "one two café"),
        ("a < b and c > d", "a b and c d"),
        ("'Six' o'clock -- 3.5 or 1,000 miles", "six o'clock 3.5 or 1,000 miles"),
        ("cafe\u0301 Собака 🐕", "café собака"),
        ("黒いTシャツ。", "黒 い t シ ャ ツ"),
        ("개가 달린다", "개가 달린다"),
    ],
)
def test_cleaning(text, words):
    assert split_words(text) == words.split()


def test_ascii_folding():
    assert split_words("Straße CAFÉ smørrebrød 狗", ascii=True) == ["strasse", "cafe", "smorrebrod"]


def test_sentences():
    shown = [sentence(text) for text in ("élan's dog", "一只狗", "Done!", "")]
    assert shown == ["Élan's dog.", "一只狗。", "Done!", ""]


def test_round_trip_through_json(tokenizer):
    loaded = Tokenizer.from_json(json.loads(json.dumps(tokenizer.to_json())))
    assert loaded == tokenizer
    assert [loaded.decode(loaded.encode(caption)) for caption in CORPUS] == DECODED
    assert (loaded.pad, loaded.start, loaded.end, loaded.unk) == (0, 1, 2, 3)


def test_words_know_their_positions(tokenizer):
    a, dogs = tokenizer.encode("a"), tokenizer.encode("dog 's")
    ids = np.array([tokenizer.start, *a, *dogs, tokenizer.pad, tokenizer.end, *a])
    positions = list(range(1, 1 + len(a) + len(dogs)))
    assert tokenizer.words(ids) == [("a", positions[: len(a)]), ("dog's", positions[len(a) :])]


@seeded
@given(st.text())
def test_any_text_encodes_to_ordinary_ids(tokenizer, text):
    assert all(tokenizer.unk <= token < len(tokenizer) for token in tokenizer.encode(text))


@seeded
@given(st.lists(st.sampled_from(" ".join(CORPUS).split()), max_size=8).map(" ".join))
def test_known_words_survive(tokenizer, text):
    assert split_words(tokenizer.decode(tokenizer.encode(text))) == split_words(text)


@seeded
@given(st.text("abÉß狗ก้ 1-.,<>&"), st.booleans())
def test_cleaning_twice_changes_nothing(text, ascii):
    words = split_words(text, ascii)
    assert split_words(join_words(words), ascii) == words


def test_word_order_threshold_and_extension():
    tokenizer = WordTokenizer.fit(["b a b", "c b a"], min_count=2)
    assert tokenizer.pieces == ["<pad>", "<start>", "<end>", "<unk>", "b", "a"]
    assert tokenizer.encode("A c") == [5, 3]
    assert tokenizer.extended(["a a a z z c"], 2).pieces == [*tokenizer.pieces, "z"]


@pytest.mark.parametrize("fit", [lambda texts: WordTokenizer.fit(texts, 1), SentencePieceTokenizer.fit])
@pytest.mark.parametrize(
    "caption",
    [
        "A room with a TV, a lamp and a sofa.",
        "ACME photo: a dog in London's rain, Nikon D750, natural light.",
        'A sign (red) that says "stop" - at f/2.8; 50% of 1,000 cats & dogs.',
        "A dog runs. It is wet.",
        "Ein Hund läuft über die Straße, ganz nass.",
        "一只狗，在跑。",
    ],
)
def test_case_and_inner_punctuation_survive(fit, caption):
    tokenizer = Tokenizer.from_json(json.loads(json.dumps(fit([caption]).to_json())))
    assert sentence(tokenizer.decode(tokenizer.encode(caption))) == caption


def test_a_word_is_written_as_most_captions_write_it():
    tokenizer = WordTokenizer.fit(["A TV is on", "The TV is On", "a tv is on", "THE TV IS ON"], 1)
    assert tokenizer.decode(tokenizer.encode("The tv is On")) == "the TV is on"
    assert tokenizer.extended(["a tv"], 1).decode(tokenizer.encode("tv")) == "TV"
    assert tokenizer.extended(["a tv", "my tv"], 1).decode(tokenizer.encode("tv")) == "tv"


def test_marks_are_set_as_people_set_them():
    tokenizer = WordTokenizer.fit(['A dog , a " cat " ( and a cow ) .'], 1)
    assert tokenizer.decode(tokenizer.encode('a dog , a " cat "')) == 'a dog, a "cat"'
    assert tokenizer.decode(tokenizer.encode('a ( dog and a " cat')) == "a dog and a cat"


def test_a_vocabulary_without_marks_passes_over_them():
    tokenizer = WordTokenizer.fit(["a dog a cat"], 1)
    assert tokenizer.encode("A dog, a cat") == tokenizer.encode("a dog a cat")


def test_sentencepiece_is_quiet_repeatable_and_spells_new_words(capfd):
    tokenizer = SentencePieceTokenizer.fit(CORPUS)
    assert tokenizer == SentencePieceTokenizer.fit(CORPUS[::-1])
    assert tokenizer.decode(tokenizer.encode("Goats")) == "goats"
    assert capfd.readouterr() == ("", "")


def test_course_tokenizer():
    tokenizer = CourseTokenizer({"dog": 1, "<start>": 0, "<unk>": 2, "<end>": 3, "<pad>": 4, "shirt": 5})
    assert tokenizer.pad == 4
    assert tokenizer.encode("A dog's T-shirt, 4x4 cat") == [1, 5, 2]
    assert Tokenizer.from_json(tokenizer.to_json()).decode([0, 1, 2, 3, 4]) == "dog <unk>"


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: WordTokenizer.fit(["a dog"]), "--min-count"),
        (lambda: WordTokenizer.fit(["狗"], 1, ascii=True), "--ascii"),
        (lambda: SentencePieceTokenizer.fit(["..."]), "no words"),
        (lambda: SentencePieceTokenizer.fit(["abcdef"], vocab_size=8), "--vocab-size 11"),
        (lambda: Tokenizer.from_json({"kind": "words"}), "damaged"),
    ],
)
def test_messages(attempt, message):
    with pytest.raises(CaptionerError, match=message):
        attempt()
