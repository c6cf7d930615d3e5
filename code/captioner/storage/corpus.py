"""Photos with captions and features, whether they come from a store or from a `data.p`."""

import hashlib
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path

import numpy as np

from captioner.console import notice
from captioner.data.batches import Examples
from captioner.data.course import CourseData
from captioner.data.dataset import SPLITS, Photo
from captioner.data.fingerprints import as_rows, has_copy
from captioner.data.tokenizers import CourseTokenizer, Tokenizer
from captioner.errors import CaptionerError
from captioner.storage.store import Features, Store

MOST_VALIDATION_IMAGES = 1000


def decoder_input(features: Features, grid: bool) -> np.ndarray:
    """(B, cells, D): a vector for the whole image and then, if wanted, the grid's cells."""
    if not grid or features.grid is None:
        return features.pooled[:, None]
    fits = features.pooled.shape[-1] == features.grid.shape[-1]
    whole = features.pooled if fits else features.grid.mean(axis=1, dtype=np.float32).astype(np.float16)
    return np.concatenate([whole[:, None], features.grid], axis=1)


class Corpus(ABC):
    path: Path
    photos: list[Photo]
    encoder: str | None  # a foreign data.p does not say
    has_grid = False
    views = 1
    tokenizer: Tokenizer | None = None  # a data.p brings its own
    has_raw_captions = True
    limit: int | None = None  # the --limit that chose its photos
    skipped = 0  # photos that could not be read

    @property
    @abstractmethod
    def fingerprint(self) -> str: ...

    @abstractmethod
    def features(self, images: np.ndarray, grid: bool, views: np.ndarray | None = None) -> np.ndarray:
        """What a decoder reads for `photos[images]`."""

    @abstractmethod
    def photo_fingerprints(self, images: np.ndarray) -> list[str]:
        """What each photo is known by, whatever its name and size. Empty where that is not known."""

    def members(self, name: str) -> np.ndarray:
        """The indices of all the photos in a split, if it has any."""
        return np.flatnonzero([photo.split == name for photo in self.photos])

    def split(self, name: str) -> np.ndarray:
        """The indices of the photos of a split that count. A store leaves out copies from earlier splits."""
        images = self.members(name)
        if not len(images):
            given = name == "train" and any(photo.split_given for photo in self.photos)
            remedy = ", or ignore the dataset's splits with --split-column none" if given else ""
            raise CaptionerError(f"The {name} split of {self.path} is empty. Add photos to it{remedy}.")
        return images

    def raw_captions(self, images: np.ndarray) -> list[tuple[str, ...]]:
        return [self.photos[image].captions for image in images]

    def token_ids(self, images: np.ndarray, tokenizer: Tokenizer) -> list[list[list[int]]]:
        """Each image's captions, from <start> to <end>."""
        return [[tokenizer.framed(caption) for caption in captions] for captions in self.raw_captions(images)]

    def examples(
        self, split: str, tokenizer: Tokenizer, grid: bool, window: int | None = None, augment: int = 0
    ) -> Examples:
        """A split, with each caption cut to `window` labels, and `augment` extra views to train on."""
        images = self.split(split)
        captions = self.token_ids(images, tokenizer)
        if window:
            captions = [[caption[: window + 1] for caption in own] for own in captions]

        def read(chosen: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
            views = rng.integers(1 + augment, size=len(chosen)) if rng and augment else None
            return self.features(images[chosen], grid, views)

        return Examples(captions, read)


class StoreCorpus(Corpus):
    def __init__(self, store: Store, path: Path | None = None) -> None:
        """`path` is what messages call the data, where its store lies in the cache."""
        self.store = store
        self.path, self.photos, self.encoder = path or store.path, store.photos, store.encoder
        self.has_grid, self.views = store.has_grid, store.views
        self.limit, self.skipped = store.limit, store.skipped
        self._splits: dict[str, np.ndarray] = {}

    @property
    def fingerprint(self) -> str:
        return self.store.fingerprint

    def photo_fingerprints(self, images: np.ndarray) -> list[str]:
        return self.store.photo_fingerprints(images)

    def split(self, name: str) -> np.ndarray:
        if name not in self._splits:
            self._splits[name] = self._without_shared(super().split(name), name)
        return self._splits[name]

    def _without_shared(self, images: np.ndarray, name: str) -> np.ndarray:
        if not self.store.has_fingerprints:
            return images
        for earlier in SPLITS[: SPLITS.index(name)]:
            theirs = as_rows(self.photo_fingerprints(self.members(earlier)))
            shared = has_copy(self.photo_fingerprints(images), theirs)
            if shared.all():
                raise CaptionerError(
                    f"Every {name} photo, such as {self.photos[images[0]].path}, is also among the {earlier} "
                    f"photos. Give the {name} split photos of its own."
                )
            if shared.any():
                notice(
                    f"Leaving out {shared.sum():,} of the {len(images):,} {name} photos, such as "
                    f"{self.photos[images[shared][0]].id}: they are also among the {earlier} photos."
                )
            images = images[~shared]
        return images

    def features(self, images: np.ndarray, grid: bool, views: np.ndarray | None = None) -> np.ndarray:
        return decoder_input(self.store.read(images, grid, views), grid)


class CourseCorpus(Corpus):
    """A `data.p`, in the exact split of the course.

    With `validate`, the last eighth of its training images becomes a validation split.
    """

    def __init__(self, data: CourseData, path: Path, validate: bool = True) -> None:
        self.path, self.encoder = path, data.encoder
        self.tokenizer = tokenizer = CourseTokenizer(data.word2idx)
        self.has_raw_captions = bool(data.train_raw_captions and data.test_raw_captions)
        self._features = np.concatenate([data.train_image_features, data.test_image_features])
        self._rows: list[list[list[int]]] = []
        self._fingerprints: list[str] = []
        self.photos = []
        for split in ("train", "test"):
            count = len(getattr(data, f"{split}_image_features"))
            padded = getattr(data, f"{split}_captions").reshape(count, -1, data.train_captions.shape[1])
            rows = [[[i for i in row if i != tokenizer.pad] for row in own] for own in padded.tolist()]
            texts = getattr(data, f"{split}_raw_captions") or [map(tokenizer.decode, own) for own in rows]
            names = getattr(data, f"{split}_names") or [f"{split}-{i}" for i in range(count)]
            paths = getattr(data, f"{split}_paths") or names
            aside = min(MOST_VALIDATION_IMAGES, -(-count // 8)) if validate and split == "train" else 0
            splits = [split] * (count - aside) + ["val"] * aside
            self.photos += map(Photo, map(Path, paths), splits, map(tuple, texts), names)
            self._rows += rows
            self._fingerprints += getattr(data, f"{split}_fingerprints") or [""] * count

    @cached_property
    def fingerprint(self) -> str:
        content = hashlib.sha256(self._features.data)
        content.update(ascii([self._rows, [photo.captions for photo in self.photos]]).encode())
        return content.hexdigest()[:32]

    def photo_fingerprints(self, images: np.ndarray) -> list[str]:
        return [self._fingerprints[image] for image in images]

    def features(self, images: np.ndarray, grid: bool, views: np.ndarray | None = None) -> np.ndarray:
        if grid:
            raise CaptionerError(f"{self.path} has no feature grid. Use a store from `captioner prepare`.")
        return self._features[images]

    def token_ids(self, images: np.ndarray, tokenizer: Tokenizer) -> list[list[list[int]]]:
        if tokenizer == self.tokenizer:
            return [self._rows[image] for image in images]
        return super().token_ids(images, tokenizer)
