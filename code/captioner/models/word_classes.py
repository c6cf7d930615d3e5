"""The output layer of the Mind's Eye: word classes and maximum-entropy features (Mikolov et al., 2011).

Words are sorted by frequency and cut into C classes of S, so each has a class and a slot within it.
"""

import numpy as np

from captioner.course.layers import Classifier, Dropout, Linear, Module, Tensor, project
from captioner.models.recurrent import gather
from captioner.runtime.backend import tf

HISTORY = 3  # words that the maximum-entropy features look back


def histories(tokens: Tensor, positions: Tensor) -> Tensor:
    """Each token and those before it, latest first: (B, L, HISTORY). Before a caption stands -1."""
    earlier = [tf.where(positions >= back, tf.roll(tokens, back, axis=1), -1) for back in range(HISTORY)]
    return tf.stack(earlier, axis=-1)


class MaxEntropy(Module):
    """Weights that lead straight from the last one, two and three words to each slot and each class."""

    BUCKETS = 16381  # a prime, and small enough for a dense update
    MULTIPLIER = 509  # keeps each product below 2 ** 24, so the hash is exact even in float32
    LR_SCALE = 0.35  # learning slowly keeps them from memorising the training captions
    DROPOUT = 0.3

    def __init__(self, width: int) -> None:
        super().__init__()
        self.table = self.add_weight(name="table", shape=(self.BUCKETS, width), initializer="zeros")
        self.dropout = Dropout(self.DROPOUT)

    def call(self, history: Tensor, training: bool = False) -> Tensor:
        bucket, buckets = 1, []
        for word in tf.unstack(history, HISTORY, axis=-1):
            bucket = (bucket + word) % self.BUCKETS * self.MULTIPLIER % self.BUCKETS
            buckets.append(bucket)
        weights = gather(tf.convert_to_tensor(self.table), tf.stack(buckets))  # (HISTORY, N, width)
        return self.dropout(tf.reduce_sum(weights, [0]), training=training) * self.LR_SCALE


class ClassOutput(Module):
    """log P(word) = log P(its class) + log P(word | its class), or one softmax if not `factored`."""

    def __init__(self, vocab_size: int, size: int, class_size: int, factored: bool) -> None:
        super().__init__()
        self.class_size, self.factored = class_size, factored
        self.class_count = -(-vocab_size // class_size)
        self.classes = Linear(size, self.class_count, gain=0.1)
        self.ranks = self.add_weight(
            name="ranks", shape=(vocab_size,), dtype="int32", initializer="zeros", trainable=False
        )
        self.ranks.assign(np.arange(vocab_size))

    def adapt(self, classifier: Classifier, word_counts: np.ndarray) -> None:
        """Form the classes, and begin by predicting how common a word is."""
        ranks = np.argsort(np.argsort(-word_counts, kind="stable"))
        classes, counts = ranks // self.class_size, word_counts + 1
        totals = np.bincount(classes, counts)
        self.ranks.assign(ranks)
        classifier.bias.assign(np.log(counts / totals[classes]))
        self.classes.bias.assign(np.log(totals / totals.mean()))

    def log_probs(self, classifier: Classifier, x: Tensor, shortcuts: Tensor) -> Tensor:
        """Log-probabilities (N, V), from `x` (N, E) and further scores (N, S + C) for slots and classes.

        Products with one-hot matrices move values between words and classes far faster than gathers do.
        """
        ranks = tf.convert_to_tensor(self.ranks)
        slots = tf.one_hot(ranks % self.class_size, self.class_size)  # (V, S)
        members = tf.one_hot(ranks // self.class_size, self.class_count)  # (V, C)
        for_slots, for_classes = tf.split(shortcuts, [self.class_size, self.class_count], axis=1)
        matrix = tf.concat([classifier.embedding.embeddings, slots], axis=1)
        words = project(tf.concat([x, tf.cast(for_slots, x.dtype)], axis=1), matrix, classifier.bias, True)
        # Each class's largest logit is subtracted, so that `exp` neither overflows nor rounds a class to 0.
        peaks = tf.stop_gradient(self._class_maxima(words, ranks))  # (N, C)
        words -= project(peaks, members, transpose=True)
        sums = tf.math.log(tf.cast(project(tf.exp(words), members), tf.float32))  # (N, C)
        classes = tf.cast(self.classes(x), tf.float32) + for_classes
        offsets = (
            tf.nn.log_softmax(classes if self.factored else classes + sums + tf.cast(peaks, tf.float32))
            - sums
        )
        return words + project(tf.cast(offsets, x.dtype), members, transpose=True)

    def _class_maxima(self, words: Tensor, ranks: Tensor) -> Tensor:
        # The last class may be short, and then repeats its last word.
        places = tf.minimum(tf.range(self.class_count * self.class_size), tf.size(ranks) - 1)
        by_rank = tf.gather(tf.transpose(words), tf.gather(tf.argsort(ranks), places))  # (C * S, N)
        return tf.transpose(tf.reduce_max(tf.reshape(by_rank, [self.class_count, self.class_size, -1]), [1]))
