"""From data to a run folder: fit a tokenizer, train, validate, keep the best, and save after every epoch."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from captioner.console import notice
from captioner.data.corpus import Corpus
from captioner.data.run import Run, claimed, is_run
from captioner.data.tokenizers import SentencePieceTokenizer, Tokenizer, WordTokenizer
from captioner.errors import CaptionerError
from captioner.options import Options, check_training_options, flag
from captioner.pipeline.sources import check_fit, open_corpus, origin_of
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
    """Train on a store, a `data.p` or a dataset. `given` are fields of `Options`; the rest are chosen."""
    folder, origin = Path(output), origin_of(data, images, limit)
    parent = Run.open(given["init_from"]) if given.get("init_from") else None
    check_training_options({"type": parent.options.type, **given} if parent else given)
    with claimed(folder):
        if is_run(folder) and not (resume or overwrite):
            raise CaptionerError(
                f"{folder} already holds a run. Add --resume or --overwrite, or choose another."
            )
        run = Run.open(folder) if resume and is_run(folder) else None
        earlier = run or parent
        corpus = open_corpus(origin, encoder or (earlier.encoder if earlier else None))
        for split in ("train", "val"):
            corpus.split(split)
        if run:
            _check_resumable(run, corpus, given)
            if run.finished:
                notice(f"{folder} has finished already.")
                return run
        else:
            if parent:
                check_fit(parent, corpus)
            run = _new_run(choose_options(given, corpus, parent), corpus, parent)
        run.origin = replace(origin, fingerprint=corpus.fingerprint)

        from captioner.training.trainer import Trainer

        Trainer(run, corpus, folder, parent).train()
    return run


def _new_run(options: Options, corpus: Corpus, parent: Run | None) -> Run:
    tokenizer = _fit_tokenizer(options, corpus, parent)
    shape = corpus.features(np.arange(1), options.grid).shape[1:]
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


def _check_resumable(run: Run, corpus: Corpus, given: Mapping[str, Any]) -> None:
    saved = asdict(run.options)
    for name, value in given.items():
        if value != saved[name]:
            raise CaptionerError(
                f"The run was started with {flag(name)} {saved[name]}. Resume it with the same."
            )
    if not run.origin or run.origin.fingerprint != corpus.fingerprint:
        raise CaptionerError(
            f"{corpus.path} is not the data that the run was started on. Use --init-from instead."
        )
