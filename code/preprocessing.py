"""Turn Flickr8k into data.p: the course's split and vocabulary, with ResNet-50 features."""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from captioner.cli import exit_code
from captioner.cli.dataset_flags import add_dataset_flags, dataset_keywords
from captioner.console import notice, printable
from captioner.data.course import CAPTIONS_PER_IMAGE, WINDOW, write_course_pickle
from captioner.data.readers import read_photos
from captioner.data.text import course_words
from captioner.data.tokenizers import END, PAD, SPECIALS, START, UNK
from captioner.errors import CaptionerError
from captioner.locations import DATA_FOLDER
from captioner.pipeline.preprocessing import (
    encode,
    find_images,
    members_of_splits,
    pixels,
    reserved_pickle,
    source_record,
)

T = TypeVar("T")

TEST_IMAGES = 1000
RARE = 50  # a word seen this often or less becomes <unk>
SHOWN_IMAGES = 100  # of each split, data.p keeps so many pictures for the notebook


def preprocess_captions(captions: list[Any], window_size: int) -> None:
    """Replace each string by its tokens: `<start>`, at most `window_size - 1` words, and `<end>`.

    A word is a run of two or more ASCII letters, in lower case.
    """
    captions[:] = [[START, *course_words(caption)[: window_size - 1], END] for caption in captions]


def split_images(images: Sequence[T]) -> tuple[list[T], list[T]]:
    """Training and test images. The test set is an eighth of them, and at most 1,000."""
    shuffled = list(images)
    random.Random(0).shuffle(shuffled)
    count = max(1, min(TEST_IMAGES, len(images) // 8))
    return shuffled[count:], shuffled[:count]


def padded_tokens(captions: Sequence[str]) -> list[list[str]]:
    rows: list[Any] = list(captions)
    preprocess_captions(rows, WINDOW)
    return [row + [PAD] * (WINDOW + 1 - len(row)) for row in rows]


def build_vocabulary(train_rows: Sequence[Sequence[str]]) -> dict[str, int]:
    """Ids for the words that are not rare, in the order of their first appearance."""
    counts = Counter(chain.from_iterable(train_rows))
    words = [word if count > RARE or word in SPECIALS else UNK for word, count in counts.items()]
    distinct = dict.fromkeys([*words, *SPECIALS])
    return {word: i for i, word in enumerate(distinct)}


def to_ids(rows: Sequence[Sequence[str]], word2idx: dict[str, int]) -> np.ndarray:
    return np.array([[word2idx.get(word, word2idx[UNK]) for word in row] for row in rows], np.int64)


def get_image_features(
    image_names: Sequence[str], data_folder: str | Path, vis_subset: int = SHOWN_IMAGES
) -> tuple[np.ndarray, np.ndarray]:
    """ResNet-50 features (N, 1, 2048), and the first `vis_subset` images (n, 224, 224, 3)."""
    photos = find_images(image_names, Path(data_folder))
    store = encode(photos, Path(data_folder), whole=False)
    if len(store.photos) < len(photos):  # leaving one out would misalign the rows with `image_names`
        raise CaptionerError("Some of the images cannot be read. Replace the files that are named above.")
    features = store.read(np.arange(len(photos))).pooled[:, None].astype(np.float32)
    return features, pixels(photos[:vis_subset])


def load_data(data_folder: str | Path, **reading: Any) -> dict[str, Any]:
    """The contents of `data.p`. `reading` are the keywords of `read_photos`, for other datasets."""
    # 1. Read the captions, and split the photos.
    photos = read_photos(Path(data_folder), **reading)
    if len(photos) < 2:
        raise CaptionerError(f"{data_folder} has one captioned photo. Training and testing need two or more.")
    if uneven := sum(len(photo.captions) != CAPTIONS_PER_IMAGE for photo in photos):
        notice(f"{uneven} photo(s) do not have five captions, so theirs are repeated or cut to five.")
    train, test = split_images(photos)
    photos = [replace(photo, split="train", split_given=True) for photo in train]
    photos += [replace(photo, split="test", split_given=True) for photo in test]

    # 2. Pass the photos through ResNet-50. Unreadable ones drop out here, so the others keep their split.
    store = encode(photos, Path(data_folder))
    data: dict[str, Any] = {"encoder": store.encoder, "source": source_record(Path(data_folder), reading)}
    rows = {}
    for split, indices in members_of_splits(store).items():
        kept = [store.photos[index] for index in indices]
        data[f"{split}_image_features"] = store.read(indices).pooled[:, None].astype(np.float32)
        data[f"{split}_images"] = pixels(kept[:SHOWN_IMAGES])
        data[f"{split}_names"] = [str(photo.id) for photo in kept]
        data[f"{split}_paths"] = [str(photo.path) for photo in kept]
        data[f"{split}_fingerprints"] = store.photo_fingerprints(indices)
        data[f"{split}_raw_captions"] = [list(photo.captions) for photo in kept]

        # 3. Turn five captions of each photo into rows of tokens.
        five_each = [(photo.captions * CAPTIONS_PER_IMAGE)[:CAPTIONS_PER_IMAGE] for photo in kept]
        rows[split] = padded_tokens(list(chain.from_iterable(five_each)))

    # 4. Number the words of the training captions.
    word2idx = build_vocabulary(rows["train"])
    data["train_captions"] = to_ids(rows["train"], word2idx)
    data["test_captions"] = to_ids(rows["test"], word2idx)
    data["word2idx"] = word2idx
    data["idx2word"] = {i: word for word, i in word2idx.items()}
    return data


def create_pickle(
    data_folder: str | Path, output: str | Path | None = None, overwrite: bool = False, **reading: Any
) -> None:
    """Write `data.p` into `data_folder`, or to `output`."""
    path = Path(output or Path(data_folder, "data.p"))
    with reserved_pickle(path, Path(data_folder), overwrite, reading):
        data = load_data(data_folder, **reading)
        write_course_pickle(data, path)
    sizes = f"{len(data['train_names'])} training and {len(data['test_names'])} test images"
    print(printable(f"Wrote {path}: {sizes}, {len(data['word2idx'])} words."))


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="preprocessing.py", description=__doc__)
    add = parser.add_argument
    add(
        "--data_folder", type=Path, default=DATA_FOLDER, metavar="DIR", help="default: the repository's data/"
    )
    add("--output", type=Path, metavar="FILE", help="default: data.p in the data folder")
    add("--overwrite", action="store_true", help="replace a file that this script did not write")
    add_dataset_flags(parser)
    args = parser.parse_args(argv)
    return exit_code(
        lambda: create_pickle(args.data_folder, args.output, args.overwrite, **dataset_keywords(args))
    )


if __name__ == "__main__":
    sys.exit(main())
