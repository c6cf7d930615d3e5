"""The optimizers, and the learning rate's course over a whole run."""

from typing import Any

from captioner.backend import keras, tf
from captioner.models.layers import Tensor

WARM_UP_STEPS = 30
FALLING_SHARE = 0.7


class Trapezoid(keras.optimizers.schedules.LearningRateSchedule):
    """A short warm-up, a plateau, then a straight fall to zero at the last step."""

    def __init__(self, peak: float, steps: int) -> None:
        self.peak, self.steps = peak, steps

    def __call__(self, step: Tensor) -> Tensor:
        step = tf.cast(step, tf.float32)
        rising = (step + 1) / min(WARM_UP_STEPS, 1 + self.steps // 10)
        falling = (self.steps - step) / (FALLING_SHARE * self.steps)
        return self.peak * tf.clip_by_value(tf.minimum(rising, falling), 0.0, 1.0)

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.peak, "steps": self.steps}


class FusedAdam(keras.optimizers.Adam):
    """Adam, with each weight updated by TensorFlow's one-pass kernel in place of a dozen operations."""

    DECAY_EVERY = 8

    def _apply_weight_decay(self, variables: list) -> None:
        """Decaying costs as much as the update itself, so several steps' worth is applied at once."""

        def decay(strategy: tf.distribute.Strategy) -> None:
            kept = (1 - self.learning_rate * self.weight_decay) ** self.DECAY_EVERY
            for variable in filter(self._use_weight_decay, variables):
                strategy.extended.update(variable.value, lambda copy: copy.assign(copy * kept))

        def if_due(strategy: tf.distribute.Strategy) -> None:
            tf.cond(self.iterations % self.DECAY_EVERY == 0, lambda: decay(strategy), lambda: None)

        if self.weight_decay:
            tf.distribute.get_replica_context().merge_call(if_due)

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        step = tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].handle,
            v=self._velocities[index].handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=tf.convert_to_tensor(gradient),
        )


def make_optimizer(name: str, lr: float | Trapezoid, weight_decay: float = 0.0) -> keras.optimizers.Optimizer:
    if name == "sgd":
        return keras.optimizers.SGD(lr, global_clipnorm=5.0)
    if name == "rmsprop":
        return keras.optimizers.RMSprop(lr)
    optimizer = FusedAdam(lr, beta_2=0.98, weight_decay=weight_decay if name == "adamw" else None)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    return optimizer
