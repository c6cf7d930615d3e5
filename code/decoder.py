"""The two decoders. Each reads an image and a caption, and predicts every next word of the caption.

`python assignment.py --type rnn` trains whatever class is called RNNDecoder here, and `--type transformer`
trains TransformerDecoder. Any Keras layer with the same constructor and `call` can take their place.

In the shapes, B is the batch, T the captions' length, F the width of the image's features, D the hidden
size and V the size of the vocabulary.
"""

from typing import Any

import keras
import tensorflow as tf

from layers import (
    Classifier,
    Embedding,
    ImageEmbedding,
    Linear,
    Module,
    Recurrent,
    Tensor,
    alternating_signs,
    layer_norm,
    squared_relu,
)
from transformer import PositionalEncoding, TransformerBlock


@keras.saving.register_keras_serializable("captioner")
class RNNDecoder(Module):
    """A recurrent network. It would soon forget an image that it saw only once, so it is reminded."""

    def __init__(
        self,
        vocab_size: int,
        hidden_size: int,
        window_size: int,
        cell: str = "gru",
        feature_dropout: float = 0.15,
        feature_mixing: float = 0.4,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocab_size, self.hidden_size, self.window_size = vocab_size, hidden_size, window_size
        self.image_embedding = ImageEmbedding(hidden_size, feature_dropout, feature_mixing)
        self.embedding = Embedding(vocab_size, hidden_size)
        self.decoder = Recurrent(cell, hidden_size, hidden_size)
        self.image_to_state = Linear(hidden_size, hidden_size, gain=0.7)
        self.image_to_gates = Linear(hidden_size, self.decoder.width, gain=0.7)
        self.image_to_output = Linear(hidden_size, hidden_size, gain=0.7)
        self.classifier = Classifier(self.embedding)

    def call(self, encoded_images: Tensor, captions: Tensor, training: bool = False) -> Tensor:
        """From features (B, F) and word ids (B, T) to the logits (B, T, V) of each next word.

        Embed both, run `decoder` over the words from a state that is made of the image, and classify its
        outputs. The image may also feed the gates at every word, and be added to the outputs.
        """
        image = self.image_embedding.pooled(encoded_images, training)  # (B, D)
        words = self.embedding.scaled(captions, image.dtype)  # (B, T, D)
        state = self.image_to_state(image)  # (B, D)
        outputs = self.decoder(words, initial_state=state, gate_bias=self.image_to_gates(image))  # (B, T, D)
        return self.classifier(layer_norm(outputs) + self.image_to_output(image)[:, None])


@keras.saving.register_keras_serializable("captioner")
class TransformerDecoder(Module):
    """One Transformer block, which attends to the earlier words and to the image."""

    def __init__(
        self,
        vocab_size: int,
        hidden_size: int,
        window_size: int,
        heads: int = 4,
        ff_size: int = 512,
        dropout: float = 0.0,
        feature_dropout: float = 0.4,
        feature_mixing: float = 0.2,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocab_size, self.hidden_size, self.window_size = vocab_size, hidden_size, window_size
        self.image_embedding = ImageEmbedding(hidden_size, feature_dropout, feature_mixing)
        self.encoding = PositionalEncoding(vocab_size, hidden_size, window_size)
        self.decoder = TransformerBlock(
            hidden_size,
            multiheaded=True,
            heads=heads,
            recency=1.0,
            ff_size=ff_size,
            activation=squared_relu,
            norm_first=True,
            dropout=dropout,
        )
        self.gain = self.add_weight(
            name="gain", shape=(hidden_size,), initializer=alternating_signs(hidden_size)
        )
        self.classifier = Classifier(self.encoding.embedding)

    def call(self, encoded_images: Tensor, captions: Tensor, training: bool = False) -> Tensor:
        """From features (B, F) and word ids (B, T) to the logits (B, T, V) of each next word.

        Embed the image as a sequence of one vector, encode the words, and give both to `decoder`.
        Normalise its output, multiply by `gain`, and classify.
        """
        image = self.image_embedding.pooled(encoded_images, training)[:, None]  # (B, 1, D)
        words = tf.cast(self.encoding(captions), image.dtype)  # (B, T, D)
        x = self.decoder(words + image, image, training=training)  # every word starts out knowing the image
        return self.classifier(layer_norm(x) * tf.cast(self.gain, x.dtype))
