"""The course's functions, on the same decoders, loop and run folder as `captioner train`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from captioner.console import notice, printable
from captioner.data.batches import Examples
from captioner.data.course import WINDOW, read_course_pickle
from captioner.data.dataset import Origin
from captioner.data.text import sentence
from captioner.data.tokenizers import CourseTokenizer, Tokenizer
from captioner.decoding import Language, decode
from captioner.decoding.statistics import count_statistics, language_of
from captioner.errors import CaptionerError
from captioner.models.model import ImageCaptionModel, Result, accuracy_function, loss_function
from captioner.models.stepping import tensorflow_stepper
from captioner.models.weights import build_model, decoder_class, get_weights, parameter_count
from captioner.options.decoding import DecodeOptions
from captioner.options.training import DECODERS, Options
from captioner.pipeline.preprocessing import DATA_FOLDER
from captioner.pipeline.sources import check_fit
from captioner.runtime.backend import keras
from captioner.storage.corpus import Corpus, CourseCorpus
from captioner.storage.run import Epoch, Run, claimed
from captioner.training.likelihood import adapt, schedule, train_epochs
from captioner.training.optimizers import make_optimizer
from captioner.training.recipes import course_options

SHOWN_IMAGES = 5


def run_task(args: Namespace, corpus: Corpus) -> None:
    """Train, test, or both, and end with captions for a few test images."""
    assert corpus.tokenizer is not None
    if args.task == "test":
        check_fit(Run.open(args.chkpt_path), corpus, same_ids=True)
        model = load_model(args)
    else:
        options, shape = _options(args), corpus.features(np.arange(1), grid=False).shape[1:]
        keras.utils.set_random_seed(options.seed)
        model = build_model(Run(options, len(corpus.tokenizer), args.window_size, shape, None, None, None))
    test = corpus.examples("test", corpus.tokenizer, grid=False, window=_window(model, args))
    tested = None
    if args.task != "test":
        with claimed(Path(args.chkpt_path)) if args.chkpt_path else nullcontext():
            train = corpus.examples("train", corpus.tokenizer, grid=False, window=args.window_size)
            tested = _fit(model, train, test if args.check_valid else None, args)
            if args.chkpt_path:
                _save(_describe(model, args, corpus), args)
    if args.task != "train":
        tested = tested or model.test_epoch(test, args.batch_size)
        print(tested.line("Valid", test.batch_count(args.batch_size)))
    _show_captions(model, corpus)


def compile_model(model: ImageCaptionModel, args: Namespace) -> None:
    options = _options(args)
    optimizer = make_optimizer(options.optimizer, options.lr, options.weight_decay)
    model.compile(optimizer, loss_function, [accuracy_function])


def train_model(
    model: ImageCaptionModel,
    captions: np.ndarray,
    img_feats: np.ndarray,
    pad_idx: int,
    args: Namespace,
    valid: tuple[np.ndarray, np.ndarray] | None = None,
) -> list[Result]:
    """Train for `args.epochs` under one schedule. Gives each epoch's (loss, accuracy, perplexity)."""
    train, *test = (
        model.examples(np.asarray(rows)[:, : _window(model, args) + 1], features, pad_idx)
        for rows, features in [(captions, img_feats), *([valid] if valid and args.check_valid else [])]
    )
    before = len(model.epochs)
    _fit(model, train, test[0] if test else None, args)
    return [Result.of([(epoch.loss, epoch.accuracy, 1)]) for epoch in model.epochs[before:]]


def test_model(
    model: ImageCaptionModel, captions: np.ndarray, img_feats: np.ndarray, pad_idx: int, args: Namespace
) -> tuple[float, float]:
    """Gives (perplexity, accuracy)."""
    return model.test(
        np.asarray(captions)[:, : _window(model, args) + 1], img_feats, pad_idx, args.batch_size
    )


test_model.__test__ = False  # type: ignore[attr-defined]  # despite its name, nothing for pytest to collect


def save_model(model: ImageCaptionModel, args: Namespace) -> None:
    """Write a run folder at `args.chkpt_path`, with the words of `args.data` if it was trained on that."""
    if not args.chkpt_path:
        raise CaptionerError("There is nowhere to save the model. Give --chkpt_path.")
    corpus = None
    if model.source is None and (path := Path(args.data or DATA_FOLDER / "data.p")).is_file():
        corpus = CourseCorpus(read_course_pickle(path), path, validate=False)
        corpus = corpus if _was_adapted_to(model, corpus) else None
    with claimed(Path(args.chkpt_path)):
        _save(_describe(model, args, corpus), args)


def load_model(args: Namespace) -> ImageCaptionModel:
    """The model at `args.chkpt_path`, whose architecture is the saved one whatever `args` say."""
    if not args.chkpt_path:
        raise CaptionerError("There is no model to load. Give --chkpt_path.")
    run = Run.open(args.chkpt_path)
    model = build_model(run)
    model.source, model.epochs = run, list(run.history)
    compile_model(model, args)
    print(f"Model loaded from '{printable(args.chkpt_path)}'")
    return model


