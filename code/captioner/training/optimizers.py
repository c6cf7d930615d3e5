"""The optimizers, and the learning rate's course over a whole run."""

from typing import Any

from captioner.models.layers import TRAINING_DTYPE, Tensor
from captioner.runtime.backend import keras, tf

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


class Shampoo(FusedAdam):
    """Moves the hidden matrices along their whitened momentum, and all other weights by Adam.

    Whitening lets a matrix learn in its faint directions as fast as in its loud ones, which is the gain of
    Shampoo (Gupta et al., 2018) and Muon (Jordan et al., 2024). Here only the shorter side is whitened,
    by a matrix that is renewed every few steps, so that a step costs one more small product.
    """

    MATRICES = ("kernel", "K", "V", "Q")
    RENEW_EVERY = 8
    STRIDE = 0.09  # the root mean square of an update, as a share of the learning rate

    def build(self, var_list: list) -> None:
        if self.built:
            return
        super().build(var_list)
        self._whitening = {
            index: [self.add_variable((min(variable.shape),) * 2) for _ in ("covariance", "whitener")]
            for index, variable in enumerate(var_list)
            if variable.name in self.MATRICES and len(variable.shape) == 2
        }

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        if index not in self._whitening:
            super().update_step(gradient, variable, learning_rate)
            return
        state = [part.value for part in (self._momentums[index], *self._whitening[index])]
        renew = self.iterations % self.RENEW_EVERY == 0
        direction, size, *after = _whitened_momentum(gradient, *map(tf.convert_to_tensor, state), renew)
        for part, value in zip(state, after, strict=True):
            part.assign(value, read_value=False)
        rate = learning_rate * self.STRIDE / size
        tf.raw_ops.ResourceApplyGradientDescent(var=variable.handle, alpha=rate, delta=direction)


# Traced and optimised once for each shape, and not once for each matrix.
@tf.function(autograph=False, experimental_attributes={"_noinline": True})
def _whitened_momentum(
    gradient: Tensor, momentum: Tensor, covariance: Tensor, whitener: Tensor, renew: Tensor
) -> tuple[Tensor, ...]:
    """The direction to move in, its root mean square, and the new state."""
    momentum = 0.9 * (momentum + gradient)
    m = tf.cast(gradient + momentum, TRAINING_DTYPE)  # Nesterov's look ahead
    tall = m.shape[0] > m.shape[1]

    def renewed() -> tuple[Tensor, Tensor]:
        latest = tf.cast(tf.matmul(m, m, transpose_a=tall, transpose_b=not tall), tf.float32)
        average = 0.8 * covariance + _unit_trace(latest)
        return average, _inverse_root(_unit_trace(average))

    covariance, whitener = tf.cond(renew, renewed, lambda: (covariance, whitener))
    w = tf.cast(whitener, m.dtype)
    direction = tf.cast(m @ w if tall else w @ m, tf.float32)
    size = tf.sqrt(2 * tf.nn.l2_loss(direction) / m.shape.num_elements() + 1e-30)
    return direction, size, momentum, covariance, whitener


def _unit_trace(matrix: Tensor) -> Tensor:
    return matrix / (tf.linalg.trace(matrix) + 1e-30)


def _inverse_root(matrix: Tensor) -> Tensor:
    """Roughly `matrix ** -0.5`, by four of Muon's Newton-Schulz steps, which also bound the result."""
    root = identity = tf.eye(matrix.shape[0])
    for _ in range(4):
        step = 3.4445 * identity - 4.775 * matrix + 2.0315 * matrix @ matrix
        root, matrix = step @ root, step @ matrix @ step
    return root


def make_optimizer(name: str, lr: float | Trapezoid, weight_decay: float = 0.0) -> keras.optimizers.Optimizer:
    if name == "sgd":
        return keras.optimizers.SGD(lr, global_clipnorm=5.0)
    if name == "rmsprop":
        return keras.optimizers.RMSprop(lr)
    kind = Shampoo if name == "shampoo" else FusedAdam
    optimizer = kind(lr, beta_2=0.98, weight_decay=None if name == "adam" else weight_decay)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gain"])
    return optimizer
