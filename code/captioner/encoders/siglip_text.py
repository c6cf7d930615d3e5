"""Sentences as vectors in the space of SigLIP's pooled image vectors."""

import string
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from sentencepiece import SentencePieceProcessor

from captioner.console import progress
from captioner.data.vectors import unit
from captioner.encoders import ENCODERS, SIGLIP_PIECES
from captioner.encoders.runner import Runner
from captioner.files import atomic_file, cache_dir, locked
from captioner.storage.shard import digest
from captioner.storage.table import FeatureTable

SIGLIP = ENCODERS["siglip"]
LENGTH = 64  # the tower attends to its padding, so every sentence needs all of it
END = 1  # also the padding
PROMPT = "a photo of {}"
WORDS_BETWEEN_SAVES = 128
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def encode_texts(texts: Iterable[str]) -> np.ndarray:
    """Float32 vectors (N, 768), not normalised. Words beyond the 63rd piece are ignored."""
    vectors = runner.map(lambda network, ids: network(ids)["pooled"], map(token_ids, texts))
    return np.array(list(vectors), np.float32).reshape(-1, SIGLIP.pooled)


def encode_words(words: Sequence[str]) -> np.ndarray:
    """Unit vectors (N, 768) of what a photo of each word shows. The cache keeps them for later runs."""
    keys = [digest([SIGLIP.identity, PROMPT, word]) for word in words]
    with locked(cache_dir("words") / ".lock", wait=True):
        table = _word_table()
        new = [(key, word) for key, word in zip(keys, words, strict=True) if key not in table.rows]
        for begin in progress(range(0, len(new), WORDS_BETWEEN_SAVES), f"Encoding {len(new):,} new words"):
            chunk = dict(new[begin : begin + WORDS_BETWEEN_SAVES])
            vectors = encode_texts(map(PROMPT.format, chunk.values()))
            table.append(dict(zip(chunk, unit(vectors), strict=True)))
        return table.array()[[table.rows[key] for key in keys]].astype(np.float32)


def token_ids(text: str) -> np.ndarray:
    """The ids (64,) of `text`, cleaned as it was for SigLIP's training."""
    words = " ".join(text.lower().translate(NO_PUNCTUATION).split())
    ids = _tokenizer().encode(words.encode(errors="ignore"))[: LENGTH - 1]
    return np.array(ids + [END] * (LENGTH - len(ids)), np.int32)


def _word_table() -> FeatureTable:
    """Begun again if a row is damaged, which shows in its length."""
    path, shape = cache_dir("words") / "siglip", (SIGLIP.pooled,)
    lengths = np.linalg.norm(FeatureTable(path, shape).array().astype(np.float32), axis=1)
    if not np.allclose(lengths, 1, atol=0.01):
        path.with_suffix(".keys").unlink()
    return FeatureTable(path, shape)


@cache
def _tokenizer() -> SentencePieceProcessor:
    """Read from a copy of our own, since the hub's client is slow to import."""
    copy = cache_dir("tokenizers") / f"{SIGLIP_PIECES.sha256}.model"
    if not SIGLIP_PIECES.matches(copy):
        pieces = SIGLIP_PIECES.fetch().read_bytes()
        with atomic_file(copy) as scratch:
            scratch.write_bytes(pieces)
    return SentencePieceProcessor(model_proto=copy.read_bytes())


def _network() -> Any:
    weights = SIGLIP.weights()
    from captioner.encoders.siglip import TextNetwork

    return TextNetwork(weights)


runner = Runner(f"{SIGLIP.identity} (text)", _network, (LENGTH,), "int32", "siglip_text")
