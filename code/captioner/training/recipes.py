"""The best options that we know for a decoder and a dataset."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any

import psutil

from captioner.data.text import split_words
from captioner.data.tokenizers import Tokenizer
from captioner.encoders import WITH_TEXT_TOWER
from captioner.errors import CaptionerError
from captioner.options.declare import declared, flag, is_valid
from captioner.options.decoders import DECODERS
from captioner.options.training import NEEDS, STOCK_OPTIMIZERS, Options, check_training_options
from captioner.storage.corpus import Corpus

# The course trains by likelihood alone and keeps its last epoch. Its decoders have one layer and no grid.
COURSE_RULES: dict[str, Any] = dict(tokenizer="course", grid=False, patience=0, self_critical_epochs=0)
COURSE_RULES |= dict(label_smoothing=0.0)
BYTES_A_PARAMETER = 16  # the weight, its gradient, and the optimizer's two averages
REGULARISERS = ("dropout", "feature_dropout", "feature_mixing")
SMALL_DATASET = 10_000  # captions
FEWEST_STEPS = 400
MOST_EPOCHS = 40
FURTHER_TRAINING: dict[str, Any] = dict(optimizer="adamw", lr=5e-4, self_critical_epochs=0)
# For a few photos. Small steps make it forget least, and validation ends them once their style is learned.
GENTLE_TRAINING: dict[str, Any] = dict(lr=2.5e-4, patience=3)
GENTLE_BATCHES = 4  # at least so many in an epoch
FAMILIAR_SHARE = 0.75  # of a dataset's words; in another language it is far less
FINE_TUNING: dict[str, Any] = dict(lr=3e-5, epochs=2)


def course_options(given: Mapping[str, Any], constructor: Mapping[str, Any] | None = None) -> Options:
    """The options of `assignment.py`. `constructor` holds the arguments of a class of `decoder.py`."""
    decoder = DECODERS[given["type"]]
    own = declared(decoder)
    values: dict[str, Any] = dict(word_hints=False)
    if given["type"] != "minds-eye":
        values |= dict(layers=1, dropout=0.0)
    values |= {name: value for name, value in (constructor or {}).items() if is_valid(own, name, value)}
    hidden_size = given.get("hidden_size", values.get("hidden_size", own["hidden_size"].default))
    values = dict(embed_size=hidden_size, image_size=hidden_size) | values
    values = {name: value for name, value in values.items() if name in own}
    values |= decoder.course_training | _optimizer_defaults(given) | dict(given) | COURSE_RULES
    return _checked(Options.of(**values), given)


def choose_options(
    given: Mapping[str, Any],
    corpus: Corpus | None,
    parent: Options | None = None,
    parent_words: Tokenizer | None = None,
) -> Options:
    """What the user has `given`, and for the rest what suits `corpus` and the `parent` run to start from.

    Without a corpus, it finds the mistakes that can be found before any photo is read. A parent without
    words is one that has yet to be trained, on this same corpus.
    """
    inherited = _inherited(given, parent) if parent else {}
    typed, given = given, {**given, **inherited}
    check_training_options(given)
    recipe = DECODERS[given.get("type", Options.type)].training | (FURTHER_TRAINING if parent else {})
    recipe |= _optimizer_defaults(given)
    recipe |= FINE_TUNING if given.get("finetune") else {}
    if corpus:
        recipe |= _suiting(corpus, given, recipe)
        captions = sum(map(len, corpus.raw_captions(corpus.split("train"))))
        continues = parent and captions < SMALL_DATASET and not given.get("finetune")
        if continues and (parent_words is None or knows_the_words(parent_words, corpus)):
            recipe |= GENTLE_TRAINING | _optimizer_defaults(given)
            recipe["batch_size"] = min(recipe["batch_size"], -(-captions // GENTLE_BATCHES))
    return _checked(Options.of(**recipe | given), typed)


def knows_the_words(tokenizer: Tokenizer, corpus: Corpus) -> bool:
    """Whether most of the corpus's words are single tokens of `tokenizer`."""
    captions = chain.from_iterable(corpus.raw_captions(corpus.split("train")))
    uses = Counter(chain.from_iterable(map(split_words, captions)))
    encoded = zip(map(tokenizer.encode, uses), uses.values(), strict=True)
    known = sum(count for ids, count in encoded if len(ids) <= 1 and tokenizer.unk not in ids)
    return known >= FAMILIAR_SHARE * uses.total()


