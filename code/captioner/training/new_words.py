"""How a trained decoder takes on words that it has never seen, and keeps those that it knows."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from captioner.data.tokenizers import SPECIALS
from captioner.data.vectors import unit
from captioner.models.contract import Decoder
from captioner.models.transformer import GridTransformer

SHARPNESS = 10  # of the softmax over the cosines of meanings
OWN_SHARE = 0.3  # of a new word's random embedding, which tells it from others with the same neighbours
ONCE_IN = 25_000  # tokens; a new word that is so rare begins as likely as its neighbours


def start_from_neighbours(decoder: GridTransformer, known: int, word_counts: np.ndarray) -> None:
    """Each token from `known` on begins as a blend of the known words that SigLIP finds most like it."""
    old, new = slice(len(SPECIALS), known), slice(known, None)
    meanings, bias = np.array(decoder.hints.meanings.numpy()), np.array(decoder.classifier.bias.numpy())
    meanings = unit(meanings - meanings.mean(axis=0))
    neighbours = np.exp(SHARPNESS * meanings[new] @ meanings[old].T)  # (new, old)
    neighbours /= neighbours.sum(axis=1, keepdims=True)
    for embedding in {decoder.embedding, decoder.classifier.embedding}:  # one, unless the first is frozen
        table = np.array(embedding.embeddings.numpy())
        table[new] = neighbours @ table[old] + OWN_SHARE * table[new]
        embedding.embeddings.assign(table)
    bias[new] = neighbours @ bias[old] + np.log(word_counts[new] / max(1, word_counts.sum() / ONCE_IN))
    decoder.classifier.bias.assign(bias)


@contextmanager
def absent_words_kept(decoder: Decoder, labels: np.ndarray) -> Iterator[None]:
    """Undo what training does to the words that are not among its `labels`.

    Every step makes those a little less likely, and Adam scales that faint push up to a full step. So a
    few photos would soon make a decoder forget all that they do not show.
    """
    absent = np.bincount(labels, minlength=decoder.vocab_size) == 0
    tables = decoder.classifier.embedding.embeddings, decoder.classifier.bias
    before = [np.array(table.numpy())[absent] for table in tables]
    yield
    for table, rows in zip(tables, before, strict=True):
        values = np.array(table.numpy())
        values[absent] = rows
        table.assign(values)
