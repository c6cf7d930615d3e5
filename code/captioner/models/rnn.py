"""The course's RNN, extended: several layers, each place for the image, and a step for each word."""

import numpy as np

from captioner.course.layers import (
    CellState,
    Classifier,
    Dropout,
    Embedding,
    ImageEmbedding,
    Linear,
    Tensor,
    layer_norm,
)
from captioner.models.contract import Decoder, State, StepOutput, for_each_hypothesis
from captioner.models.recurrent import PackedRecurrent, Timeline, gather
from captioner.options.decoders import RNNOptions
from captioner.runtime.backend import keras, tf

PLACES: dict[str, tuple[str, ...]] = {"none": (), "all": ("init", "every", "merge")}
FORGET_BIASES = (-1, 4)  # from units that forget at once to units that hold on for fifty words


@keras.saving.register_keras_serializable("captioner")
class InjectionRNN(Decoder):
    """A GRU, LSTM or plain RNN. `inject` says where it is given the image (Tanti et al., 2018):

    init    as its initial state
    first   as the input before the first word
    every   joined to every word
    merge   joined to its output, so the RNN itself reads words alone
    none    nowhere: a blind language model
    all     as its initial state, joined to every word, and added to its output, as in `decoder.py`
    """

    def __init__(self, vocab_size: int, window_size: int, options: RNNOptions) -> None:
        super().__init__(vocab_size, window_size, options)
        hidden_size, embed_size, image_size = options.hidden_size, options.embed_size, options.image_size
        cell, inject = options.cell, options.inject
        self.image_embedding = ImageEmbedding(image_size, options.feature_dropout, options.feature_mixing)
        self.embedding = Embedding(vocab_size, embed_size)
        self.stack = [
            PackedRecurrent(cell, hidden_size if i else embed_size, hidden_size)
            for i in range(options.layers)
        ]
        # Joining the image to a layer's input is adding a projection of it to that layer's result.
        widths = dict(init=hidden_size, first=embed_size, every=self.stack[0].width, merge=hidden_size)
        self.places = PLACES.get(inject, (inject,))
        self.widths = tuple(widths[place] for place in self.places)
        self.injection = Linear(image_size, sum(self.widths) or 1, gain=0.7)
        self.forget_biases = np.linspace(*FORGET_BIASES, hidden_size)
        if inject in ("init", "first"):  # seen only once, the image has to outlast the caption
            for layer in self.stack:
                layer.gates.bias.assign(layer.forget_bias(self.forget_biases))
        self.merged = Linear(hidden_size, hidden_size) if inject == "merge" else None
        self.to_embedding = (
            Linear(hidden_size, embed_size) if self.merged or embed_size != hidden_size else None
        )
        self.classifier = Classifier(self.embedding)
        self.dropout = Dropout(options.dropout)

    @property
    def decoder(self) -> PackedRecurrent:
        """The course's name for its one layer."""
        return self.stack[0]

    def teacher_force(self, features: Tensor, tokens: Tensor, positions: Tensor, training: bool) -> Tensor:
        timeline, image = Timeline(positions), self._image(features, training)  # (B, width)
        x = self.embedding.scaled(timeline.by_time(tokens), image.dtype)  # (N, E)
        for depth, (layer, state) in enumerate(zip(self.stack, self._initial_states(image), strict=True)):
            gates = layer.gates(self.dropout(x, training=training))
            if depth == 0 and "every" in self.places:
                gates += gather(self._at("every", image), timeline.rows)
            x = layer.run(gates, state, timeline)
        return self._logits(timeline.by_row(x), image[:, None], training)

    def start(self, features: Tensor) -> State:
        image = self._image(features, training=False)
        states = [tf.stack(state, axis=1) for state in self._initial_states(image)]
        return {"image": image, "recurrent": tf.stack(states, axis=1)}  # (B, layers, 1 or 2, hidden)

    def step(self, state: State, tokens: Tensor) -> StepOutput:
        image = for_each_hypothesis(state["image"], tokens)
        x, states = self.embedding.scaled(tokens, image.dtype), []
        for depth, layer in enumerate(self.stack):
            gates = layer.gates(x)
            if depth == 0 and "every" in self.places:
                gates += self._at("every", image)
            after = layer.step(gates, tf.unstack(state["recurrent"][:, depth], axis=1))
            x = after[0]
            states.append(tf.stack(after, axis=1))
        return StepOutput(self._logits(x, image), {"recurrent": tf.stack(states, axis=1)}, {"activations": x})

    def _image(self, features: Tensor, training: bool) -> Tensor:
        """The image's projections for all its places, side by side."""
        return self.injection(self.image_embedding(features[:, 0], training=training))

    def _at(self, place: str, image: Tensor) -> Tensor:
        return tf.split(image, list(self.widths), axis=-1)[self.places.index(place)]

    def _initial_states(self, image: Tensor) -> list[CellState]:
        # Zeros made of the image give a blind RNN's image weights a gradient, whose lack Keras would warn of.
        blank = tf.tile(0 * image[:, :1], [1, self.hidden_size])
        output = self._at("init", image) if "init" in self.places else blank
        states = [layer.initial_state(output) for layer in self.stack]
        if "first" in self.places:
            x = layer_norm(self._at("first", image))  # at the scale of a word
            for depth, layer in enumerate(self.stack):
                overwrite = tf.cast(
                    layer.forget_bias(-2 - self.forget_biases), x.dtype
                )  # forget the blank state
                states[depth] = layer.step(layer.gates(x) + overwrite, states[depth])
                x = tf.cast(states[depth][0], x.dtype)
        return states

    def _logits(self, x: Tensor, image: Tensor, training: bool = False) -> Tensor:
        if self.merged:
            x = layer_norm(tf.nn.relu(self.merged(x) + self._at("merge", image)))
        else:
            x = layer_norm(x) + self._at("merge", image) if "merge" in self.places else layer_norm(x)
        x = self.dropout(x, training=training)
        return self.classifier(self.to_embedding(x) if self.to_embedding else x)
