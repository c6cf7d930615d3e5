"""From Flickr8k to `data.p`, and the choice of data when the user names none."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from captioner.console import notice, printable, progress
from captioner.data.course import (
    CAPTIONS_PER_IMAGE,
    course_rows,
    course_split,
    course_tokens,
    read_course_pickle,
    write_course_pickle,
)
from captioner.data.dataset import Photo
from captioner.data.demo import write_demo
from captioner.data.folders import files_in
from captioner.data.images import load_image
from captioner.data.readers import read_photos
from captioner.data.readers.entries import Record
from captioner.data.readers.finder import PhotoFinder
from captioner.encoders import load_encoder
from captioner.encoders.encoder import Encoder
from captioner.errors import CaptionerError
from captioner.files import cache_dir, locked

DATA_FOLDER = Path(__file__).resolve().parents[3] / "data"
ENCODER = "resnet50"
SHOWN_IMAGES = 100
DEMO_VERSION = 1  # raise it when the scenes change, so that cached copies are made anew
DEMO_NOTICE = (
    "This is the demo set of generated scenes, not Flickr8k. "
    f"To get Flickr8k, run: captioner download flickr8k {DATA_FOLDER}"
)


def preprocess_captions(captions: list[Any], window_size: int) -> None:
    """Replace each string by its tokens: `<start>`, at most `window_size - 1` words, and `<end>`."""
    captions[:] = [course_tokens(caption, window_size) for caption in captions]


def get_image_features(
    image_names: Sequence[str], data_folder: str | Path, vis_subset: int = SHOWN_IMAGES
) -> tuple[np.ndarray, np.ndarray]:
    """ResNet-50 features (N, 1, 2048), and the first `vis_subset` images (n, 224, 224, 3)."""
    records = [Record(name, name, place=str(data_folder)) for name in image_names]
    finder = PhotoFinder(Path(data_folder), records)
    paths = [finder.find(record) or Path(data_folder, "Images", record.name) for record in records]
    encoder = load_encoder(ENCODER)
    features = []
    for result in _features(encoder, paths, "Encoding images"):
        if isinstance(result, CaptionerError):
            raise result  # skipping it would misalign the rows with `image_names`
        features.append(result)
    return np.array(features, np.float32), _pixels(paths[:vis_subset], encoder.size)


def load_data(data_folder: str | Path) -> dict[str, Any]:
    """The contents of `data.p`, from Flickr8k in Kaggle's layout or the authors'."""
    photos = read_photos(Path(data_folder))
    if len(photos) < 2:
        raise CaptionerError(f"{data_folder} has one captioned photo. Training and testing need two or more.")
    if uneven := sum(len(photo.captions) != CAPTIONS_PER_IMAGE for photo in photos):
        notice(f"{uneven} photo(s) do not have five captions, so theirs are repeated or cut to five.")
    encoder = load_encoder(ENCODER)
    train, test = course_split(photos)
    data = {**_split_data("train", train, encoder), **_split_data("test", test, encoder)}
    data["train_captions"], data["test_captions"], word2idx = course_rows(
        *(_five_each(data[f"{split}_raw_captions"]) for split in ("train", "test"))
    )
    idx2word = {i: word for word, i in word2idx.items()}
    return {**data, "word2idx": word2idx, "idx2word": idx2word, "encoder": encoder.identity}


def create_pickle(data_folder: str | Path, output: str | Path | None = None) -> None:
    """Write `data.p` into `data_folder`, or to `output`."""
    path = Path(output or Path(data_folder, "data.p"))
    with locked(_lock_file(path)):  # which also finds an unwritable folder before the work starts
        data = load_data(data_folder)
        write_course_pickle(data, path)
    sizes = f"{len(data['train_names'])} training and {len(data['test_names'])} test images"
    print(printable(f"Wrote {path}: {sizes}, {len(data['word2idx'])} words."))


def course_data_path(data: str | None) -> tuple[Path, bool]:
    """The `data.p` to train on, built if need be, and whether it is the demo set."""
    if data is not None:
        if not Path(data).is_file():
            raise CaptionerError(f"--data: there is no file {data}. Make one with `python preprocessing.py`.")
        return Path(data), False
    path = DATA_FOLDER / "data.p"
    if path.exists():
        return path, False
    if not has_flickr8k(DATA_FOLDER):
        return _demo_pickle(), True
    with locked(_lock_file(path), wait=True):
        if not path.exists():
            notice(f"Building {path} from Flickr8k. This happens once.")
            write_course_pickle(load_data(DATA_FOLDER), path)
    return path, False


def has_flickr8k(folder: Path) -> bool:
    files = files_in(folder, depth=1)
    return any(path.name.lower() in ("captions.txt", "flickr8k.token.txt") for path in files)


def _demo_pickle() -> Path:
    path = cache_dir("demo") / f"demo-{DEMO_VERSION}.p"
    with locked(_lock_file(path), wait=True):
        try:
            read_course_pickle(path)
        except CaptionerError:  # not built yet, or damaged
            notice(DEMO_NOTICE)
            write_course_pickle(load_data(write_demo(path.parent / "scenes")), path)
    return path


def _lock_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.lock")


def _split_data(split: str, photos: Sequence[Photo], encoder: Encoder) -> dict[str, Any]:
    """Unreadable photos drop out here, after the split, so that the others keep their places in it."""
    kept, features = [], []
    results = _features(encoder, [photo.path for photo in photos], f"Encoding {split} images")
    for photo, result in zip(photos, results, strict=True):
        if isinstance(result, CaptionerError):
            notice(f"Skipped: {result}")
        else:
            kept.append(photo)
            features.append(result)
    if not kept:
        raise CaptionerError(
            f"None of the {len(photos)} {split} images can be read. Replace the files above."
        )
    return {
        f"{split}_image_features": np.array(features, np.float32),
        f"{split}_images": _pixels([photo.path for photo in kept[:SHOWN_IMAGES]], encoder.size),
        f"{split}_names": [str(photo.id) for photo in kept],
        f"{split}_paths": [str(photo.path) for photo in kept],
        f"{split}_raw_captions": [list(photo.captions) for photo in kept],
    }


def _features(encoder: Encoder, paths: Sequence[Path], label: str) -> Iterator[np.ndarray | CaptionerError]:
    for result in progress(encoder.encode_images(paths), label, total=len(paths)):
        yield result if isinstance(result, CaptionerError) else result.pooled[None]  # (1, 2048)


def _pixels(paths: Sequence[Path], size: int) -> np.ndarray:
    return np.array([load_image(path, size) for path in paths], np.uint8).reshape(-1, size, size, 3)


def _five_each(captions: Sequence[Sequence[str]]) -> list[str]:
    return [own[i % len(own)] for own in captions for i in range(CAPTIONS_PER_IMAGE)]
