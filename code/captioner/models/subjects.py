"""How a decoder reads the noun that it is asked to say. `decoding/subjects.py` chooses that noun."""

from captioner.course.layers import Linear, Module, Tensor
from captioner.data.tokenizers import SPECIALS, START
from captioner.runtime.backend import keras, tf

CODE_SIZE = 128  # principal components of a noun's meaning: enough to tell what kind of thing it is


class SubjectEmbedding(Module):
    """No noun has weights of its own, so one that no caption holds is read like those that mean the same."""

    def __init__(self, vocab_size: int, noun_count: int, hidden_size: int) -> None:
        super().__init__()
        self.vocab_size = vocab_size
        self.codes = self.add_weight(
            name="codes",
            shape=(noun_count, CODE_SIZE),
            initializer=keras.initializers.RandomNormal(stddev=1.0),
            trainable=False,
        )
        self.projection = Linear(CODE_SIZE, hidden_size, gain=0.5)

    def call(self, tokens: Tensor) -> Tensor:
        """(..., D): the vector of each token that is a noun's id, and zeros for the others."""
        nouns = tf.maximum(tokens - self.vocab_size, 0) // 2
        is_noun = tf.cast(tokens >= self.vocab_size, tf.float32)
        return self.projection(tf.gather(self.codes, nouns)) * tf.expand_dims(is_noun, -1)

    def as_words(self, tokens: Tensor) -> Tensor:
        """`tokens` with <start> back in the place that a noun has taken."""
        return tf.where(tokens >= self.vocab_size, SPECIALS.index(START), tokens)
