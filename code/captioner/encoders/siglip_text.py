"""Sentences as vectors in the space of SigLIP's pooled image vectors."""

import string
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from sentencepiece import SentencePieceProcessor

from captioner.encoders import ENCODERS
from captioner.encoders.runner import Runner
from captioner.files import atomic_file, cache_dir

SIGLIP = ENCODERS["siglip"]
PIECES = replace(
    SIGLIP.file,
    name="spiece.model",
    sha256="1e5036bed065526c3c212dfbe288752391797c4bb1a284aa18c9a0b23fcaf8ec",
)
LENGTH = 64  # the tower attends to its padding, so every sentence needs all of it
END = 1  # also the padding
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def encode_texts(texts: Iterable[str]) -> np.ndarray:
    """Float32 vectors (N, 768), not normalised. Words beyond the 63rd piece are ignored."""
    vectors = _runner.map(lambda network, ids: network(ids)["pooled"], map(token_ids, texts))
    return np.array(list(vectors), np.float32).reshape(-1, SIGLIP.pooled)


def token_ids(text: str) -> np.ndarray:
    """The ids (64,) of `text`, cleaned as it was for SigLIP's training."""
    words = " ".join(text.lower().translate(NO_PUNCTUATION).split())
    ids = _tokenizer().encode(words.encode(errors="ignore"))[: LENGTH - 1]
    return np.array(ids + [END] * (LENGTH - len(ids)), np.int32)


@cache
def _tokenizer() -> SentencePieceProcessor:
    """Read from a copy of our own, since the hub's client is slow to import."""
    copy = cache_dir("tokenizers") / f"{PIECES.sha256}.model"
    if not PIECES.matches(copy):
        pieces = PIECES.fetch().read_bytes()
        with atomic_file(copy) as scratch:
            scratch.write_bytes(pieces)
    return SentencePieceProcessor(model_proto=copy.read_bytes())


def _network() -> Any:
    weights = SIGLIP.weights()
    from captioner.encoders.siglip import TextNetwork

    return TextNetwork(weights)


_runner = Runner(f"{SIGLIP.identity} (text)", _network, (LENGTH,), "int32")
