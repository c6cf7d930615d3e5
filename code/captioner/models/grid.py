"""What the decoders that attend over an image's grid have in common: how they embed it."""

from typing import Any

import numpy as np

from captioner.course.layers import ImageEmbedding, Tensor, layer_norm
from captioner.models.contract import Decoder
from captioner.runtime.backend import tf


class GridDecoder(Decoder):
    """An encoder's pooled vector and its grid need not lie in one space, so each has its own embedding."""

    def build(self, encoded_images_shape: Any = None) -> None:
        super().build(encoded_images_shape)
        (cells, width), size = self.feature_shape, self.image_embedding.size
        if cells > 1:
            self.grid_embedding = ImageEmbedding(size, self.image_embedding.dropout.rate)
            self.grid_embedding.build((width,))
            self.places = self.add_weight(name="places", shape=(cells - 1, size), initializer="zeros")

    def adapt(self, features: np.ndarray, word_counts: np.ndarray) -> None:
        features = features.reshape(-1, *self.feature_shape)
        super().adapt(features[:, 0], word_counts)
        if self.feature_shape[0] > 1:
            self.grid_embedding.adapt(features[:, 1:])

    def embed_cells(self, features: Tensor, training: bool) -> Tensor:
        """The whole image and then the grid's cells, each with its place: (B, cells, size)."""
        whole = self.image_embedding(features[:, :1], training=training)
        if self.feature_shape[0] == 1:
            return whole
        places = self.places[: features.shape[1] - 1]  # a caption without a photo has no grid
        grid = self.grid_embedding(features[:, 1:], training=training) + tf.cast(places, whole.dtype)
        return tf.concat([whole, layer_norm(grid)], axis=1)
