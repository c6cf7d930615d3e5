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

from captioner.data.nouns import Noun
from captioner.data.text import CLITICS, course_words, is_unspaced, join_words
from captioner.data.writing import MARKS, count_spellings, punctuate, split_tokens
from captioner.errors import CaptionerError

PAD, START, END, UNK = SPECIALS = ("<pad>", "<start>", "<end>", "<unk>")
SUBJECT, SUBJECTS = PLACEHOLDERS = (
    "<subject>",
    "<subjects>",
)  # where a noun of the list, or its plural, goes
WORD_START = "▁"  # SentencePiece's sign for a space
MOST_FITTED_CAPTIONS = 100_000  # more make SentencePiece slower, and its pieces no better


class Tokenizer(ABC):
    """A vocabulary in which the id of a piece is its position in `pieces`.

    Pieces are in lower case, and `spellings` has the words that are written otherwise, such as "TV".
    The ids after the pieces stand for `nouns`, two for each: its name and its plural.
    """

    kind: ClassVar[str]

    def __init__(self, pieces: Sequence[str], ascii: bool = False) -> None:
        self.pieces = list(pieces)
        self.ascii = ascii
        self.spellings: dict[str, str] = {}
        self.nouns: list[Noun] = []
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

    def framed(self, text: str) -> list[int]:
        """The ids of a raw caption, from `start` to `end`."""
        return [self.start, *self.encode(text), self.end]

    def tokens(self, text: str) -> list[str]:
        """A raw caption's words, and those of its marks that the vocabulary has."""
        tokens = split_tokens(text, self.ascii)
        return [token for token in tokens if token not in MARKS or token in self.ids]

    def noun_id(self, noun: int, is_plural: bool) -> int:
        return len(self) + 2 * noun + is_plural

    def learn_spellings(self, captions: Iterable[str]) -> None:
        """Write each word as the captions mostly do. One odd use does not undo an earlier lesson."""
        for word, ways in count_spellings(captions).items():
            spelling, count = ways.most_common(1)[0]
            if count == 1 and word in self.spellings:
                continue
            self.spellings.pop(word, None)
            if (
                spelling != word
                and self.unk not in self.encode(word)
                and (spelling.isascii() or not self.ascii)
            ):
                self.spellings[word] = spelling

    def decode(self, ids: Iterable[SupportsInt]) -> str:
        """The text up to the first `end`, without a sentence's capital and full stop."""
        return join_words(word for word, _ in self.words(ids))

    def words(self, ids: Iterable[SupportsInt]) -> list[tuple[str, list[int]]]:
        """Each word up to the first `end`, with the positions in `ids` of its pieces."""
        words: list[tuple[str, list[int]]] = []
        for position, token in enumerate(map(int, ids)):
            if token == self.end:
                break
            if token in (self.pad, self.start):
                continue
            piece = self._piece(token)
            text, positions = words.pop() if words and self._continues(words[-1][0], piece) else ("", [])
            words.append((text + piece.removeprefix(WORD_START), [*positions, position]))
        return punctuate([(self._spelled(text), positions) for text, positions in words if text])

    def _piece(self, token: int) -> str:
        if token < len(self):
            return self.pieces[token]
        noun, is_plural = divmod(token - len(self), 2)
        return self.nouns[noun].plural if is_plural else self.nouns[noun].name

    def _spelled(self, word: str) -> str:
        stem = next((word.removesuffix(clitic) for clitic in CLITICS if word.endswith(clitic)), word)
        return self.spellings.get(stem, stem) + word.removeprefix(stem)

    def _continues(self, word: str, piece: str) -> bool:
        return piece in CLITICS

    def to_json(self) -> dict[str, Any]:
        saved = {"kind": self.kind, "pieces": self.pieces, "ascii": self.ascii}
        return saved | {"spellings": self.spellings, "nouns": [list(noun) for noun in self.nouns]}

    @staticmethod
    def from_json(saved: Mapping[str, Any]) -> "Tokenizer":
        try:
            tokenizer = _of_kind(saved)
            tokenizer.spellings = dict(saved.get("spellings", {}))
            tokenizer.nouns = [Noun(*noun) for noun in saved.get("nouns", [])]
        except (KeyError, TypeError, ValueError) as error:
            raise CaptionerError(
                f"The saved tokenizer is damaged ({error!r}). Train the run again."
            ) from error
        return tokenizer


def _of_kind(saved: Mapping[str, Any]) -> Tokenizer:
    match saved["kind"]:
        case WordTokenizer.kind:
            return WordTokenizer(saved["pieces"], saved["ascii"])
        case CourseTokenizer.kind:
            return CourseTokenizer({word: i for i, word in enumerate(saved["pieces"])})
        case SentencePieceTokenizer.kind:
            return SentencePieceTokenizer(saved["pieces"], base64.b64decode(saved["model"]), saved["ascii"])
    raise CaptionerError(f"The saved tokenizer is of an unknown kind, {saved['kind']!r}. Upgrade captioner.")


class WordTokenizer(Tokenizer):
    kind = "words"

    @classmethod
    def fit(cls, captions: Iterable[str], min_count: int = 5, ascii: bool = False) -> "WordTokenizer":
        """The specials, then the words seen at least `min_count` times, the commonest first."""
        tokenizer = cls(SPECIALS, ascii).extended(captions, min_count)
        if MARKS.issuperset(tokenizer.pieces[len(SPECIALS) :]):
            remedy = "Lower --min-count" if min_count > 1 else "Add captions with words"
            raise CaptionerError(
                f"No word occurs {min_count} or more times in the training captions. "
                f"{remedy}{', or leave out --ascii' if ascii else ''}."
            )
        return tokenizer

    def extended(self, captions: Iterable[str], min_count: int) -> "WordTokenizer":
        """The same ids, followed by the new words of `captions`."""
        captions = list(captions)
        counts = Counter(chain.from_iterable(split_tokens(caption, self.ascii) for caption in captions))
        new = [word for word, count in counts.items() if count >= min_count and word not in self.ids]
        tokenizer = self._followed_by(sorted(new, key=lambda word: (-counts[word], word)))
        tokenizer.learn_spellings(captions)
        return tokenizer

    def with_nouns(self, nouns: Sequence[Noun]) -> "WordTokenizer":
        """The same ids, followed by the placeholders through which `nouns` are said."""
        tokenizer = self._followed_by([piece for piece in PLACEHOLDERS if piece not in self.ids])
        tokenizer.nouns = list(nouns)
        return tokenizer

    def _followed_by(self, pieces: list[str]) -> "WordTokenizer":
        tokenizer = WordTokenizer(self.pieces + pieces, self.ascii)
        tokenizer.spellings, tokenizer.nouns = dict(self.spellings), self.nouns
        return tokenizer

    def encode(self, text: str) -> list[int]:
        return [self.ids.get(token, self.unk) for token in self.tokens(text)]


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
        captions = list(captions)
        texts = sorted(filter(None, (join_words(split_tokens(caption, ascii)) for caption in captions)))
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
        tokenizer = cls([processor.id_to_piece(i) for i in range(len(processor))], model, ascii)
        tokenizer.learn_spellings(captions)
        return tokenizer

    @cached_property
    def _encoder(self) -> Any:
        return _processor(self.model)

    def encode(self, text: str) -> list[int]:
        return self._encoder.encode(join_words(self.tokens(text)))

    def _continues(self, word: str, piece: str) -> bool:
        if piece.startswith(WORD_START) or (piece in MARKS and is_unspaced(word)):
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