def gen_caption_temperature(
    model: ImageCaptionModel,
    image_embedding: np.ndarray,
    wordToIds: dict[str, int],
    padID: int,
    temp: float,
    window_length: int,
) -> str:
    """Sample one caption of fewer than `window_length` words. NumPy's global generator seeds it."""
    tokenizer = CourseTokenizer(wordToIds)
    language = replace(_language(model, tokenizer), pad=padID)
    options = DecodeOptions("sample", temperature=max(float(temp), 0.001), max_length=window_length - 1)
    features = np.reshape(image_embedding, (1, *model.decoder.feature_shape))
    return tokenizer.decode(next(_search(model, features, language, options, [np.random.randint(2**31)])))


def _options(args: Namespace) -> Options:
    given: dict[str, Any] = {f.name: getattr(args, f.name, None) for f in fields(Options)}
    return course_options(
        {"type": "rnn"} | {name: value for name, value in given.items() if value is not None}
    )


def _window(model: ImageCaptionModel, args: Namespace) -> int:
    return min(args.window_size, getattr(model.decoder, "window_size", args.window_size))


def _fit(model: ImageCaptionModel, train: Examples, test: Examples | None, args: Namespace) -> Result | None:
    """Gives the test result of the final weights, if it has that already."""
    options, before, tested = _options(args), len(model.epochs), None
    if model.packs_rows and not before and not (model.optimizer and int(model.optimizer.iterations)):
        adapt(model, train)
    batches = train.batch_count(options.batch_size)
    schedule(model, options, options.epochs * batches)
    try:
        for number, (result, seconds) in enumerate(train_epochs(model, train, options), start=1):
            model.epochs.append(epoch := Epoch("likelihood", seconds, result.loss, result.accuracy))
            print(
                f"Epoch {number}/{options.epochs} ({seconds:.1f} s)\n{result.line('Train', batches)}",
                flush=True,
            )
            if test:
                tested = model.test_epoch(test, options.batch_size)
                epoch.val_loss, epoch.val_accuracy = tested.loss, tested.accuracy
                print(tested.line("Valid", test.batch_count(options.batch_size)), flush=True)
    except KeyboardInterrupt:
        if len(model.epochs) == before:
            raise
        notice("Interrupted: training stops here.")
        return None
    return tested


def _was_adapted_to(model: ImageCaptionModel, corpus: CourseCorpus) -> bool:
    """Whether the arrays that a script trained on came from `corpus`, judging by their mean."""
    decoder, mean = model.decoder, corpus.features(corpus.split("train"), grid=False).mean(axis=(0, 1))
    if not (model.packs_rows and decoder.feature_shape == (1, len(mean))):
        return False
    error = np.linalg.norm(decoder.image_embedding.mean.numpy() - mean)
    return decoder.vocab_size == len(corpus.tokenizer or ()) and bool(error < 0.1 * np.linalg.norm(mean))


def _describe(model: ImageCaptionModel, args: Namespace, corpus: Corpus | None) -> Run:
    """`model` as a run. What it was trained on is known if it was loaded, or else from `corpus`."""
    decoder = model.decoder
    kind = next((name for name in DECODERS if type(decoder) is decoder_class(name)), None)
    if kind is None or not decoder.built:
        raise CaptionerError("A run folder holds one of captioner's own decoders, once it has been called.")
    architecture = {name: decoder.get_config()[name] for name in DECODERS[kind].architecture}
    options = replace(_options(args), type=kind, **architecture)
    run = model.source or Run(
        options, decoder.vocab_size, decoder.window_size, decoder.feature_shape, None, None, None
    )
    if corpus and corpus.tokenizer:
        run.vocabulary, run.encoder = corpus.tokenizer, corpus.encoder
        run.origin = Origin(str(corpus.path.absolute()), corpus.fingerprint)
        run.statistics = count_statistics(
            corpus.token_ids(corpus.split("train"), run.vocabulary), run.vocabulary
        )
        run.statistics["photos"] = corpus.marks(corpus.split("train"))
    state: dict[str, Any] = dict(
        history=list(model.epochs), best_epoch=len(model.epochs), parameters=parameter_count(model)
    )
    return replace(run, weights=get_weights(decoder), checkpoint={}, **state)


def _save(run: Run, args: Namespace) -> None:
    run.save(Path(args.chkpt_path))
    print(f"Model saved to {printable(args.chkpt_path)}")


def _language(model: ImageCaptionModel, tokenizer: Tokenizer) -> Language:
    statistics = model.source.statistics if model.source else {}
    return language_of(tokenizer, statistics or count_statistics([], tokenizer))


def _search(
    model: ImageCaptionModel,
    features: np.ndarray,
    language: Language,
    options: DecodeOptions,
    seeds: list[int],
) -> Iterator[tuple[int, ...]]:
    found = decode(tensorflow_stepper(model.decoder, traced=False), features, language, options, seeds)
    return (candidates[0].tokens for candidates in found)


def _show_captions(model: ImageCaptionModel, corpus: Corpus) -> None:
    assert corpus.tokenizer is not None
    images = corpus.split("test")[:SHOWN_IMAGES]
    language = _language(model, corpus.tokenizer)
    options = DecodeOptions("beam", beam_size=3, max_length=min(model.decoder.window_size, WINDOW))
    found = _search(model, corpus.features(images, grid=False), language, options, images.tolist())
    for image, tokens in zip(images, found, strict=True):
        photo = corpus.photos[image]
        print(f"\n{printable(photo.id)}\n  model:     {printable(sentence(corpus.tokenizer.decode(tokens)))}")
        print(f"  reference: {printable(photo.captions[0])}")
