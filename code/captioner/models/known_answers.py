"""A stand-in for the probe, for runs that were saved without one.

Those hold the toolkit's decoders, which are made of `layers.py` and `transformer.py`. If a tiny decoder of
the same kind still gives the answers that it gave in release 0.1.0, those two files still compute the same.
"""

import zlib
from collections.abc import Callable

import numpy as np

from captioner.models.contract import Decoder
from captioner.models.weights import get_weights, set_weights
from captioner.options.training import Options
from captioner.storage.run import ModelSpec

SIZES = dict(hidden_size=8, embed_size=8, image_size=8, ff_size=8, attention_size=8, heads=2, layers=1)
TOKENS = np.array([[1, 3, 2, 0]])
LAST_LOGITS = {
    "transformer": [-0.348, -2.424, -0.827, 0.187],
    "gru": [-0.631, -1.959, -2.294, -2.811],
    "lstm": [-0.443, 1.64, 3.211, -0.442],
    "rnn": [1.118, -5.779, 1.714, 4.544],
    "attention": [-1.133, 1.14, -0.435, -0.175],
    "minds-eye": [-1.969, -1.202, -0.583, -6.64],
}


def gives_known_answers(options: Options, build: Callable[[ModelSpec], Decoder]) -> bool:
    kind = options.architecture.get("cell", options.type)
    return np.allclose(last_logits(options, build), LAST_LOGITS[kind], atol=0.01)


def last_logits(options: Options, build: Callable[[ModelSpec], Decoder]) -> np.ndarray:
    own = options.architecture
    small = SIZES | dict(word_hints=False, max_entropy=False, cell=own.get("cell"))
    options = Options.of(type=options.type, **{name: value for name, value in small.items() if name in own})
    spec = ModelSpec(options, vocab_size=4, window_size=4, feature_shape=(3 if options.grid else 1, 5))
    decoder = build(spec)
    weights = get_weights(decoder)
    set_weights(decoder, {name: _filled(name, value) for name, value in weights.items()})
    features = _filled("features", np.zeros((1, *spec.feature_shape), np.float32))
    return decoder(features, TOKENS).numpy()[0, -1]


def _filled(name: str, like: np.ndarray) -> np.ndarray:
    if like.dtype.kind != "f":
        return like
    return np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.5, like.shape).astype(like.dtype)
