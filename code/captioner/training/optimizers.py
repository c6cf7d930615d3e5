"""The optimizers, and the learning rate's course over a whole run."""

from collections.abc import Sequence
from typing import Any

from captioner.course.layers import Tensor
from captioner.models.precision import TRAINING_DTYPE
from captioner.options.training import STOCK_OPTIMIZERS
from captioner.runtime.backend import keras, tf

WARM_UP_STEPS = 30
FALLING_SHARE = 0.7
# The root mean square of Shampoo's update to a matrix, as a share of the learning rate.
UPDATE_RMS = 0.09
COURSE_UPDATE_RMS = 0.14  # one block that trains for three epochs does better with longer steps


class Trapezoid(keras.optimizers.schedules.LearningRateSchedule):
    """A short warm-up, a plateau, then a straight fall to zero. Until it has a `plan`, it stays at `peak`."""

    def __init__(self, peak: float) -> None:
        self.peak = peak
        self.span = tf.Variable([0.0, 0.0], trainable=False)  # a variable, so that graphs see a new plan

    def plan(self, first: int, steps: int) -> None:
        self.span.assign([float(first), float(steps)])

    def __call__(self, step: Tensor) -> Tensor:
        first, steps = tf.unstack(tf.convert_to_tensor(self.span))
        done = tf.cast(step, tf.float32) - first
        rising = (done + 1) / tf.minimum(float(WARM_UP_STEPS), 1 + steps // 10)
        falling = (steps - done) / (FALLING_SHARE * steps)
        return self.peak * tf.where(steps > 0, tf.clip_by_value(tf.minimum(rising, falling), 0.0, 1.0), 1.0)

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.peak}


class FusedAdamW(keras.optimizers.Optimizer):
    """AdamW, with each weight updated by TensorFlow's one-pass kernel in place of a dozen operations."""

    BETA_1, BETA_2, EPSILON = 0.9, 0.98, 1e-7
    DECAY_EVERY = 8  # decaying costs as much as the update itself, so several steps' worth is done at once
    NOT_DECAYED = ("bias", "gain", "gamma", "beta")

    def __init__(self, peak: float, decay_rate: float) -> None:
        trapezoid = Trapezoid(peak)
        super().__init__(learning_rate=trapezoid)
        self.trapezoid, self.decay_rate = trapezoid, decay_rate

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.trapezoid.peak, "decay_rate": self.decay_rate}

    def build(self, var_list: list) -> None:
        if self.built:
            return
        super().build(var_list)
        self.momentums, self.velocities = self.add_optimizer_variables(var_list, ["momentum", "velocity"])

    def apply(self, grads: Sequence[Tensor], trainable_variables: Sequence[Any]) -> None:
        def decay(strategy: tf.distribute.Strategy) -> None:
            kept = (1 - self.learning_rate * self.decay_rate) ** self.DECAY_EVERY
            for variable in trainable_variables:
                if variable.name not in self.NOT_DECAYED:
                    strategy.extended.update(variable.value, lambda copy: copy.assign(copy * kept))

        def decay_if_due(strategy: tf.distribute.Strategy) -> None:
            tf.cond(self.iterations % self.DECAY_EVERY == 0, lambda: decay(strategy), lambda: None)

        if self.decay_rate:
            tf.distribute.get_replica_context().merge_call(decay_if_due)
        super().apply(grads, trainable_variables)

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        # Despite the underscore, this is how Keras's documentation has a subclass find its state.
        index = self._get_variable_index(variable)
        step = tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self.momentums[index].handle,
            v=self.velocities[index].handle,
            beta1_power=self.BETA_1**step,
            beta2_power=self.BETA_2**step,
            lr=learning_rate,
            beta1=self.BETA_1,
            beta2=self.BETA_2,
            epsilon=self.EPSILON,
            grad=tf.convert_to_tensor(gradient),
        )


class Shampoo(FusedAdamW):
    """Moves the hidden matrices along their whitened momentum, and all other weights by Adam.

    Whitening lets a matrix learn as fast in the directions of small gradients as in those of large ones,
    which is the gain of Shampoo (Gupta et al., 2018) and Muon (Jordan et al., 2024). Here only the shorter
    side is whitened, by a matrix that is renewed every few steps, so a step costs one more small product.
    """

    MATRICES = ("kernel", "K", "V", "Q")
    RENEW_EVERY = 8

    def __init__(self, peak: float, decay_rate: float, update_rms: float) -> None:
        super().__init__(peak, decay_rate)
        self.update_rms = update_rms

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"update_rms": self.update_rms}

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
        state = [part.value for part in (self.momentums[index], *self._whitening[index])]
        renew = self.iterations % self.RENEW_EVERY == 0
        direction, size, *after = _whitened_momentum(gradient, *map(tf.convert_to_tensor, state), renew)
        for part, value in zip(state, after, strict=True):
            part.assign(value, read_value=False)
        rate = learning_rate * self.update_rms / size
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


def make_optimizer(
    name: str, lr: float, weight_decay: float = 0.0, update_rms: float = UPDATE_RMS
) -> keras.optimizers.Optimizer:
    """`adam`, `rmsprop` and `sgd` are Keras's own, with its defaults and a constant learning rate."""
    if name in STOCK_OPTIMIZERS:
        return keras.optimizers.get({"class_name": name, "config": {"learning_rate": float(lr)}})
    if name == "shampoo":
        return Shampoo(float(lr), weight_decay, update_rms)
    return FusedAdamW(float(lr), weight_decay)
