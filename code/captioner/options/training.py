"""What to train, and how. The options of each decoder are in `decoders.py`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from captioner.errors import CaptionerError
from captioner.options.declare import check_values, declared, flag, option
from captioner.options.decoders import DECODERS, DecoderOptions

ENCODER_NAMES = ("siglip", "siglip2", "resnet50", "inception_v3", "vgg16")
DEFAULT_ENCODER = "siglip"  # the shipped model reads it too, so one download serves both
STOCK_OPTIMIZERS = {"adam": 1e-3, "rmsprop": 1e-3, "sgd": 0.3}  # Keras's own, at these constant rates
MOST_PASSES = 1000
OPTIMIZERS = ("shampoo", "adamw", *STOCK_OPTIMIZERS)

# An option has an effect only where another one has one of these values.
NEEDS: dict[str, tuple[str, tuple]] = {
    "min_count": ("tokenizer", ("words",)),
    "vocab_size": ("tokenizer", ("sentencepiece",)),
    "ascii": ("tokenizer", ("words", "sentencepiece")),
    "weight_decay": ("optimizer", ("adamw", "shampoo")),
}
# These merely tune what another option switches on.
TUNES = {
    "self_critical_lr": "self_critical_epochs",
    "freeze_vectors": "word_vectors",
    "text_weight": "text",
    "class_size": "word_classes",
    "reconstruction_weight": "visual_layer",
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """`Options.of` makes them from flat names, and `training.recipes` suits them to a dataset.

    An option that is declared by its type alone takes its default from the decoder's `training`.
    """

    type: str = option("transformer", "the decoder", *DECODERS)
    decoder: DecoderOptions
    grid: bool = option(bool, "attend over the feature grid, not the pooled vector alone")

    tokenizer: str = option("words", "how captions are split", "words", "sentencepiece", "course")
    min_count: int = option(5, "rarer words become <unk>; lower on small datasets", low=1)
    vocab_size: int = option(2048, "pieces of the SentencePiece model", low=8)
    ascii: bool = option(False, "fold accented letters to ASCII")

    nouns: str = option("", "a CSV file of things that the model may name though no caption holds them")

    weights: str = option("", "for each dataset, the passes over it in one epoch, as in 1,0.5")
    text: str = option("", "also learn from this file of captions without photos")
    text_weight: float = option(1.0, "passes over those in one epoch", low=1e-6, high=MOST_PASSES)

    epochs: int = option(int, "passes over the training captions; more on small datasets", low=1)
    batch_size: int = option(160, "captions in a batch", low=1)
    optimizer: str = option(str, "the optimizer", *OPTIMIZERS)
    lr: float = option(float, "learning rate; for adamw and shampoo, its peak", low=1e-12)
    weight_decay: float = option(float, "weight decay of adamw and shampoo")
    label_smoothing: float = option(float, "share of each label spread evenly over all words", high=0.9)
    patience: int = option(4, "stop after this many epochs without a better validation loss; 0 never stops")
    self_critical_epochs: int = option(int, "epochs of self-critical training on CIDEr-D, as a last stage")
    self_critical_lr: float = option(4e-5, "peak learning rate of that stage", low=1e-12)
    augment: int = option(0, "train on this many extra views of each photo; by default, all that a store has")
    word_vectors: str = option("", "start the embedding from a word2vec or GloVe file, or from `captions`")
    freeze_vectors: bool = option(False, "keep those vectors fixed")
    finetune: bool = option(False, "also train ResNet-50's last stage; needs --init-from")
    init_from: str = option("", "start from this run's weights, or from `shipped`, and add the new words")
    seed: int = option(0, "seed of the weights, the batches and the dropout", high=2**31 - 1)

    @classmethod
    def of(cls, **values: Any) -> "Options":
        """From options of any kind by name. The rest take their defaults."""
        check_values(ALL_OPTIONS, values)
        decoder = DECODERS[values.get("type", cls.type)]
        own = {name: values.pop(name) for name in declared(decoder) if name in values}
        return cls(decoder=decoder(**own), **decoder.training | values)

    def as_dict(self) -> dict[str, Any]:
        """Every option by name, as `of` takes them."""
        common = {name: getattr(self, name) for name in declared(Options)}
        return {"type": self.type} | self.architecture | common

    def changed(self, **values: Any) -> "Options":
        return Options.of(**self.as_dict() | values)

    def used(self) -> dict[str, Any]:
        """The options that have an effect."""
        values = self.as_dict()
        idle = {name for name, (other, allowed) in NEEDS.items() if values[other] not in allowed}
        idle |= {name for name, other in TUNES.items() if not values.get(other)}
        return {name: value for name, value in values.items() if name not in idle and value != ""}

    def dataset_weights(self, count: int) -> list[float]:
        try:
            weights = [float(weight) for weight in self.weights.split(",")] if self.weights else [1.0] * count
        except ValueError:
            weights = []
        if len(weights) != count or not all(0 < weight <= MOST_PASSES for weight in weights):
            raise CaptionerError(
                f"--weights takes {count} number(s) with commas between, one for each dataset, "
                f"each above 0 and at most {MOST_PASSES}, not {self.weights!r}."
            )
        return weights

    @property
    def architecture(self) -> dict[str, Any]:
        return asdict(self.decoder)

    @property
    def word_hints(self) -> bool:
        return self.architecture.get("word_hints", False)

    @property
    def reads_grid(self) -> bool:
        return self.grid or self.finetune

    @property
    def embedding_option(self) -> str:
        """The option that sets the width of a word's embedding."""
        return "embed_size" if "embed_size" in self.architecture else "hidden_size"


ALL_OPTIONS = declared(Options, *DECODERS.values())


def foreign_options(decoder: str) -> set[str]:
    """Those that only the other decoders take."""
    return ALL_OPTIONS.keys() - declared(Options, DECODERS[decoder]).keys()


def check_training_options(given: Mapping[str, Any]) -> None:
    """Also refuse an option that the chosen decoder would silently ignore."""
    check_values(ALL_OPTIONS, given)
    name = given.get("type", Options.type)
    if ignored := sorted(foreign_options(name) & given.keys()):
        raise CaptionerError(f"{flag(ignored[0])} does not apply to --type {name}. Leave it out.")
    for option_name, needed in ("finetune", "init_from"), ("freeze_vectors", "word_vectors"):
        if given.get(option_name) and not (given.get(needed) or given.get("init_from")):
            raise CaptionerError(f"{flag(option_name)} needs {flag(needed)}.")
    if "text_weight" in given and not given.get("text"):
        raise CaptionerError("--text-weight needs --text.")
    if given.get("word_vectors") and given.get("init_from"):
        raise CaptionerError("--init-from brings its own word vectors. Leave out --word-vectors.")
    if given.get("grid") and not DECODERS[name].training["grid"]:
        raise CaptionerError(f"--type {name} reads the pooled vector alone. Leave out --grid.")
    if given.get("grid") is False and DECODERS[name].needs_grid:
        raise CaptionerError(f"--type {name} needs a feature grid. Leave out --no-grid.")
