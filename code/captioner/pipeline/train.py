"""From data to a run folder: fit a tokenizer, train, validate, keep the best, and save after every epoch."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from captioner.console import notice
from captioner.data.dataset import CHOICE_NAMES, Origin
from captioner.data.noun_file import read_nouns
from captioner.data.nouns import Noun
from captioner.data.text_only import read_text_only
from captioner.data.tokenizers import SentencePieceTokenizer, Tokenizer, WordTokenizer
from captioner.data.vectors import Words
from captioner.encoders import ENCODERS, TRUNK
from captioner.errors import CaptionerError
from captioner.options.declare import check_values, flag
from captioner.options.training import ALL_OPTIONS, Options, check_training_options
from captioner.pipeline.sources import check_fit, open_corpus, origin_of
from captioner.pipeline.words import starting_words
from captioner.storage.corpus import Corpus
from captioner.storage.mixed import MixedCorpus
from captioner.storage.run import Run, claimed, is_run
from captioner.storage.shard import digest
from captioner.training.cluster import in_cluster, is_chief
from captioner.training.data import TrainingData
from captioner.training.recipes import choose_options

WINDOW = 256  # positions that a decoder tells apart


def train(
    data: Path | str | Sequence[Path | str],
    output: Path | str,
    *,
    images: Path | str | None = None,
    limit: int | None = None,
    encoder: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    **given: Any,
) -> Run:
    """Train on a store, a `data.p` or a dataset, or on a list of stores and datasets.

    `given` are the flags of `captioner train` by name. Options that are left out are chosen to suit the data.
    """
    choices = {name: given.pop(name) for name in CHOICE_NAMES if name in given}
    paths = [data] if isinstance(data, str | os.PathLike) else data
    folder, origins = Path(output), [origin_of(path, images, limit, **choices) for path in paths]
    if isinstance(given.get("weights"), list | tuple):
        given["weights"] = ",".join(map(str, given["weights"]))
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
            choose_options(given, None, *start).dataset_weights(len(origins))
        text_file = given.get("text", run.options.text if run else "")
        text = read_text_only(Path(text_file)) if text_file else []
        nouns = read_nouns(Path(given["nouns"])) if given.get("nouns") and not earlier else []
        if in_cluster():
            _strategy()  # before an encoder's conversion has run TensorFlow
        encoder = encoder or (earlier.encoder if earlier else None)
        if parent and given.get("finetune"):
            encoder = _trunk_of(parent)
        corpora = _open_corpora(origins, encoder, given.get("augment", run.options.augment if run else 0))
        corpus = MixedCorpus(corpora) if len(corpora) > 1 else corpora[0]
        origins = [replace(o, fingerprint=c.fingerprint) for o, c in zip(origins, corpora, strict=True)]
        origins += [Origin(str(Path(text_file).absolute()), digest(text))] if text else []
        training_data = TrainingData(corpus, text)
        words = Words({}, {})
        for split in ("train", "val"):
            corpus.split(split)
        if run:
            _check_resumable(run, corpus, origins, given)
            if run.finished:
                notice(f"{folder} has finished already.")
                return run
        else:
            if parent and not given.get("finetune"):
                check_fit(parent, corpus)
            run = _new_run(choose_options(given, corpus, *start), training_data, nouns, parent)
            words = starting_words(run, corpus, given, parent)
        run.origin, *run.further_origins = origins

        from captioner.training.trainer import Trainer

        with strategy.scope() if (strategy := _strategy()) else nullcontext():
            Trainer(run, training_data, folder, parent, words).train()
    return run


def _strategy() -> Any:
    from captioner.training.distribution import find_strategy

    return find_strategy()


def _open_corpora(origins: Sequence[Origin], encoder: str | None, augment: int) -> list[Corpus]:
    """Where no encoder is named, the first one's is used for the rest."""
    first = open_corpus(origins[0], encoder, augment)
    return [first, *(open_corpus(origin, first.encoder, augment) for origin in origins[1:])]


def _new_run(options: Options, data: TrainingData, nouns: list[Noun], parent: Run | None) -> Run:
    corpus, tokenizer = data.corpus, _fit_tokenizer(options, data, parent)
    if nouns and isinstance(tokenizer, WordTokenizer):
        tokenizer = tokenizer.with_nouns(nouns)
    shape = corpus.features(np.arange(1), options.reads_grid).shape[1:]
    return Run(options, len(tokenizer), WINDOW, shape, tokenizer, corpus.encoder, origin=None)


def _fit_tokenizer(options: Options, data: TrainingData, parent: Run | None) -> Tokenizer:
    corpus, captions = data.corpus, [caption for own in data.captions for caption in own]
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


def _check_resumable(run: Run, corpus: Corpus, origins: list[Origin], given: Mapping[str, Any]) -> None:
    saved = run.options.as_dict()
    for name, value in given.items():
        if value != saved[name]:
            raise CaptionerError(
                f"The run was started with {flag(name)} {saved[name]}. Resume it with the same."
            )
    started_on = [origin and origin.fingerprint for origin in (run.origin, *run.further_origins)]
    if started_on != [origin.fingerprint for origin in origins]:
        raise CaptionerError(
            f"{corpus.path} is not the data that the run was started on. Use --init-from instead."
        )
    if run.options.augment >= corpus.views:
        raise CaptionerError(
            f"{corpus.path} lacks the run's views. Prepare it with --augment {saved['augment']}."
        )
