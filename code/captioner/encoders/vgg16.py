"""VGG-16 (Simonyan and Zisserman, 2015). The pooled vector is fc7 after its ReLU."""

from captioner.encoders.layers import IMAGENET, Chain, cells, conv, dense, plain, scale_pixels
from captioner.encoders.weights import Weights
from captioner.runtime.backend import keras, tf

STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # the file's number for each convolution


class Network(keras.layers.Layer):
    def __init__(self, w: Weights) -> None:
        super().__init__()
        self.stages = Chain(
            *(
                Chain(
                    *(conv(*plain(w / "features" / number)) for number in stage), keras.layers.MaxPooling2D()
                )
                for stage in STAGES
            )
        )
        self.head = Chain(
            keras.layers.Flatten(), connected(w / "pre_logits.fc1"), connected(w / "pre_logits.fc2")
        )
        self.built = True

    def call(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        grid = self.stages(scale_pixels(pixels, *IMAGENET))  # (B, 7, 7, 512)
        return {"pooled": self.head(grid), "grid": cells(grid)}


def connected(w: Weights) -> Chain:
    """A fully connected layer, which the file holds as a convolution over its whole input."""
    weight, bias = plain(w)
    return Chain(dense(weight.transpose(0, 2, 3, 1).reshape(len(bias), -1), bias), keras.layers.ReLU())
