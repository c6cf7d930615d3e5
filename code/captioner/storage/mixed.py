"""Several corpora that train together, seen as one."""

from collections.abc import Sequence

import numpy as np

from captioner.errors import CaptionerError
from captioner.storage.corpus import Corpus
from captioner.storage.shard import digest


class MixedCorpus(Corpus):
    """The photos of `parts` end to end. The first part gives its name to the whole."""

    def __init__(self, parts: Sequence[Corpus]) -> None:
        first = parts[0]
        for part in parts:
            if part.tokenizer:
                raise CaptionerError(f"{part.path} has a vocabulary of its own. Train on a data.p alone.")
        self.parts = parts
        self.path, self.encoder = first.path, first.encoder
        self.has_grid, self.views = all(part.has_grid for part in parts), min(part.views for part in parts)
        self.photos = [photo for part in parts for photo in part.photos]
        self._starts = np.cumsum([0] + [len(part.photos) for part in parts])

    @property
    def fingerprint(self) -> str:
        return digest([part.fingerprint for part in self.parts])

    def split(self, name: str) -> np.ndarray:
        having = [index for index, part in enumerate(self.parts) if len(part.members(name))] or [0]
        return np.concatenate([self._starts[index] + self.parts[index].split(name) for index in having])

    def part_of(self, images: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._starts, images, side="right") - 1

    def features(self, images: np.ndarray, grid: bool, views: np.ndarray | None = None) -> np.ndarray:
        owners = self.part_of(images)
        places = {index: np.flatnonzero(owners == index) for index in np.unique(owners)}
        gathered = [
            self.parts[i].features(images[own] - self._starts[i], grid, None if views is None else views[own])
            for i, own in places.items()
        ]
        return np.concatenate(gathered)[np.concatenate(list(places.values())).argsort()]

    def photo_fingerprints(self, images: np.ndarray) -> list[str]:
        every = [own for part in self.parts for own in part.photo_fingerprints(np.arange(len(part.photos)))]
        return [every[image] for image in images]
