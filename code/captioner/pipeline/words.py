"""What a new run knows about its words before it is trained: word vectors, and their meanings to SigLIP."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from captioner.console import notice
from captioner.data.tokenizers import SPECIALS, Tokenizer
from captioner.data.vectors import Vectors, Words, principal_components, read_vectors, train_vectors
from captioner.encoders import WITH_TEXT_TOWER
from captioner.encoders.siglip_text import TextTower
from captioner.errors import CaptionerError
from captioner.options.declare import flag
from captioner.storage.corpus import Corpus
from captioner.storage.run import Run


def starting_words(run: Run, corpus: Corpus, given: Mapping[str, Any], parent: Run | None) -> Words:
    """Without other word vectors, the embedding starts from the meanings. A parent brings its own words'."""
    options = run.options
    vectors = _word_vectors(run, corpus, given) if options.word_vectors else {}
    if not options.word_hints:
        return Words(vectors, {})
    tokens = range(parent.vocab_size if parent else 0, run.vocab_size)
    tower = TextTower(WITH_TEXT_TOWER[str(run.encoder)])
    meanings = _meanings(tower, run.tokenizer, tokens)
    if not (vectors or parent):
        real = {token: meanings[token] for token in tokens[len(SPECIALS) :]}
        vectors = principal_components(real, options.decoder.hidden_size, options.seed)
    new_nouns = [] if parent else [noun.name.lower() for noun in run.tokenizer.nouns]
    return Words(vectors, meanings, tower.encode_words(new_nouns) if new_nouns else None)


def shipped_meanings(encoder: str) -> dict[str, np.ndarray]:
    shipped = Run.open("shipped")
    if shipped.encoder != encoder:
        return {}
    return dict(zip(shipped.tokenizer.pieces, shipped.weights["hints.meanings"], strict=True))


def _meanings(tower: TextTower, tokenizer: Tokenizer, tokens: range) -> Vectors:
    """The shipped model carries the meanings of its words, so the text tower encodes only the others."""
    known = shipped_meanings(tower.spec.identity)
    if others := [tokenizer.pieces[token] for token in tokens if tokenizer.pieces[token] not in known]:
        known |= zip(others, tower.encode_words(others), strict=True)
    return {token: known[tokenizer.pieces[token]].astype(np.float32) for token in tokens}


def _word_vectors(run: Run, corpus: Corpus, given: Mapping[str, Any]) -> Vectors:
    """Also sets the embedding's width to that of a file's vectors."""
    options, name = run.options, run.options.embedding_option
    captions = [caption for own in corpus.token_ids(corpus.split("train"), run.tokenizer) for caption in own]
    if options.word_vectors == "captions":
        return train_vectors(captions, options.architecture[name], options.seed)
    if options.tokenizer == "sentencepiece":
        raise CaptionerError("A file's vectors are those of whole words. Use --tokenizer words.")
    vectors = read_vectors(Path(options.word_vectors), run.tokenizer)
    width = len(next(iter(vectors.values())))
    if given.get(name, width) != width:
        raise CaptionerError(
            f"The vectors in {options.word_vectors} are {width} wide. Leave out {flag(name)}."
        )
    run.options = options.changed(**{name: width})
    used = [token for caption in captions for token in caption[1:-1] if token != run.tokenizer.unk]
    notice(
        f"{options.word_vectors} covers {len(vectors):,} of the {len(set(used)):,} words in the vocabulary, "
        f"and {np.isin(used, list(vectors)).mean():.1%} of their uses. It sets {flag(name)} {width}."
    )
    return vectors
