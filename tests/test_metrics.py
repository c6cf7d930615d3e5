"""Caption scores against pycocoevalcap and NLTK, their intervals, and their behaviour on odd input."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nltk.translate.bleu_score import corpus_bleu
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.rouge.rouge import Rouge

from captioner.data.readers import read_references
from captioner.errors import CaptionerError
from captioner.metrics import paired_bootstrap, score
from captioner.metrics.meteor import english
from captioner.metrics.treebank import tokenize
from coco_scorer import coco_scores

SHARED = Path(__file__).parents[2] / "shared"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
sentences = st.lists(st.sampled_from(["a", "dog", "cat", "runs"]), min_size=1, max_size=9).map(" ".join)
corpora = st.lists(st.tuples(sentences, st.lists(sentences, min_size=1, max_size=3)), min_size=1, max_size=5)

# A candidate, its references, and its METEOR from pycocoevalcap 1.2.
PINNED = [
    (
        "A brown dog runs across the grass.",
        ["A dog is running on the lawn.", "The brown puppy ran across a grassy field!"],
        22.6719,
    ),
    (
        "Two kids play in front of a red car",
        ["Two children are playing before a red automobile.", "A couple of kids, near a car."],
        77.636,
    ),
    (
        "A man's T-shirt isn't dry (it rained).",
        ["The man's t-shirt is wet.", "A guy in a soaked shirt doesn't smile"],
        38.658,
    ),
    ("a cat on a mat on a mat", ["A cat sleeps on a mat.", "On a rug lies a cat"], 36.6196),
    (
        "Geese fly over St. Mary's church",
        ["A goose flies above the church on Main St.", "Lots of birds in the U.S. sky"],
        5.6075,
    ),
    ("A woman rides a bike.", ["A woman rides a bike", "Someone is cycling"], 100),
    ("", ["An empty street.", "Nobody is here"], 0),
    (
        "A lot of people wait for the 5:30 train",
        ["Many persons are waiting for a train.", "A crowd at the station"],
        26.8411,
    ),
]
PINNED_CORPUS = {"bleu1": 58.9286, "bleu2": 36.3715, "bleu3": 26.6364, "bleu4": 20.0618}
PINNED_CORPUS |= {"meteor": 29.5894, "rouge_l": 43.3227, "cider": 137.8258}


def system(right):
    """Scores of a system that is word-perfect on some images and shares no word on the others."""
    references = [[f"photo number {i} here"] for i in range(len(right))]
    candidates = [group[0] if ok else "not that at all" for group, ok in zip(references, right, strict=True)]
    return score(candidates, references, meteor=False)


def test_raw_text_gets_pycocoevalcaps_scores():
    candidates, references, meteors = zip(*PINNED, strict=True)
    scores = score(candidates, references)
    assert scores.values == pytest.approx(PINNED_CORPUS, abs=1e-4)
    assert scores.per_image("meteor") == pytest.approx(meteors, abs=1e-4)
    assert scores.notes == {}


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("A man's dog isn't wet, cannot won't gonna", "a man 's dog is n't wet can not wo n't gon na"),
        ("“Curly” quotes — and ‘single’ – it’s … ok?! a--b", "curly quotes and single it 's ok ?! a b"),
        ("$5.50 10% 1,000 5:30 #1 '90s 1.5-inch 2.5kg", "$ 5.50 10 % 1,000 5:30 # 1 '90s 1.5-inch 2.5 kg"),
        (
            "black/white b&w AT&T &amp; <unk> [x] (z)",
            "black/white b & w at&t & <unk> -lsb- x -rsb- -lrb- z -rrb-",
        ),
        ("Mr. O'Neil sat. U.S. dog.cat dogs' o'clock", "mr. o'neil sat u.s. dog.cat dogs o'clock"),
    ],
)
def test_tokens_are_those_of_the_stanford_tokenizer(text, tokens):
    assert tokenize(text) == tokens.split()


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Cafe\u0301 «Собака» Straße", "café собака straße"),
        ("कुत्ता दौड़ता है।", "कुत्ता दौड़ता है"),
        ("كلب يجري، بسرعة؟", "كلب يجري بسرعة"),
        ("2只狗在跑。", "2 只 狗 在 跑"),
        ("犬がTシャツ、", "犬 が t シ ャ ツ"),
        ("วิ่ง", "วิ่ ง"),
    ],
)
def test_every_script_keeps_its_letters(text, tokens):
    assert tokenize(text) == tokens.split()


def test_chinese_gets_partial_credit():
    references = [["一只狗在草地上跑。"], ["两个孩子在海边玩。"]]
    near = score(["一只狗在雪地上跑", "两个孩子在公园玩"], references).values
    assert near["bleu1"] == pytest.approx(100 * 13 / 16)
    assert all(value > 30 for value in near.values())


@seeded
@given(st.text(st.sampled_from("aZ7 \n\0.,'-_&;<>(?é\u0301\u200d\ud800狗。ิ🐕")))
def test_any_text_is_a_perfect_caption_for_itself(text):
    assert all(token and not any(map(str.isspace, token)) for token in tokenize(text))
    assert score([text], [[text]], meteor=False).values["rouge_l"] == (100 if tokenize(text) else 0)


@seeded
@given(corpora)
def test_bleu_and_rouge_equal_pycocoevalcaps_for_each_image(corpus):
    candidates, references = zip(*corpus, strict=True)
    pair = dict(enumerate(map(list, references))), {i: [text] for i, text in enumerate(candidates)}
    scores = score(candidates, references, meteor=False)
    for order, (whole, each) in enumerate(zip(*Bleu().compute_score(*pair, verbose=0), strict=True), start=1):
        assert scores.values[f"bleu{order}"] / 100 == pytest.approx(whole, abs=1e-6)
        assert scores.per_image(f"bleu{order}") / 100 == pytest.approx(each, abs=1e-6)
    assert scores.per_image("rouge_l") / 100 == pytest.approx(Rouge().compute_score(*pair)[1])


def test_bleu_equals_nltks():
    random = np.random.default_rng(0)
    images = [
        [list(random.choice(list("abcde"), random.integers(4, 14))) for _ in range(4)] for _ in range(150)
    ]
    texts = [[" ".join(words) for words in image] for image in images]
    values = score([image[0] for image in texts], [image[1:] for image in texts], meteor=False).values
    for order in range(1, 5):
        theirs = corpus_bleu(
            [image[1:] for image in images], [image[0] for image in images], [1 / order] * order
        )
        assert values[f"bleu{order}"] == pytest.approx(100 * theirs)


def test_empty_captions_score_zero():
    scores = score(["", "..."], [["a dog"], ["!", "a cat"]])
    assert set(scores.values.values()) == {0}
    assert set(scores.intervals().values()) == {(0, 0)}


def test_one_image_has_no_cider_and_no_intervals():
    scores = system([True])
    assert scores.values["cider"] is None
    assert scores.intervals() == {}
    with pytest.raises(CaptionerError, match="meaningless for one image"):
        scores.per_image("cider")


def test_without_the_extra_the_note_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(english, "find_spec", lambda name: None)
    scores = score(["a dog", "a cat"], [["a dog"], ["a cat"]])
    assert scores.values["meteor"] is None
    assert 'pip install ".[meteor]"' in scores.notes["meteor"]


@pytest.mark.parametrize(
    ("candidates", "references", "message"),
    [
        ([], [], "no captions"),
        (["a"], [["a"], ["b"]], "references for 2"),
        (["a", "b"], [["a"], []], "Image 2 has no reference"),
        (["a dog"], ["a dog"], "a list of references"),
    ],
)
def test_misshapen_input_is_refused(candidates, references, message):
    with pytest.raises(CaptionerError, match=message):
        score(candidates, references)


def test_the_interval_of_a_proportion_is_the_textbook_one():
    scores = system([True, False] * 200)
    half_width = 1.96 * 50 / 400**0.5
    assert scores.intervals()["rouge_l"] == pytest.approx((50 - half_width, 50 + half_width), abs=0.6)
    assert scores.intervals() == scores.intervals()


def test_pairing_finds_a_gain_that_the_intervals_hide():
    worse, better = system([i < 100 for i in range(200)]), system([i < 110 for i in range(200)])
    assert better.intervals()["bleu4"][0] < worse.intervals()["bleu4"][1]
    gain = paired_bootstrap(better, worse, "bleu4")
    assert 0 < gain.low < gain.delta == pytest.approx(5)
    assert gain.p < 0.01
    assert paired_bootstrap(worse, better, "bleu4") == pytest.approx((-5, -gain.high, -gain.low, gain.p))


def test_noise_is_not_a_difference():
    even, odd = system([True, False] * 50), system([False, True] * 50)
    assert paired_bootstrap(even, odd, "cider").p > 0.5
    assert paired_bootstrap(even, even, "cider") == (0, 0, 0, 1)
    with pytest.raises(CaptionerError, match="same images"):
        paired_bootstrap(even, system([True, True]), "cider")


@pytest.mark.parametrize(("ours", "theirs"), [("iki ırmak akıyor", "İki Irmak akıyor"), ("in it", "In It")])
def test_capitals_are_lowered_as_their_language_does(ours, theirs):
    assert score([ours], [[theirs]], meteor=False).values["bleu1"] == pytest.approx(100)


def test_two_scores_of_zero_are_a_tie():
    references = [["one two three four five"]] * 20
    a, b = (
        score([text] * 20, references, meteor=False) for text in ("one two three x five", "one two x y z")
    )
    assert 0.05 > a.values["bleu4"] > b.values["bleu4"] > 0  # the benchmark's smoothing
    for pair in ((a, b), (b, a)):
        assert str(tuple(paired_bootstrap(*pair, "bleu4"))) == "(0.0, 0.0, 0.0, 1.0)"


def test_meteor_has_the_stems_of_its_day():
    scores = score(["a dog in the evening", "a cat"], [["a dog is even"], ["a cat"]])
    assert scores.values["meteor"] == pytest.approx(35.9035, abs=1e-4)  # from METEOR 1.5 under Java


@pytest.mark.slow
@pytest.mark.parametrize("name", ["flickr8k/Flickr8k.token.txt", "coco/all_captions_val2017.json"])
def test_real_captions_get_pycocoevalcaps_scores(name):
    if not (SHARED / name).exists() or not shutil.which("java"):
        pytest.skip(f"needs Java and {name}")
    groups = list(read_references(SHARED / name).values())[-2000:]
    pair = [group[-1] for group in groups], [group[:-1] for group in groups]
    assert score(*pair).values == pytest.approx(coco_scores(*pair), abs=0.05)
