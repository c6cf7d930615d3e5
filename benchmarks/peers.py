"""What people use today: `peers.py NAME FOLDER` prints the seconds a photo, once loaded and warm.

An encoder's name runs Keras's stock network through batched `predict`, with random weights. `smolvlm` writes
captions, and needs an environment with PyTorch and transformers. Nothing of `captioner` is imported.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

KERAS_BATCH = 16
SMOLVLM, SMOLVLM_BATCH = "HuggingFaceTB/SmolVLM-256M-Instruct", 8
PROMPT = "Write a short caption for this photo."

Job = Callable[[list[Image.Image]], object]


def stock_network(name: str):
    """Keras has no SigLIP, so that is built from stock layers."""
    import keras
    from keras import layers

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


def keras_predict(name: str) -> Job:
    network, side = stock_network(name), 299 if name == "inception_v3" else 224

    def encode(images: list[Image.Image]) -> object:
        pixels = np.array(
            [image.resize((side, side), Image.Resampling.BICUBIC) for image in images], np.float32
        )
        return network.predict(pixels / 127.5 - 1, batch_size=KERAS_BATCH, verbose=0)

    return encode


def smolvlm() -> Job:
    """One 512-pixel tile a photo, greedy, 30 tokens, and bfloat16 where the processor has it."""
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor

    dtype = torch.bfloat16 if torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32
    model = AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype=dtype)
    processor = AutoProcessor.from_pretrained(SMOLVLM, do_image_splitting=False, size={"longest_edge": 512})
    question = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]}]
    prompt = processor.apply_chat_template(question, add_generation_prompt=True)

    def caption(images: list[Image.Image]) -> object:
        inputs = processor(text=[prompt] * len(images), images=[[one] for one in images], return_tensors="pt")
        ids = model.generate(**inputs.to(dtype), max_new_tokens=30, do_sample=False)
        texts = processor.batch_decode(ids[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        print(*texts, sep="\n", file=sys.stderr)
        return texts

    return caption


def main(name: str, folder: str) -> None:
    job, batch = (smolvlm(), SMOLVLM_BATCH) if name == "smolvlm" else (keras_predict(name), KERAS_BATCH)
    paths = sorted(Path(folder).glob("*.jpg"))
    size = batch if name == "smolvlm" else 8 * batch  # each call of `predict` has a cost of its own

    def run(chosen: list[Path]) -> None:
        for begin in range(0, len(chosen), size):
            job([Image.open(path).convert("RGB") for path in chosen[begin : begin + size]])

    run(paths[:batch])
    started = time.perf_counter()
    run(paths[batch:])
    print((time.perf_counter() - started) / len(paths[batch:]))


if __name__ == "__main__":
    main(*sys.argv[1:])
