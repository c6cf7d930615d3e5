"""Captions to token ids and back: by words, by SentencePiece's pieces, or by the course's rules."""

import base64
import io
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, SupportsInt

from captioner.data.text import CLITICS, course_words, is_unspaced, join_words, split_words
from captioner.errors import CaptionerError

PAD, START, END, UNK = SPECIALS = ("<pad>", "<start>", "<end>", "<unk>")
WORD_START = "▁"  # SentencePiece's sign for a space
MOST_FITTED_CAPTIONS = 100_000  # more make SentencePiece slower, and its pieces no better


class Tokenizer(ABC):
    """A vocabulary in which the id of a piece is its position in `pieces`."""

    kind: ClassVar[str]

    def __init__(self, pieces: Sequence[str], ascii: bool = False) -> None:
        self.pieces = list(pieces)
        self.ascii = ascii
        self.ids = {piece: i for i, piece in enumerate(self.pieces)}
        self.pad, self.start, self.end = self.ids[PAD], self.ids[START], self.ids[END]
        self.unk = self.ids.get(UNK, self.pad)  # a course vocabulary with no rare word has no <unk>

    def __len__(self) -> int:
        return len(self.pieces)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and self.to_json() == other.to_json()

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """The ids of a raw caption, without `start` and `end`."""

    def decode(self, ids: Iterable[SupportsInt]) -> str:
        """Plain lower-case text, up to the first `end`."""
        return join_words(word for word, _ in self.words(ids))

    def words(self, ids: Iterable[SupportsInt]) -> list[tuple[str, list[int]]]:
        """Each word up to the first `end`, with the positions in `ids` of its pieces."""
        words: list[tuple[str, list[int]]] = []
        for position, token in enumerate(map(int, ids)):
            if token == self.end:
                break
            if token in (self.pad, self.start):
                continue
            piece = self.pieces[token]
            text, positions = words.pop() if words and self._continues(words[-1][0], piece) else ("", [])
            words.append((text + piece.removeprefix(WORD_START), [*positions, position]))
        return [word for word in words if word[0]]

    def _continues(self, word: str, piece: str) -> bool:
        return piece in CLITICS

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "pieces": self.pieces, "ascii": self.ascii}

    @staticmethod
    def from_json(saved: Mapping[str, Any]) -> "Tokenizer":
        try:
            match saved["kind"]:
                case WordTokenizer.kind:
                    return WordTokenizer(saved["pieces"], saved["ascii"])
                case CourseTokenizer.kind:
                    return CourseTokenizer({word: i for i, word in enumerate(saved["pieces"])})
                case SentencePieceTokenizer.kind:
                    model = base64.b64decode(saved["model"])
                    return SentencePieceTokenizer(saved["pieces"], model, saved["ascii"])
        except (KeyError, TypeError, ValueError) as error:
            raise CaptionerError(
                f"The saved tokenizer is damaged ({error!r}). Train the run again."
            ) from error
        raise CaptionerError(
            f"The saved tokenizer is of an unknown kind, {saved['kind']!r}. Upgrade captioner."
        )


class WordTokenizer(Tokenizer):
    kind = "words"

    @classmethod
    def fit(cls, captions: Iterable[str], min_count: int = 5, ascii: bool = False) -> "WordTokenizer":
        """The specials, then the words seen at least `min_count` times, the commonest first."""
        tokenizer = cls(SPECIALS, ascii).extended(captions, min_count)
        if len(tokenizer) == len(SPECIALS):
            remedy = "Lower --min-count" if min_count > 1 else "Add captions with words"
            raise CaptionerError(
                f"No word occurs {min_count} or more times in the training captions. "
                f"{remedy}{', or leave out --ascii' if ascii else ''}."
            )
        return tokenizer

    def extended(self, captions: Iterable[str], min_count: int) -> "WordTokenizer":
        """The same ids, followed by the new words of `captions`."""
        counts = Counter(chain.from_iterable(split_words(caption, self.ascii) for caption in captions))
        new = [word for word, count in counts.items() if count >= min_count and word not in self.ids]
        return WordTokenizer(self.pieces + sorted(new, key=lambda word: (-counts[word], word)), self.ascii)

    def encode(self, text: str) -> list[int]:
        return [self.ids.get(word, self.unk) for word in split_words(text, self.ascii)]


class CourseTokenizer(Tokenizer):
    """The vocabulary of a `data.p`, in which the specials stand wherever they first appeared."""

    kind = "course"

    def __init__(self, word2idx: Mapping[str, int]) -> None:
        super().__init__(sorted(word2idx, key=word2idx.__getitem__))

    def encode(self, text: str) -> list[int]:
        return [self.ids.get(word, self.unk) for word in course_words(text)]


class SentencePieceTokenizer(Tokenizer):
    """A unigram model (Kudo, 2018), which spells rare words from pieces instead of losing them."""

    kind = "sentencepiece"

    def __init__(self, pieces: Sequence[str], model: bytes, ascii: bool = False) -> None:
        super().__init__(pieces, ascii)
        self.model = model

    @classmethod
    def fit(
        cls, captions: Iterable[str], vocab_size: int = 2048, ascii: bool = False
    ) -> "SentencePieceTokenizer":
        """At most `vocab_size` pieces: a small corpus gives fewer."""
        texts = sorted(filter(None, (join_words(split_words(caption, ascii)) for caption in captions)))
        if not texts:
            remedy = "Leave out --ascii" if ascii else "Add captions with words"
            raise CaptionerError(f"The training captions hold no words. {remedy}.")
        letters = set("".join(texts)) - {" "}
        if vocab_size < (least := len(SPECIALS) + len(letters) + 1):
            raise CaptionerError(
                f"These captions have {len(letters)} letters. Use --vocab-size {least} or more."
            )
        sample = texts[:: -(-len(texts) // MOST_FITTED_CAPTIONS)]
        model = _unigram_model([*sample, *sorted(letters - set("".join(sample)))], vocab_size)
        processor = _processor(model)
        return cls([processor.id_to_piece(i) for i in range(len(processor))], model, ascii)

    @cached_property
    def _encoder(self) -> Any:
        return _processor(self.model)

    def encode(self, text: str) -> list[int]:
        return self._encoder.encode(join_words(split_words(text, self.ascii)))

    def _continues(self, word: str, piece: str) -> bool:
        if piece.startswith(WORD_START):
            return False
        is_mark = unicodedata.category(piece[0]).startswith("M")
        return not word or is_mark or not (is_unspaced(word) or is_unspaced(piece))

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "model": base64.b64encode(self.model).decode()}


def _processor(model: bytes) -> Any:
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_proto=model)


def _unigram_model(texts: Sequence[str], vocab_size: int) -> bytes:
    import sentencepiece

    specials: dict[str, Any] = {}
    for i, (name, piece) in enumerate(zip(("pad", "bos", "eos", "unk"), SPECIALS, strict=True)):
        specials |= {f"{name}_id": i, f"{name}_piece": piece}
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        model_type="unigram",
        vocab_size=min(vocab_size, 2**20),
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        max_sentence_length=2**17,
        num_threads=1,  # the order of summing, and so the model, depends on the number of threads
        minloglevel=2,
        **specials,
    )
    return model.getvalue()
