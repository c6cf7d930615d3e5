"""From whatever the user calls the data (a store, a `data.p` or a dataset) to a corpus."""

import hashlib
from pathlib import Path

import numpy as np

from captioner.data.corpus import Corpus, CourseCorpus, StoreCorpus
from captioner.data.course import read_course_pickle
from captioner.data.readers import read_dataset
from captioner.data.run import Origin, Run
from captioner.data.store import Store, is_store
from captioner.errors import CaptionerError
from captioner.files import cache_dir
from captioner.locations import existing
from captioner.pipeline.prepare import prepare

DEFAULT_ENCODER = "siglip"
PICKLE_SUFFIXES = (".p", ".pkl", ".pickle")


def origin_of(data: Path | str, images: Path | str | None = None, limit: int | None = None) -> Origin:
    return Origin(
        str(Path(data).absolute()), images=str(Path(images).absolute()) if images else None, limit=limit
    )


def open_corpus(origin: Origin, encoder: str | None = None) -> Corpus:
    """A dataset is prepared on the way, into the cache. `encoder` is a name or an identity."""
    path = existing(Path(origin.path), "a store, a data.p, or a dataset's folder or caption file")
    name = encoder.partition(":")[0] if encoder else None
    if not is_store(path) and path.suffix not in PICKLE_SUFFIXES:
        photos = read_dataset(path, Path(origin.images) if origin.images else None, origin.limit)
        name = name or DEFAULT_ENCODER
        key = hashlib.sha256(repr((origin.path, origin.images, origin.limit)).encode()).hexdigest()[:16]
        return StoreCorpus(prepare(photos, cache_dir("stores") / f"{name}-{key}", name))
    if origin.images or origin.limit:
        raise CaptionerError(
            f"--images and --limit apply to a dataset, and {path} holds features. Leave them out."
        )
    corpus = StoreCorpus(Store.open(path)) if is_store(path) else CourseCorpus(read_course_pickle(path), path)
    if name and (corpus.encoder or "").partition(":")[0] != name:
        raise _other_encoder(corpus, encoder)
    return corpus


def corpus_of(run: Run, origin: Origin | None = None) -> Corpus:
    """Data that `run` can read: at `origin`, or else the very data that it was trained on."""
    if origin is None and (run.origin is None or not Path(run.origin.path).exists()):
        where = f", which was at {run.origin.path}" if run.origin else ""
        raise CaptionerError(f"The run's data{where} is not here. Give it with --data.")
    chosen = origin or run.origin
    assert chosen is not None
    corpus = open_corpus(chosen, run.encoder)
    if origin is None and corpus.fingerprint != chosen.fingerprint:
        raise CaptionerError(
            f"{chosen.path} has changed since the run was trained. To use it anyway, give --data."
        )
    check_fit(run, corpus)
    return corpus


def check_fit(run: Run, corpus: Corpus) -> None:
    """Refuse data whose features or token ids would mean something else to `run`."""
    width = corpus.features(np.arange(1), run.options.grid).shape[-1]
    if width != run.feature_shape[-1]:
        raise CaptionerError(
            f"The model reads features {run.feature_shape[-1]} wide, but those of {corpus.path} are {width} wide. "
            "Use the data that it was trained on."
        )
    if run.encoder != corpus.encoder and run.vocabulary:
        raise _other_encoder(corpus, run.encoder)
    theirs = corpus.tokenizer
    if theirs and (run.options.tokenizer == "course" or not corpus.has_raw_captions):
        if len(theirs) != run.vocab_size or run.vocabulary not in (None, theirs):
            raise CaptionerError(
                f"The model's vocabulary ({run.vocab_size} words) is not that of {corpus.path} ({len(theirs)} words). "
                "Use the data that it was trained on."
            )


def _other_encoder(corpus: Corpus, wanted: str | None) -> CaptionerError:
    unknown = "an unnamed encoder"
    return CaptionerError(
        f"{corpus.path} holds features of {corpus.encoder or unknown}, but those of {wanted or unknown} are needed. "
        "Use data from the same encoder."
    )
