"""From whatever the user calls the data (a store, a `data.p` or a dataset) to a corpus."""

from pathlib import Path
from typing import Any

import numpy as np

from captioner.console import notice
from captioner.data.course import read_course_pickle
from captioner.data.dataset import Origin, Photo
from captioner.data.folders import files_in
from captioner.data.readers import dataset_files, read_dataset
from captioner.encoders import TRUNK
from captioner.errors import CaptionerError
from captioner.locations import DATA, existing
from captioner.options.declare import flag
from captioner.options.training import DEFAULT_ENCODER
from captioner.pipeline.prepare import open_store, prepare_in_cache
from captioner.storage.corpus import Corpus, CourseCorpus, StoreCorpus
from captioner.storage.run import Run
from captioner.storage.shard import find_shards
from captioner.storage.store import is_store

PICKLE_SUFFIXES = (".p", ".pkl", ".pickle")


def origin_of(
    data: Path | str, images: Path | str | None = None, limit: int | None = None, **choices: Any
) -> Origin:
    """`choices` are fields of `Choices`."""
    folder = str(Path(images).absolute()) if images else None
    return Origin(str(Path(data).absolute()), images=folder, limit=limit, **choices)


def open_corpus(
    origin: Origin, encoder: str | None = None, augment: int = 0, for_scoring: bool = False
) -> Corpus:
    """A dataset is prepared on the way, into the cache.

    `encoder` is a name that the user chose, or the identity that a model needs. For the latter, a store of
    other features stands for its photos.
    """
    path = existing(Path(origin.path), DATA)
    name = encoder.partition(":")[0] if encoder else None

    def prepared(photos: list[Photo], name: str) -> Corpus:
        key = [origin.path, origin.images, origin.limit, *origin.choices.items()]
        return StoreCorpus(prepare_in_cache(photos, key, name, augment=augment), path)

    if not is_store(path) and path.suffix not in PICKLE_SUFFIXES:
        images = Path(origin.images) if origin.images else None
        photos = read_dataset(path, images, origin.limit, for_scoring, **origin.choices)
        return prepared(photos, name or DEFAULT_ENCODER)
    if needless := [flag(name) for name in ("images", "limit", *origin.choices) if getattr(origin, name)]:
        raise CaptionerError(f"{path} holds features already. Leave out {' and '.join(needless)}.")
    corpus = StoreCorpus(open_store(path)) if is_store(path) else CourseCorpus(read_course_pickle(path), path)
    if name in (None, (corpus.encoder or "").partition(":")[0]):
        return corpus
    is_needed = encoder != name and (is_store(path) or name == TRUNK.name)
    if not (is_needed and corpus.photos[0].path.exists()):
        raise _other_encoder(corpus, encoder)
    notice(f"{path} holds features of {corpus.encoder}, so those of {name} come from its photos.")
    encoded = prepared(corpus.photos, str(name))
    encoded.limit = corpus.limit
    return encoded


def corpus_of(run: Run, origin: Origin | None = None) -> Corpus:
    """Data that `run` can read: at `origin`, or else the very data that it was trained on."""
    if origin is None and (run.origin is None or not Path(run.origin.path).exists()):
        where = f", which was at {run.origin.path}" if run.origin else ""
        raise CaptionerError(f"The run's data{where} is not here. Give it with --data.")
    chosen = origin or run.origin
    assert chosen is not None
    is_own_data = run.origin is not None and run.origin.path == chosen.path
    corpus = open_corpus(chosen, run.encoder, for_scoring=not is_own_data)
    if origin is None and corpus.fingerprint != chosen.fingerprint:
        raise CaptionerError(
            f"{chosen.path} has changed since the run was trained, or is now read differently. "
            "To use it anyway, give --data."
        )
    check_fit(run, corpus)
    return corpus


def files_of(origin: Origin) -> list[Path]:
    """Those that hold the data's captions and features."""
    path = Path(origin.path)
    if is_store(path):
        return [file for shard in find_shards(path) for file in files_in(shard.folder)]
    if path.suffix in PICKLE_SUFFIXES:
        return [path]
    return dataset_files(path, Path(origin.images) if origin.images else None, **origin.choices)


def check_fit(run: Run, corpus: Corpus, same_ids: bool = False) -> None:
    """Refuse data whose features or token ids would mean something else to `run`."""
    width = corpus.features(np.arange(1), run.options.reads_grid).shape[-1]
    if width != run.feature_shape[-1]:
        raise CaptionerError(
            f"The model reads features {run.feature_shape[-1]} wide, but those of {corpus.path} are "
            f"{width} wide. Use the data that it was trained on."
        )
    if run.encoder != corpus.encoder and run.vocabulary:
        raise _other_encoder(corpus, run.encoder)
    theirs = corpus.tokenizer
    reads_its_ids = same_ids or run.options.tokenizer == "course" or not corpus.has_raw_captions
    if theirs and reads_its_ids and (len(theirs) != run.vocab_size or run.vocabulary not in (None, theirs)):
        raise CaptionerError(
            f"The model's vocabulary ({run.vocab_size} words) is not that of {corpus.path} "
            f"({len(theirs)} words). Use the data that it was trained on."
        )


def _other_encoder(corpus: Corpus, wanted: str | None) -> CaptionerError:
    unknown = "an unnamed encoder"
    return CaptionerError(
        f"{corpus.path} holds features of {corpus.encoder or unknown}, but those of {wanted or unknown} "
        "are needed. Use data from the same encoder, or the dataset with its photos."
    )
