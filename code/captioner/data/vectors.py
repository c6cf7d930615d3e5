"""Word vectors to start an embedding from: read from a word2vec or GloVe file, or trained on the captions."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import BinaryIO, NamedTuple, cast

import numpy as np

from captioner.data.tokenizers import Tokenizer
from captioner.errors import CaptionerError

Vectors = dict[int, np.ndarray]  # by token id

HEADER = re.compile(r"\d+\s+\d+")  # word2vec's: the number of words, and their width
OTHER_FILES = {  # by their first bytes
    b"PK\x03\x04": "is a zip archive. Unpack it, and give one of its files, such as glove.6B.300d.txt",
    (793712314).to_bytes(4, "little"): "is a fastText model. Give the .vec file that is published with it",
}


class Words(NamedTuple):
    vectors: Vectors  # to start the embedding from
    meanings: Vectors  # SigLIP's, for word hints
    noun_meanings: np.ndarray | None = None  # SigLIP's, of a new list of nouns


def unit(rows: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def read_vectors(path: Path, tokenizer: Tokenizer) -> Vectors:
    """Those of the tokenizer's words. "Paris" stands in for "paris" if the file has no "paris"."""
    binary = path.name.lower().removesuffix(".gz").endswith(".bin")
    found: Vectors = {}
    try:
        with _open(path) as file:
            if other := OTHER_FILES.get(file.read(4)):
                raise CaptionerError(f"{path} {other}.")
        for word, vector in _binary_entries(path) if binary else _text_entries(path, tokenizer):
            token = tokenizer.ids.get(word.lower())
            if token is not None and (word in tokenizer.ids or token not in found):
                found[token] = vector
    except UnicodeDecodeError as error:
        raise CaptionerError(
            f"{path} is not UTF-8 text. Give a word2vec or GloVe text file, or a word2vec file named *.bin."
        ) from error
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise CaptionerError(f"Cannot read word vectors from {path}: {error}.") from error
    if not found:
        raise CaptionerError(
            f"{path} has a vector for none of the captions' words. "
            "Give a UTF-8 word2vec or GloVe file in their language."
        )
    return found


def train_vectors(captions: Iterable[Sequence[int]], size: int, seed: int) -> Vectors:
    """Skip-gram word2vec (Mikolov et al., 2013). One thread keeps it repeatable."""
    sentences = [list(caption) for caption in captions]
    model = _gensim().models.Word2Vec(sentences, vector_size=size, min_count=1, sg=1, workers=1, seed=seed)
    return dict(zip(model.wv.index_to_key, model.wv.vectors, strict=True))


def principal_components(vectors: Vectors, size: int, seed: int) -> Vectors:
    """Unit vectors `size` wide: partly whitened, and turned at random so that no unit stands out."""
    rows = np.stack(list(vectors.values()))
    u, spread, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    kept = unit((u * np.sqrt(spread))[:, :size])
    turn, _ = np.linalg.qr(np.random.default_rng(seed).normal(size=(size, kept.shape[1])))
    return dict(zip(vectors, (kept @ turn.T).astype(np.float32), strict=True))


def with_vectors(table: np.ndarray, vectors: Vectors) -> np.ndarray:
    """An embedding table with `vectors` in their rows, centred and at the scale of the rest."""
    rows = np.stack(list(vectors.values()))
    rows = rows - rows.mean(axis=0) if len(rows) > 1 else rows
    table = table.copy()
    table[list(vectors)] = rows * table.std() / (rows.std() or 1)
    return table


def _open(path: Path) -> BinaryIO:
    return cast(BinaryIO, gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _text_entries(path: Path, tokenizer: Tokenizer) -> Iterator[tuple[str, np.ndarray]]:
    """Streams the file, which may hold gigabytes, and parses only the lines that are needed."""
    width = None
    with io.TextIOWrapper(_open(path), "utf-8-sig") as lines:
        for number, line in enumerate(lines, start=1):
            word, *rest = line.split(maxsplit=1) or [""]
            if not rest or (width is None and HEADER.fullmatch(line.strip())):
                continue
            if width and word.lower() not in tokenizer.ids:
                continue
            values = rest[0].split()
            width = width or len(values)
            if len(values) > width and not re.match(r"[-+.]*\d", values[0]):
                continue  # a phrase that begins with the word, as GloVe has a few
            try:
                vector = np.array(values, np.float32)
            except ValueError:
                vector = np.empty(0, np.float32)
            if len(vector) != width or not np.isfinite(vector).all():
                raise ValueError(f"line {number} is not a word followed by {width} numbers")
            yield word, vector


def _binary_entries(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    keyed = _gensim().models.KeyedVectors.load_word2vec_format(
        str(path.absolute()), binary=True, unicode_errors="replace"
    )
    return zip(keyed.index_to_key, keyed.vectors, strict=True)


def _gensim() -> ModuleType:
    try:
        import gensim
    except ImportError:
        raise CaptionerError(
            'This needs gensim, which has no wheel for Python 3.14. Under 3.13, run: pip install ".[vectors]"'
        ) from None
    return gensim
