"""The best options that we know for a decoder and a dataset."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any

from captioner.data.text import split_words
from captioner.encoders import ENCODERS
from captioner.errors import CaptionerError
from captioner.options.declare import flag
from captioner.options.training import DECODERS, LEARNING_RATES, Options, check_training_options
from captioner.storage.corpus import Corpus
from captioner.storage.run import Run

# For the course's few epochs over one pooled vector an image.
COURSE_RECIPES: dict[str, dict[str, Any]] = {
    "rnn": dict(dropout=0.0, feature_dropout=0.15),
    "transformer": dict(
        layers=1, dropout=0.0, feature_dropout=0.3, feature_mixing=0.2, lr=6e-3, weight_decay=0.25
    )
    | dict(label_smoothing=0.0),
}
REGULARISERS = ("dropout", "feature_dropout", "feature_mixing")
SMALL_DATASET = 10_000  # captions
FEWEST_STEPS = 400
MOST_EPOCHS = 40
FURTHER_TRAINING: dict[str, Any] = dict(optimizer="adamw", lr=5e-4, self_critical_epochs=0)
GENTLE_TRAINING: dict[str, Any] = dict(lr=1.5e-4, epochs=3)  # more makes it forget what a few photos lack
FAMILIAR_SHARE = 0.75  # of a dataset's words; in another language it is far less
FINE_TUNING: dict[str, Any] = dict(lr=3e-5, epochs=2)


def course_options(given: Mapping[str, Any]) -> Options:
    """The options of `assignment.py`, which trains by likelihood alone and keeps the last epoch."""
    name = given["type"]
    recipe = _recipe(given) | COURSE_RECIPES.get(name, {}) | _optimizer_defaults(given)
    if "embed_size" in recipe:
        recipe |= dict.fromkeys(("embed_size", "image_size"), given.get("hidden_size", Options.hidden_size))
    fixed: dict[str, Any] = dict(tokenizer="course", grid=False, word_hints=False)
    fixed |= dict(patience=0, self_critical_epochs=0)
    return _without_idle_options(Options(**recipe | dict(given) | fixed), given)


def choose_options(given: Mapping[str, Any], corpus: Corpus | None, parent: Run | None = None) -> Options:
    """What the user has `given`, and for the rest what suits `corpus` and the run to start from.

    Without a corpus, it finds the mistakes that can be found before any photo is read.
    """
    inherited = _inherited(given, parent) if parent else {}
    typed, given = given, {**given, **inherited}
    check_training_options(given)
    recipe = _recipe(given) | (FURTHER_TRAINING if parent else {}) | _optimizer_defaults(given)
    recipe |= FINE_TUNING if given.get("finetune") else {}
    if corpus:
        recipe |= _suiting(corpus, given, recipe)
        small = sum(map(len, corpus.raw_captions(corpus.split("train")))) < SMALL_DATASET
        if parent and small and not given.get("finetune") and knows_the_words(parent, corpus):
            recipe |= GENTLE_TRAINING | _optimizer_defaults(given)
    return _without_idle_options(Options(**recipe | given), typed)


def knows_the_words(parent: Run, corpus: Corpus) -> bool:
    """Whether most of the corpus's words are single tokens of `parent`."""
    if parent.vocabulary is None:  # a run that a study has yet to train, on this same corpus
        return True
    captions = chain.from_iterable(corpus.raw_captions(corpus.split("train")))
    uses = Counter(chain.from_iterable(map(split_words, captions)))
    encoded = zip(map(parent.tokenizer.encode, uses), uses.values(), strict=True)
    known = sum(count for ids, count in encoded if len(ids) <= 1 and parent.tokenizer.unk not in ids)
    return known >= FAMILIAR_SHARE * uses.total()


def _suiting(corpus: Corpus, given: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    """The changes to the `usual` recipe that the corpus calls for."""
    recipe: dict[str, Any] = dict(grid=usual.get("grid", False) and corpus.has_grid, augment=corpus.views - 1)
    if DECODERS[given.get("type", Options.type)].needs_grid and not corpus.has_grid:
        raise CaptionerError(f"--type {given['type']} needs a feature grid. Use a store that has one.")
    if given.get("augment", 0) > recipe["augment"]:
        raise CaptionerError(
            f"{corpus.path} lacks those views. Prepare it with --augment {given['augment']}."
        )
    if corpus.tokenizer:
        recipe["tokenizer"] = "course"
    whole_words = given.get("tokenizer", recipe.get("tokenizer", "words")) == "words"
    if not (whole_words and corpus.encoder == ENCODERS["siglip"].identity):
        if given.get("word_hints"):
            raise CaptionerError("--word-hints needs SigLIP's features and --tokenizer words. Leave it out.")
        recipe["word_hints"] = False
    captions = sum(map(len, corpus.raw_captions(corpus.split("train"))))
    if captions < SMALL_DATASET:
        batch_size = given.get("batch_size", min(max(captions // 25, 20), Options.batch_size))
        epochs = max(usual.get("epochs", Options.epochs), FEWEST_STEPS * batch_size // captions)
        recipe |= dict(batch_size=batch_size, epochs=min(epochs, MOST_EPOCHS), self_critical_epochs=0)
        recipe |= dict(min_count=1 + (captions > 1000) + (captions > 4000), patience=8)
    return recipe


def _without_idle_options(options: Options, typed: Mapping[str, Any]) -> Options:
    """Refuse an option that would have no effect."""
    if "heads" in options.architecture and options.heads > options.hidden_size:
        raise CaptionerError(
            f"{options.heads} heads do not fit a hidden size of {options.hidden_size}. Use fewer heads."
        )
    needs = {
        "min_count": ("tokenizer", "words"),
        "vocab_size": ("tokenizer", "sentencepiece"),
        "ascii": ("tokenizer", "words", "sentencepiece"),
        "weight_decay": ("optimizer", "adamw", "shampoo"),
    }
    for name, (other, *values) in needs.items():
        if typed.get(name) and getattr(options, other) not in values:
            raise CaptionerError(f"{flag(name)} needs {flag(other)} {' or '.join(values)}.")
    return options


def _recipe(given: Mapping[str, Any]) -> dict[str, Any]:
    kind = DECODERS[given.get("type", Options.type)]
    return kind.architecture | kind.training


def _optimizer_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    name = given.get("optimizer")
    return {"lr": LEARNING_RATES[name]} if name in LEARNING_RATES else {}


def _inherited(given: Mapping[str, Any], parent: Run) -> dict[str, Any]:
    """The options that are built into `parent`'s weights."""
    names = ["type", "grid", "tokenizer", "ascii", "freeze_vectors", *parent.options.architecture]
    inherited = {name: getattr(parent.options, name) for name in names}
    inherited |= {"finetune": True} if parent.options.finetune else {}
    for name in given.keys() & inherited.keys():
        if name in REGULARISERS:
            del inherited[name]
        elif given[name] != inherited[name]:
            raise CaptionerError(
                f"The run of --init-from has {flag(name)} {inherited[name]}. Leave that flag out."
            )
    return inherited
