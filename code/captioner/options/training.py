"""What to train, and how."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from captioner.errors import CaptionerError
from captioner.options.declare import check, flag, option


class Kind(NamedTuple):
    """A type of decoder."""

    implementation: str  # module.Class, in captioner.models
    architecture: dict[str, Any]  # the options that its constructor takes, with their best values
    training: dict[str, Any]  # where it trains best with other values than those of `Options`
    needs_grid: bool = False


DECODERS = {
    "transformer": Kind(
        "decoder.TransformerDecoder",
        dict(hidden_size=256, layers=2, heads=4, ff_size=512, word_hints=True)
        | dict(dropout=0.1, feature_dropout=0.3, feature_mixing=0.4),
        dict(grid=True, epochs=4, optimizer="shampoo", lr=5e-3, weight_decay=0.2, label_smoothing=0.1),
    ),
    "rnn": Kind(
        "decoder.RNNDecoder",
        dict(hidden_size=256, embed_size=256, image_size=256, layers=1, cell="gru", inject="all")
        | dict(dropout=0.1, feature_dropout=0.2, feature_mixing=0.4),
        dict(epochs=6, weight_decay=0.4, self_critical_epochs=1),
    ),
    "attention": Kind(
        "attention.AttentionDecoder",
        dict(hidden_size=256, embed_size=256, image_size=256, layers=1, score="luong", attention_size=64)
        | dict(dropout=0.2, feature_dropout=0.3, feature_mixing=0.4),
        dict(grid=True, epochs=5, optimizer="shampoo", lr=5e-3, weight_decay=0.3, label_smoothing=0.1)
        | dict(self_critical_epochs=1),
        needs_grid=True,
    ),
    "minds-eye": Kind(
        "minds_eye.MindsEyeDecoder",
        dict(hidden_size=100, embed_size=128, class_size=50, reconstruction_weight=2.0)
        | dict(image_input=True, visual_layer=True, word_classes=True, max_entropy=True)
        | dict(dropout=0.1, feature_dropout=0.3),
        dict(epochs=6, lr=1.2e-2),
    ),
}

ENCODER_NAMES = ("siglip", "resnet50", "inception_v3", "vgg16")
OPTIMIZERS = ("shampoo", "adamw", "adam", "rmsprop", "sgd")
LEARNING_RATES = {"rmsprop": 2e-3, "sgd": 0.5}  # the others take the decoder's own


@dataclass(frozen=True)
class Options:
    """What to train, and how. `training.recipes` fills in the best values for a decoder and a dataset."""

    type: str = option("transformer", "the decoder", *DECODERS)
    grid: bool = option(False, "attend over the feature grid, not the pooled vector alone")
    hidden_size: int = option(256, "width of the decoder", low=2)
    embed_size: int = option(256, "width of a word's embedding (RNNs)", low=1)
    image_size: int = option(256, "width of the image's embedding (RNNs)", low=1)
    layers: int = option(1, "recurrent layers or Transformer blocks", low=1)
    heads: int = option(4, "attention heads (Transformer)", low=1)
    ff_size: int = option(512, "width of the feed-forward layers (Transformer)", low=1)
    word_hints: bool = option(False, "favour the words that SigLIP sees in the photo (Transformer)")
    cell: str = option("gru", "the recurrent cell", "gru", "lstm", "rnn")
    inject: str = option(
        "all", "where an RNN is given the image", "all", "init", "first", "every", "merge", "none"
    )
    score: str = option("luong", "how the attention LSTM scores the grid", "bahdanau", "luong")
    attention_size: int = option(64, "width of its keys and queries", low=1)
    image_input: bool = option(True, "feed the image to half of the layer s (Mind's Eye)")
    visual_layer: bool = option(True, "add the layer u, which rebuilds the image from the words (Mind's Eye)")
    reconstruction_weight: float = option(2.0, "weight of u's error in the loss (Mind's Eye)")
    word_classes: bool = option(True, "predict a word's frequency class, then the word (Mind's Eye)")
    class_size: int = option(50, "words in such a class (Mind's Eye)", low=1, high=1000)
    max_entropy: bool = option(True, "add maximum-entropy features of the last three words (Mind's Eye)")
    dropout: float = option(0.1, "share of the decoder's units dropped in training", high=0.95)
    feature_dropout: float = option(0.3, "share of the image features dropped in training", high=0.95)
    feature_mixing: float = option(0.0, "in training, add this much of another image's features", high=1)

    tokenizer: str = option("words", "how captions are split", "words", "sentencepiece", "course")
    min_count: int = option(5, "rarer words become <unk>; lower on small datasets", low=1)
    vocab_size: int = option(2048, "pieces of the SentencePiece model", low=8)
    ascii: bool = option(False, "fold accented letters to ASCII")

    epochs: int = option(8, "passes over the training captions; more on small datasets", low=1)
    batch_size: int = option(160, "captions in a batch", low=1)
    optimizer: str = option("adamw", "the optimizer", *OPTIMIZERS)
    lr: float = option(4e-3, "peak learning rate", low=1e-12)
    weight_decay: float = option(0.1, "weight decay of adamw and shampoo")
    label_smoothing: float = option(0.0, "share of each label spread evenly over all words", high=0.9)
    patience: int = option(4, "stop after this many epochs without a better validation loss; 0 never stops")
    self_critical_epochs: int = option(0, "epochs of self-critical training on CIDEr-D, as a last stage")
    self_critical_lr: float = option(4e-5, "peak learning rate of that stage", low=1e-12)
    augment: int = option(0, "train on this many extra views of each photo; by default, all that a store has")
    word_vectors: str = option("", "start the embedding from a word2vec or GloVe file, or from `captions`")
    freeze_vectors: bool = option(False, "keep those vectors fixed")
    finetune: bool = option(False, "also train ResNet-50's last stage; needs --init-from")
    init_from: str = option("", "start from this run's weights, or from `shipped`, and add the new words")
    seed: int = option(0, "seed of the weights, the batches and the dropout", high=2**31 - 1)

    def __post_init__(self) -> None:
        check(Options, vars(self))

    @property
    def reads_grid(self) -> bool:
        return self.grid or self.finetune

    @property
    def embedding_option(self) -> str:
        """The option that sets the width of a word's embedding."""
        return "embed_size" if "embed_size" in self.architecture else "hidden_size"

    @property
    def architecture(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DECODERS[self.type].architecture}


