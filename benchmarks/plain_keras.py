"""The handout's two models written the ordinary way: the baseline for quality, time and memory.

    python benchmarks/plain_keras.py --type rnn|transformer --data data/data.p [--epochs 4]

Stock layers in float32, `fit` on padded rows, and a test pass after each epoch. The last line of the
output is JSON: each epoch's test perplexity and accuracy, its seconds of training, and when it ended.
"""

import argparse
import json
import pickle
import time
from pathlib import Path

import keras
import numpy as np
from keras import layers

HIDDEN, HEADS, FEED_FORWARD, BATCH = 256, 3, 256, 100


def rnn(image, words):
    return layers.GRU(HIDDEN, return_sequences=True)(words, initial_state=image)


def transformer(image, words):
    angles = np.outer(np.arange(words.shape[1]), 10000.0 ** -np.linspace(0, 1, HIDDEN // 2, endpoint=False))
    x = words * HIDDEN**0.5 + np.hstack([np.sin(angles), np.cos(angles)])[None].astype("float32")
    context = layers.Reshape((1, HIDDEN))(image)
    attended = layers.MultiHeadAttention(HEADS, HIDDEN // HEADS)(x, x, use_causal_mask=True)
    x = layers.LayerNormalization()(x + attended)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(HEADS, HIDDEN // HEADS)(x, context))
    x = layers.LayerNormalization()(x + layers.Dense(HIDDEN)(layers.Dense(FEED_FORWARD, "relu")(x)))
    return layers.ReLU()(x)


DECODERS = {"rnn": rnn, "transformer": transformer}


def examples(data, split):
    """Inputs, labels and weights as `fit` takes them, one row a caption. Padding has no weight."""
    captions, features = np.asarray(data[f"{split}_captions"]), np.asarray(data[f"{split}_image_features"])
    features = np.repeat(features.reshape(len(features), -1), 5, axis=0)
    labels = captions[:, 1:]
    return (features, captions[:, :-1]), labels, (labels != data["word2idx"]["<pad>"]).astype("float32")


def build(decoder, feature_size, window_size, vocab_size):
    features, captions = keras.Input((feature_size,)), keras.Input((window_size,), dtype="int32")
    states = decoder(layers.Dense(HIDDEN, "relu")(features), layers.Embedding(vocab_size, HIDDEN)(captions))
    model = keras.Model((features, captions), layers.Dense(vocab_size)(states))
    model.compile(
        keras.optimizers.Adam(1e-3),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        weighted_metrics=[
            keras.metrics.SparseCategoricalCrossentropy("entropy", from_logits=True),
            keras.metrics.SparseCategoricalAccuracy("accuracy"),
        ],
    )
    return model


class Record(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.epochs = []

    def on_epoch_begin(self, epoch, logs=None):
        self.started = time.perf_counter()

    def on_test_begin(self, logs=None):
        self.seconds = time.perf_counter() - self.started

    def on_epoch_end(self, epoch, logs=None):
        figures = {"perplexity": float(np.exp(logs["val_entropy"])), "accuracy": logs["val_accuracy"]}
        self.epochs.append(figures | {"seconds": self.seconds, "ended": time.perf_counter()})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--type", choices=DECODERS, required=True)
    parser.add_argument("--data", type=Path, required=True, help="a data.p of your own")
    parser.add_argument("--epochs", type=int, default=4)
    args = parser.parse_args()

    keras.utils.set_random_seed(0)
    with args.data.open("rb") as file:
        data = pickle.load(file)
    (features, captions), labels, weights = examples(data, "train")
    model = build(DECODERS[args.type], features.shape[1], captions.shape[1], len(data["word2idx"]))
    record = Record()
    model.fit(
        (features, captions),
        labels,
        sample_weight=weights,
        batch_size=BATCH,
        epochs=args.epochs,
        validation_data=examples(data, "test"),
        verbose=2,
        callbacks=[record],
    )
    print(json.dumps(record.epochs))


if __name__ == "__main__":
    main()