def _suiting(corpus: Corpus, given: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    """The changes to the `usual` recipe that the corpus calls for."""
    recipe: dict[str, Any] = dict(grid=usual["grid"] and corpus.has_grid, augment=corpus.views - 1)
    if DECODERS[given.get("type", Options.type)].needs_grid and not corpus.has_grid:
        raise CaptionerError(f"--type {given['type']} needs a feature grid. Use a store that has one.")
    if given.get("augment", 0) > recipe["augment"]:
        raise CaptionerError(
            f"{corpus.path} lacks those views. Prepare it with --augment {given['augment']}."
        )
    if corpus.tokenizer:
        recipe["tokenizer"] = "course"
    whole_words = given.get("tokenizer", recipe.get("tokenizer", "words")) == "words"
    if not (whole_words and corpus.encoder in WITH_TEXT_TOWER):
        if given.get("word_hints"):
            raise CaptionerError("--word-hints needs SigLIP's features and --tokenizer words. Leave it out.")
        if given.get("type", Options.type) == "transformer":
            recipe["word_hints"] = False
    captions = sum(map(len, corpus.raw_captions(corpus.split("train"))))
    if captions < SMALL_DATASET:
        batch_size = given.get("batch_size", min(max(captions // 25, 20), Options.batch_size))
        epochs = max(usual["epochs"], FEWEST_STEPS * batch_size // captions)
        recipe |= dict(batch_size=batch_size, epochs=min(epochs, MOST_EPOCHS), self_critical_epochs=0)
        recipe |= dict(min_count=1 + (captions > 1000) + (captions > 4000), patience=8)
    return recipe


def _checked(options: Options, typed: Mapping[str, Any]) -> Options:
    """Refuse a decoder that cannot be built, and an option that would have no effect."""
    heads, hidden_size = options.architecture.get("heads", 1), options.decoder.hidden_size
    if heads > hidden_size:
        raise CaptionerError(f"{heads} heads do not fit a hidden size of {hidden_size}. Use fewer heads.")
    needed, memory = BYTES_A_PARAMETER * options.decoder.hidden_parameters(), psutil.virtual_memory().total
    if needed > memory:
        sizes = {name: size for name, size in options.architecture.items() if name.endswith("_size")}
        raise CaptionerError(
            f"Training this decoder takes over {needed / 1e9:,.0f} GB, and this machine has "
            f"{memory / 1e9:.0f} GB. Choose a smaller {flag(max(sizes, key=sizes.__getitem__))}."
        )
    for name in ("nouns", "text"):
        if getattr(options, name) and not options.word_hints:
            raise CaptionerError(
                f"{flag(name)} works through word hints: the Transformer, SigLIP's features and whole words."
            )
    for name, (other, values) in NEEDS.items():
        if typed.get(name) and getattr(options, other) not in values:
            raise CaptionerError(f"{flag(name)} needs {flag(other)} {' or '.join(values)}.")
    return options


def _optimizer_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    name = given.get("optimizer")
    return {"lr": STOCK_OPTIMIZERS[name]} if name in STOCK_OPTIMIZERS else {}


def _inherited(given: Mapping[str, Any], parent: Options) -> dict[str, Any]:
    """The options that are built into `parent`'s weights."""
    names = ["type", "grid", "tokenizer", "ascii", "freeze_vectors", "nouns", *parent.architecture]
    inherited = {name: parent.as_dict()[name] for name in names}
    inherited |= {"finetune": True} if parent.finetune else {}
    for name in given.keys() & inherited.keys():
        if name in REGULARISERS:
            del inherited[name]
        elif given[name] != inherited[name]:
            raise CaptionerError(
                f"The run of --init-from has {flag(name)} {inherited[name]}. Leave that flag out."
            )
    return inherited
