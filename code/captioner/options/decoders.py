"""The decoders: each one's own options, and the settings with which it trains best."""

from dataclasses import dataclass
from typing import Any, ClassVar

from captioner.options.declare import option


def _hidden_size(default: int) -> Any:
    return option(default, "width of the decoder", low=2)


def _embed_size(default: int) -> Any:
    return option(default, "width of a word's embedding", low=1)


def _image_size(default: int) -> Any:
    return option(default, "width of the image's embedding", low=1)


def _layers(default: int) -> Any:
    return option(default, "recurrent layers or Transformer blocks", low=1, high=1000)


def _dropout(default: float) -> Any:
    return option(default, "share of the decoder's units dropped in training", high=0.95)


def _feature_dropout(default: float) -> Any:
    return option(default, "share of the image features dropped in training", high=0.95)


def _feature_mixing(default: float) -> Any:
    return option(default, "in training, add this much of another image's features", high=1)


@dataclass(frozen=True)
class DecoderOptions:
    """A subclass's fields are the options of one decoder."""

    implementation: ClassVar[str]  # module.Class, in captioner.models
    training: ClassVar[dict[str, Any]]  # its values for the `Options` that have no default of their own
    course_training: ClassVar[dict[str, Any]] = {}  # where other values suit the course's few epochs
    needs_grid: ClassVar[bool] = False

    hidden_size: int

    def hidden_parameters(self) -> int:
        """Roughly how many weights its hidden layers have, to tell beforehand whether it fits in memory."""
        raise NotImplementedError


@dataclass(frozen=True)
class TransformerOptions(DecoderOptions):
    implementation = "transformer.GridTransformer"
    training: ClassVar = dict(grid=True, epochs=4, self_critical_epochs=0, label_smoothing=0.1) | dict(
        optimizer="shampoo", lr=5e-3, weight_decay=0.2
    )
    course_training: ClassVar = dict(lr=6e-3, weight_decay=0.25)

    hidden_size: int = _hidden_size(256)
    layers: int = _layers(2)
    heads: int = option(4, "attention heads", low=1)
    ff_size: int = option(512, "width of the feed-forward layers", low=1)
    word_hints: bool = option(True, "favour the words that SigLIP sees in the photo")
    dropout: float = _dropout(0.1)
    feature_dropout: float = _feature_dropout(0.3)
    feature_mixing: float = _feature_mixing(0.4)

    def hidden_parameters(self) -> int:
        return self.layers * self.hidden_size * (8 * self.hidden_size + 2 * self.ff_size)


@dataclass(frozen=True)
class RNNOptions(DecoderOptions):
    implementation = "rnn.InjectionRNN"
    training: ClassVar = dict(grid=False, epochs=6, self_critical_epochs=1, label_smoothing=0.0) | dict(
        optimizer="adamw", lr=4e-3, weight_decay=0.4
    )

    hidden_size: int = _hidden_size(256)
    embed_size: int = _embed_size(256)
    image_size: int = _image_size(256)
    layers: int = _layers(1)
    cell: str = option("gru", "the recurrent cell", "gru", "lstm", "rnn")
    inject: str = option(
        "all", "where the RNN is given the image", "all", "init", "first", "every", "merge", "none"
    )
    dropout: float = _dropout(0.1)
    feature_dropout: float = _feature_dropout(0.2)
    feature_mixing: float = _feature_mixing(0.4)

    def hidden_parameters(self) -> int:
        return 3 * self.hidden_size * (self.layers * self.hidden_size + self.embed_size + self.image_size)


@dataclass(frozen=True)
class AttentionOptions(DecoderOptions):
    implementation = "attention_lstm.AttentionLSTM"
    training: ClassVar = dict(grid=True, epochs=5, self_critical_epochs=1, label_smoothing=0.1) | dict(
        optimizer="shampoo", lr=5e-3, weight_decay=0.3
    )
    needs_grid = True

    hidden_size: int = _hidden_size(256)
    embed_size: int = _embed_size(256)
    image_size: int = _image_size(256)
    layers: int = _layers(1)
    score: str = option("luong", "how the attention LSTM scores the grid", "bahdanau", "luong")
    attention_size: int = option(64, "width of the attention's keys and queries", low=1)
    dropout: float = _dropout(0.2)
    feature_dropout: float = _feature_dropout(0.3)
    feature_mixing: float = _feature_mixing(0.4)

    def hidden_parameters(self) -> int:
        inputs = self.layers * self.hidden_size + self.embed_size + self.image_size
        return self.hidden_size * (4 * inputs + self.attention_size)


@dataclass(frozen=True)
class MindsEyeOptions(DecoderOptions):
    implementation = "minds_eye.MindsEyeDecoder"
    training: ClassVar = dict(grid=False, epochs=6, self_critical_epochs=0, label_smoothing=0.0) | dict(
        optimizer="adamw", lr=1.2e-2, weight_decay=0.1
    )

    hidden_size: int = _hidden_size(100)
    embed_size: int = _embed_size(128)
    image_input: bool = option(True, "feed the image to half of the layer s")
    visual_layer: bool = option(True, "add the layer u, which rebuilds the image from the words")
    reconstruction_weight: float = option(2.0, "weight of u's error in the loss")
    word_classes: bool = option(True, "predict a word's frequency class, then the word")
    class_size: int = option(50, "words in such a class", low=1, high=1000)
    max_entropy: bool = option(True, "add maximum-entropy features of the last three words")
    dropout: float = _dropout(0.1)
    feature_dropout: float = _feature_dropout(0.3)

    def hidden_parameters(self) -> int:
        return self.hidden_size * (self.hidden_size + 2 * self.embed_size)


DECODERS: dict[str, type[DecoderOptions]] = {
    "transformer": TransformerOptions,
    "rnn": RNNOptions,
    "attention": AttentionOptions,
    "minds-eye": MindsEyeOptions,
}