def foreign_options(decoder: str) -> set[str]:
    """Those that only the other decoders take."""
    every = {name for kind in DECODERS.values() for name in kind.architecture}
    return every - DECODERS[decoder].architecture.keys()


def check_training_options(given: Mapping[str, Any]) -> None:
    """Also refuse an option that the chosen decoder would silently ignore."""
    check(Options, given)
    name = given.get("type", Options.type)
    if ignored := sorted(foreign_options(name) & given.keys()):
        raise CaptionerError(f"{flag(ignored[0])} does not apply to --type {name}. Leave it out.")
    for option_name, needed in ("finetune", "init_from"), ("freeze_vectors", "word_vectors"):
        if given.get(option_name) and not (given.get(needed) or given.get("init_from")):
            raise CaptionerError(f"{flag(option_name)} needs {flag(needed)}.")
    if given.get("word_vectors") and given.get("init_from"):
        raise CaptionerError("--init-from brings its own word vectors. Leave out --word-vectors.")
    if given.get("grid") and not DECODERS[name].training.get("grid"):
        raise CaptionerError(f"--type {name} reads the pooled vector alone. Leave out --grid.")
    if given.get("grid") is False and DECODERS[name].needs_grid:
        raise CaptionerError(f"--type {name} needs a feature grid. Leave out --no-grid.")
