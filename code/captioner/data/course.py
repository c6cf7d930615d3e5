"""The course's file, `data.p`: writing it, and reading it with checks. `preprocessing.py` fills it."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from captioner.data.pickles import read_plain_pickle
from captioner.data.tokenizers import END, PAD, START
from captioner.errors import CaptionerError
from captioner.files import atomic_file

WINDOW = 20
CAPTIONS_PER_IMAGE = 5
KEYS = (
    *("train_captions", "test_captions", "train_image_features", "test_image_features"),
    *("train_images", "test_images", "word2idx", "idx2word"),
)
REMEDY = "Make a new one with `python preprocessing.py --overwrite`."


@dataclass(frozen=True)
class CourseData:
    """A checked `data.p`. Each image has the same number of consecutive caption rows."""

    train_captions: np.ndarray  # int64 (N * 5, 21)
    test_captions: np.ndarray
    train_image_features: np.ndarray  # float32 (N, 1, D)
    test_image_features: np.ndarray
    train_images: np.ndarray  # (100, 224, 224, 3): the first few, for display
    test_images: np.ndarray
    word2idx: dict[str, int]
    idx2word: dict[int, str]
    # The course's own file has none of the following. The lists have one entry an image.
    encoder: str | None = None
    source: dict[str, str] | None = None  # the folder of its captions, and how they were read
    train_fingerprints: list[str] | None = None
    test_fingerprints: list[str] | None = None
    train_names: list[str] | None = None
    test_names: list[str] | None = None
    train_paths: list[str] | None = None
    test_paths: list[str] | None = None
    train_raw_captions: list[list[str]] | None = None
    test_raw_captions: list[list[str]] | None = None


def write_course_pickle(data: Mapping[str, Any], path: Path) -> None:
    with atomic_file(path) as scratch, scratch.open("wb") as file:
        pickle.dump(dict(data), file, protocol=4)


def read_course_pickle(path: Path) -> CourseData:
    data = read_plain_pickle(path, REMEDY)
    try:
        return _checked(data)
    except ValueError as error:
        raise CaptionerError(f"{path} is not a usable data.p: {error}. {REMEDY}") from error


def _checked(data: object) -> CourseData:
    if not isinstance(data, dict):
        raise ValueError(f"it holds a {type(data).__name__}, not a dict")
    if missing := [key for key in KEYS if key not in data]:
        raise ValueError(f"it lacks the key{'s' * (len(missing) > 1)} {', '.join(missing)}")
    word2idx = _vocabulary(data["word2idx"])
    fields: dict[str, Any] = {}
    for split in ("train", "test"):
        captions = fields[f"{split}_captions"] = _captions(data, f"{split}_captions", len(word2idx))
        features = fields[f"{split}_image_features"] = _features(
            data, f"{split}_image_features", len(captions)
        )
        fields[f"{split}_images"] = _array(data, f"{split}_images")
        for key in (f"{split}_names", f"{split}_paths", f"{split}_raw_captions", f"{split}_fingerprints"):
            if isinstance(data.get(key), list) and len(data[key]) == len(features):  # else cut by hand
                fields[key] = data[key]
    for name in ("captions", "image_features"):
        train, test = (fields[f"{split}_{name}"].shape[-1] for split in ("train", "test"))
        if train != test:
            raise ValueError(f"train_{name} is {train} wide, but test_{name} is {test} wide")
    encoder = data["encoder"] if isinstance(data.get("encoder"), str) else None
    source = data["source"] if isinstance(data.get("source"), dict) else None
    idx2word = {i: word for word, i in word2idx.items()}
    return CourseData(**fields, word2idx=word2idx, idx2word=idx2word, encoder=encoder, source=source)


def _vocabulary(word2idx: object) -> dict[str, int]:
    if not isinstance(word2idx, dict) or not all(
        isinstance(word, str) and isinstance(i, int | np.integer) for word, i in word2idx.items()
    ):
        raise ValueError("word2idx is not a dict from words to ids")
    if sorted(word2idx.values()) != list(range(len(word2idx))):
        raise ValueError(f"the ids in word2idx are not 0 to {len(word2idx) - 1}")
    if missing := [word for word in (START, END, PAD) if word not in word2idx]:
        raise ValueError(f"word2idx lacks {', '.join(missing)}")
    return {str(word): int(i) for word, i in word2idx.items()}


def _array(data: dict[str, Any], key: str) -> np.ndarray:
    try:
        array = np.asarray(data.pop(key))  # popped, so that a list of arrays is freed once it is stacked
    except ValueError:
        raise ValueError(f"the rows of {key} differ in length") from None
    if array.dtype.kind not in "iuf":
        raise ValueError(f"{key} is not an array of numbers")
    return array


def _captions(data: dict[str, Any], key: str, vocab_size: int) -> np.ndarray:
    captions = _array(data, key)
    if captions.ndim != 2 or len(captions) == 0 or captions.shape[1] < 2:
        raise ValueError(f"{key} has the shape {captions.shape}, not (captions, {WINDOW + 1})")
    if not np.isin(captions, np.arange(vocab_size)).all():
        raise ValueError(f"{key} has ids outside the vocabulary's 0 to {vocab_size - 1}")
    return captions.astype(np.int64, copy=False)


def _features(data: dict[str, Any], key: str, captions: int) -> np.ndarray:
    features = _array(data, key)
    if features.ndim < 2 or features.size == 0 or features.size != len(features) * features.shape[-1]:
        raise ValueError(f"{key} has the shape {features.shape}, not (images, 1, width)")
    if len(features) * CAPTIONS_PER_IMAGE != captions and len(features) != captions:
        raise ValueError(
            f"{key} has {len(features)} rows for {captions} captions, not one for every five or for each"
        )
    features = features.astype(np.float32, copy=False).reshape(len(features), 1, -1)
    if not np.isfinite([features.min(), features.max()]).all():
        raise ValueError(f"{key} has values that are NaN or infinite")
    firsts = features[::CAPTIONS_PER_IMAGE]
    repeated = len(features) == captions and all(
        np.array_equal(firsts, features[offset::CAPTIONS_PER_IMAGE])
        for offset in range(1, CAPTIONS_PER_IMAGE)
    )
    return firsts.copy() if repeated else features
