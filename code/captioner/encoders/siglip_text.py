"""Sentences as vectors in the space of a SigLIP's pooled image vectors."""

import string
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sentencepiece import SentencePieceProcessor

from captioner.console import progress
from captioner.data.vectors import unit
from captioner.encoders.encoder import Spec
from captioner.encoders.runner import Runner
from captioner.files import atomic_file, cache_dir, locked
from captioner.storage.shard import digest
from captioner.storage.table import FeatureTable

LENGTH = 64  # the tower attends to its padding, so every sentence needs all of it
END = 1
PROMPT = "a photo of {}"
WORDS_BETWEEN_SAVES = 128
NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class TextTower:
    """The hub's client is slow to import, so what it needs of the hub's files is copied into the cache."""

    def __init__(self, spec: Spec) -> None:
        assert spec.text is not None
        self.spec, (self._pieces, self._padding) = spec, spec.text
        shape = (LENGTH, spec.pooled)
        self.runner = Runner(f"{spec.identity} (text)", self._network, shape, "float32", f"{spec.name}_text")

    def encode_texts(self, texts: Iterable[str]) -> np.ndarray:
        """Float32 vectors (N, 768), not normalised. Words beyond the 63rd piece are ignored."""
        vectors = self.runner.map(lambda network, x: network(x)["pooled"], map(self.embed, texts))
        return np.array(list(vectors), np.float32).reshape(-1, self.spec.pooled)

    def encode_words(self, words: Sequence[str]) -> np.ndarray:
        """Unit vectors (N, 768) of what a photo of each word shows. The cache keeps them for later runs."""
        keys = [digest([self.spec.identity, PROMPT, word]) for word in words]
        with locked(cache_dir("words") / ".lock", wait=True):
            table = self._word_table()
            new = [(key, word) for key, word in zip(keys, words, strict=True) if key not in table.rows]
            chunks = range(0, len(new), WORDS_BETWEEN_SAVES)
            for begin in progress(chunks, f"Encoding {len(new):,} new words"):
                chunk = dict(new[begin : begin + WORDS_BETWEEN_SAVES])
                vectors = self.encode_texts(map(PROMPT.format, chunk.values()))
                table.append(dict(zip(chunk, unit(vectors), strict=True)))
            return table.array()[[table.rows[key] for key in keys]].astype(np.float32)

    def token_ids(self, text: str) -> np.ndarray:
        """The ids (64,) of `text`, cleaned as it was for SigLIP's training."""
        words = " ".join(text.lower().translate(NO_PUNCTUATION).split())
        ids = [*self._tokenizer.encode(words.encode(errors="ignore"))[: LENGTH - 1], END]
        return np.array(ids + [self._padding] * (LENGTH - len(ids)), np.int32)

    def embed(self, text: str) -> np.ndarray:
        """The network's input (64, 768)."""
        return self._embeddings[self.token_ids(text)].astype(np.float32)

    def _word_table(self) -> FeatureTable:
        """Begun again if a row is damaged, which shows in its length."""
        path, shape = cache_dir("words") / self.spec.name, (self.spec.pooled,)
        lengths = np.linalg.norm(FeatureTable(path, shape).array().astype(np.float32), axis=1)
        if not np.allclose(lengths, 1, atol=0.01):
            path.with_suffix(".keys").unlink()
        return FeatureTable(path, shape)

    @cached_property
    def _tokenizer(self) -> SentencePieceProcessor:
        copy = cache_dir("tokenizers") / f"{self._pieces.sha256}.model"
        if not self._pieces.matches(copy):
            pieces = self._pieces.fetch().read_bytes()
            with atomic_file(copy) as scratch:
                scratch.write_bytes(pieces)
        return SentencePieceProcessor(model_proto=copy.read_bytes())

    @cached_property
    def _embeddings(self) -> np.ndarray:
        """Of every piece. They outweigh the network, so they stay on disk, and a sentence reads its few."""
        copy = cache_dir("tokenizers") / f"{self.spec.file.sha256}.f16"
        shape = (len(self._tokenizer), self.spec.pooled)
        if not copy.exists() or copy.stat().st_size != 2 * shape[0] * shape[1]:
            table = self.spec.weights()["text_model.embeddings.token_embedding.weight"]
            with atomic_file(copy) as scratch:
                table.astype("<f2").tofile(scratch)
        return np.memmap(copy, "<f2", "r", shape=shape)

    def _network(self) -> Any:
        weights = self.spec.weights()
        from captioner.encoders.siglip import TextNetwork

        return TextNetwork(weights)
