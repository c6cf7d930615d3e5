"""Each encoder from JPEG files to a store, beside batched Keras `predict` on the same files.

The baseline is Keras's stock network with default settings and random weights. SigLIP has none, so it is
built from stock layers. Loading and the first call are left out on both sides, and only ours writes to disk.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import keras
import numpy as np
from keras import layers
from PIL import Image

from captioner.data.dataset import Photo
from captioner.data.folders import find_images
from captioner.encoders import ENCODERS, load_encoder
from captioner.pipeline import prepare as preparing
from harness import arguments, phone_photos, print_table, time_call

BATCH = 16
LARGE = {"resnet50": 256, "inception_v3": 160, "vgg16": 64, "siglip": 64}  # images, for similar times


def stock_network(name: str):
    if name == "resnet50":
        return keras.applications.ResNet50(include_top=False, weights=None, pooling="avg")
    if name == "inception_v3":
        return keras.applications.InceptionV3(include_top=False, weights=None, pooling="avg")
    if name == "vgg16":
        vgg = keras.applications.VGG16(weights=None)
        return keras.Model(vgg.input, vgg.get_layer("fc2").output)
    pixels = keras.Input((224, 224, 3))
    x = layers.Reshape((196, 768))(layers.Conv2D(768, 16, 16)(pixels))
    for _ in range(12):
        normed = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(12, 64)(normed, normed)
        x += layers.Dense(768)(layers.Dense(3072, "gelu")(layers.LayerNormalization()(x)))
    return keras.Model(pixels, layers.GlobalAveragePooling1D()(layers.LayerNormalization()(x)))


def rows(name: str, inputs: dict[str, list[Path]]) -> Iterator[tuple[object, ...]]:
    encoder, network = load_encoder(name), stock_network(name)

    def ours(paths: list[Path]) -> None:
        photos = [Photo(path, "train", (), path.name) for path in paths]
        with tempfile.TemporaryDirectory() as store, mock.patch.object(preparing, "load_encoder") as load:
            load.return_value = encoder
            preparing.prepare(photos, Path(store), name)

    def keras_predict(paths: list[Path]) -> None:
        size = (encoder.size, encoder.size)
        pixels = [Image.open(path).convert("RGB").resize(size, Image.Resampling.BICUBIC) for path in paths]
        network.predict(np.array(pixels, np.float32) / 127.5 - 1, batch_size=BATCH, verbose=0)

    for warm_up in (ours, keras_predict):
        warm_up(inputs["small"])
    for label, paths in inputs.items():
        rate, baseline = (len(paths) / time_call(partial(job, paths)) for job in (ours, keras_predict))
        yield name, f"{len(paths)} ({label})", f"{rate:.1f}", f"{baseline:.1f}", f"{rate / baseline:.1f}x"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--encoders", nargs="+", choices=list(ENCODERS), default=list(LARGE))
    args = parser.parse_args()
    paths = find_images([args.data])
    originals = find_images([args.data / "originals"]) if (args.data / "originals").exists() else paths
    with tempfile.TemporaryDirectory() as folder:
        inputs = {"small": originals[:BATCH], "12 MP": phone_photos(originals[:BATCH], Path(folder))}
        print_table(
            ["Encoder", "Photos", "Ours, images/s", "Keras predict, images/s", "Ratio"],
            (row for name in args.encoders for row in rows(name, inputs | {"large": paths[: LARGE[name]]})),
        )


if __name__ == "__main__":
    main()
