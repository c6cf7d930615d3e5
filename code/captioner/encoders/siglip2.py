"""SigLIP 2 (Tschannen et al., 2025): SigLIP's network, with weights that were also trained to caption."""

from captioner.encoders import siglip
from captioner.runtime.backend import tf


class Network(siglip.Network):
    def grid(self, patches: tf.Tensor, attention: tf.Tensor) -> tf.Tensor:
        """Each cell is the mean of four patches, weighted by the attention that the pool gives them.

        A few patches sum up much of the photo. Their vectors are short, so a plain mean would drown them.
        """
        weights = tf.reduce_mean(attention, axis=[1])[..., None]  # (B, 196, 1)
        return siglip.means_of_four(weights * patches) / siglip.means_of_four(weights)
