"""From data to a run folder: fit a tokenizer, train, validate, keep the best, and save after every epoch."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from captioner.console import notice
from captioner.data.dataset import CHOICE_NAMES
from captioner.data.tokenizers import SentencePieceTokenizer, Tokenizer, WordTokenizer
from captioner.data.vectors import Words
from captioner.encoders import ENCODERS, TRUNK
from captioner.errors import CaptionerError
from captioner.options.declare import check_values, flag
from captioner.options.training import ALL_OPTIONS, Options, check_training_options
from captioner.pipeline.sources import check_fit, open_corpus, origin_of
from captioner.pipeline.words import starting_words
from captioner.storage.corpus import Corpus
from captioner.storage.run import Run, claimed, is_run
from captioner.training.cluster import in_cluster, is_chief
from captioner.training.recipes import choose_options

WINDOW = 256  # positions that a decoder tells apart


def train(
    data: Path | str,
    output: Path | str,
    *,
    images: Path | str | None = None,
    limit: int | None = None,
    encoder: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    **given: Any,
) -> Run:
    """Train on a store, a `data.p` or a dataset.

    `given` are the flags of `captioner train` by name. Options that are left out are chosen to suit the data.
    """
    choices = {name: given.pop(name) for name in CHOICE_NAMES if name in given}
    folder, origin = Path(output), origin_of(data, images, limit, **choices)
    parent = Run.open_for_use(given["init_from"]) if given.get("init_from") else None
    check_values(ALL_OPTIONS, given)
    if parent and not parent.has_steps:
        raise CaptionerError(
            f"--init-from: {given['init_from']} holds a decoder of your own, which only assignment.py trains."
        )
    start = (parent.options, parent.tokenizer) if parent else (None, None)
    with claimed(folder) if is_chief() else nullcontext():
        if is_run(folder) and not (resume or overwrite):
            raise CaptionerError(
                f"{folder} already holds a run. Add --resume or --overwrite, or choose another."
            )
        run = Run.open(folder) if resume and is_run(folder) else None
        earlier = run or parent
        if run:
            check_training_options({"type": run.options.type, **given})
        else:
            choose_options(given, None, *start)
        if in_cluster():
            _strategy()  # before an encoder's conversion has run TensorFlow
        encoder = encoder or (earlier.encoder if earlier else None)
        if parent and given.get("finetune"):
            encoder = _trunk_of(parent)
        corpus = open_corpus(origin, encoder, given.get("augment", run.options.augment if run else 0))
        words = Words({}, {})
        for split in ("train", "val"):
            corpus.split(split)
        if run:
            _check_resumable(run, corpus, given)
            if run.finished:
                notice(f"{folder} has finished already.")
                return run
        else:
            if parent and not given.get("finetune"):
                check_fit(parent, corpus)
            run = _new_run(choose_options(given, corpus, *start), corpus, parent)
            words = starting_words(run, corpus, given, parent)
        run.origin = replace(origin, fingerprint=corpus.fingerprint)

        from captioner.training.trainer import Trainer

        with strategy.scope() if (strategy := _strategy()) else nullcontext():
            Trainer(run, corpus, folder, parent, words).train()
    return run


def _strategy() -> Any:
    from captioner.training.distribution import find_strategy

    return find_strategy()


def _new_run(options: Options, corpus: Corpus, parent: Run | None) -> Run:
    tokenizer = _fit_tokenizer(options, corpus, parent)
    shape = corpus.features(np.arange(1), options.reads_grid).shape[1:]
    return Run(options, len(tokenizer), WINDOW, shape, tokenizer, corpus.encoder, origin=None)


def _fit_tokenizer(options: Options, corpus: Corpus, parent: Run | None) -> Tokenizer:
    captions = [caption for own in corpus.raw_captions(corpus.split("train")) for caption in own]
    if parent:
        known = parent.tokenizer
        return known.extended(captions, options.min_count) if isinstance(known, WordTokenizer) else known
    if options.tokenizer == "course":
        if not corpus.tokenizer:
            raise CaptionerError(
                "--tokenizer course is the vocabulary of a data.p. Use words or sentencepiece."
            )
        return corpus.tokenizer
    if not corpus.has_raw_captions:
        raise CaptionerError(f"{corpus.path} has token ids but no raw captions. Leave out --tokenizer.")
    if options.tokenizer == "sentencepiece":
        return SentencePieceTokenizer.fit(captions, options.vocab_size, options.ascii)
    return WordTokenizer.fit(captions, options.min_count, options.ascii)


def _trunk_of(parent: Run) -> str:
    if parent.encoder not in (ENCODERS["resnet50"].identity, TRUNK.identity):
        raise CaptionerError(
            "--finetune trains ResNet-50. Give --init-from a run on that encoder's features."
        )
    return TRUNK.identity


def _check_resumable(run: Run, corpus: Corpus, given: Mapping[str, Any]) -> None:
    saved = run.options.as_dict()
    for name, value in given.items():
        if value != saved[name]:
            raise CaptionerError(
                f"The run was started with {flag(name)} {saved[name]}. Resume it with the same."
            )
    if not run.origin or run.origin.fingerprint != corpus.fingerprint:
        raise CaptionerError(
            f"{corpus.path} is not the data that the run was started on. Use --init-from instead."
        )
    if run.options.augment >= corpus.views:
        raise CaptionerError(
            f"{corpus.path} lacks the run's views. Prepare it with --augment {saved['augment']}."
        )
