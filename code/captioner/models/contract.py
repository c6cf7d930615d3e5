"""What each of the toolkit's decoders offers, so that one loop trains and one search decodes them all."""

from dataclasses import asdict
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from captioner.course.layers import Classifier, Embedding, ImageEmbedding, Module, Tensor
from captioner.options.decoders import DecoderOptions
from captioner.runtime.backend import tf

State = dict[str, Tensor]


class KeysValues(NamedTuple):
    """What attention looks things up in. Decoding keeps it from word to word."""

    keys: Tensor
    values: Tensor


class StepOutput(NamedTuple):
    logits: Tensor  # (B * K, V)
    state: State  # the entries that belong to a hypothesis
    extras: dict[str, Tensor]  # (B * K, ...): attention weights or activations, to look at


class Decoder(Module):
    """Predicts each next word of a caption from the earlier words and an image's features.

    Features are (B, cells, D). Cell 0 stands for the whole image, and any others are its grid.
    """

    image_embedding: ImageEmbedding
    embedding: Embedding
    classifier: Classifier

    def __init__(self, vocab_size: int, window_size: int, options: DecoderOptions) -> None:
        super().__init__()
        self.vocab_size, self.window_size, self.options = vocab_size, window_size, options
        self.hidden_size = options.hidden_size
        self.feature_shape: tuple[int, ...] = ()

    def build(self, encoded_images_shape: Any = None) -> None:
        *cells, width = encoded_images_shape[1:]
        self.feature_shape = (cells[0] if cells else 1, width)
        self.image_embedding.build(self.feature_shape)

    def adapt(self, features: np.ndarray, word_counts: np.ndarray) -> None:
        """Before training: standardise by these features, and begin by predicting how common a word is."""
        self.image_embedding.adapt(features)
        self.classifier.adapt(word_counts)

    def freeze_embedding(self) -> None:
        """Fix the word vectors. Output weights that were tied to them become a matrix of their own."""
        self.embedding.trainable = False
        self.classifier.embedding = Embedding(self.vocab_size, self.embedding.output_dim)

    def call(
        self,
        encoded_images: Tensor,
        captions: Tensor,
        positions: Tensor | None = None,
        training: bool = False,
    ) -> Tensor:
        """Teacher-forced logits (B, T, V). A row holds one caption, or several if `positions` says so."""
        tokens = tf.cast(captions, tf.int32)
        if positions is None:
            positions = tf.broadcast_to(tf.range(tf.shape(tokens)[1]), tf.shape(tokens))
        features = encoded_images if len(encoded_images.shape) == 3 else encoded_images[:, None]
        return self.teacher_force(features, tokens, positions, training)

    def teacher_force(self, features: Tensor, tokens: Tensor, positions: Tensor, training: bool) -> Tensor:
        raise NotImplementedError

    def start(self, features: Tensor) -> State:
        """The state before the first word, with a row for each image.

        Entries named `image...` never change, and keep one row an image however many hypotheses share it.
        """
        raise NotImplementedError

    def step(self, state: State, tokens: Tensor) -> StepOutput:
        """Read one more token for each of an image's K hypotheses, which lie in adjacent rows."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return dict(vocab_size=self.vocab_size, window_size=self.window_size, options=asdict(self.options))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Decoder":
        options_class = get_type_hints(cls.__init__)["options"]
        return cls(**config | {"options": options_class(**config["options"])})


def for_each_hypothesis(per_image: Tensor, tokens: Tensor) -> Tensor:
    """Repeat the rows of an `image...` entry to match `tokens`."""
    count = tf.size(tokens)
    return tf.gather(per_image, tf.range(count) // (count // tf.shape(per_image)[0]))
