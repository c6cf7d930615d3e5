"""Finding the photos in a folder that match a description."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from captioner.data.dataset import Photo
from captioner.data.folders import find_images
from captioner.data.vectors import unit
from captioner.encoders import ENCODERS
from captioner.encoders.siglip_text import END, TextTower
from captioner.errors import CaptionerError
from captioner.options.training import DEFAULT_ENCODER
from captioner.pipeline.prepare import prepare_in_cache
from captioner.storage.store import Store


class Hit(NamedTuple):
    image: Path
    score: float  # the cosine between the text's vector and the photo's


def search_photos(text: str, folder: Path, top: int = 10) -> list[Hit]:
    """The `top` best matches under `folder`, best first."""
    tower = TextTower(ENCODERS[DEFAULT_ENCODER])
    if tower.token_ids(text)[0] == END:
        raise CaptionerError('The text has no words. Describe a photo, as in "a dog in the snow".')
    store = index_folder(folder)
    photos = store.read(np.arange(len(store.photos))).pooled.astype(np.float32)  # (N, 768)
    scores = unit(photos) @ unit(tower.encode_texts([text]))[0]
    best = np.argsort(-scores, kind="stable")[:top]
    return [Hit(folder / str(store.photos[i].id), float(scores[i])) for i in best]


def index_folder(folder: Path) -> Store:
    """A store of the folder's photos, kept in the cache. Only new and changed photos are encoded."""
    photos = [Photo(path, "test", (), str(path.relative_to(folder))) for path in find_images([folder])]
    if not photos:
        raise CaptionerError(f"{folder} holds no images. Give a folder of photos.")
    return prepare_in_cache(photos, str(folder.resolve()), DEFAULT_ENCODER, grid=False)
