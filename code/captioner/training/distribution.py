"""The same hand-written step on several GPUs or machines, each of which takes a share of every batch."""

from collections.abc import Callable
from functools import cache

import numpy as np

from captioner.course.layers import Tensor
from captioner.data.batches import Batch
from captioner.errors import CaptionerError
from captioner.models.contract import Decoder
from captioner.models.model import PackedModel
from captioner.runtime.backend import keras, tf
from captioner.training.cluster import in_cluster


@cache
def find_strategy() -> tf.distribute.Strategy | None:
    """A cluster must be joined before TensorFlow has run anything."""
    if in_cluster():
        return tf.distribute.MultiWorkerMirroredStrategy()
    if len(tf.config.list_physical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return None


def check_in_step(epochs_done: int) -> None:
    """Workers that began from different weights would go on summing their gradients, and never notice."""
    if len(set(_of_every_replica(np.float32(epochs_done)))) > 1:
        raise CaptionerError(
            "The workers resume from different epochs. Give them all the chief's run folder."
        )


def copy_first_replica(weights: list[keras.Variable]) -> None:
    """Machines round differently, so each works out a slightly different start."""
    for weight in weights:
        if weight.dtype == "float32":
            weight.assign(_of_every_replica(weight.numpy())[0])


def _of_every_replica(own: np.ndarray | np.generic) -> np.ndarray:
    strategy = tf.distribute.get_strategy()
    values = strategy.experimental_distribute_values_from_function(lambda _: tf.constant(own)[None])
    return strategy.gather(values, axis=0).numpy()


class DistributedModel(PackedModel):
    """Every replica draws the same batch and keeps its own rows. The optimizer sums their gradients."""

    def __init__(self, decoder: Decoder) -> None:
        super().__init__(decoder)
        self._distributed = cache(_on_every_replica)

    def run(self, step: Callable, batch: Batch, *constants: np.generic) -> Tensor:
        try:
            return super().run(self._distributed(step), batch, *constants)
        except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
            raise CaptionerError("A worker was lost. Start all of them again with --resume.") from error


def _on_every_replica(step: Callable) -> Callable:
    strategy = tf.distribute.get_strategy()

    def on_own_rows(batch: Batch, *constants: Tensor) -> Tensor:
        replica, count = tf.distribute.get_replica_context(), tf.shape(batch.tokens)[0]
        replicas = replica.num_replicas_in_sync
        rows = tf.range(replica.replica_id_in_sync_group, tf.maximum(count, replicas), replicas)
        own = Batch(*(tf.gather(part, rows % count) for part in batch))
        real = tf.cast(rows < count, tf.float32)  # with too few rows to go round, a repeat counts for nothing
        return step(own._replace(weights=own.weights * real[:, None]), *constants)

    return lambda *inputs: strategy.reduce("SUM", strategy.run(on_own_rows, inputs), axis=None)
