"""Train, test, save and load a captioner. `python assignment.py --help` lists the flags."""

import argparse
import json
import pickle
from pathlib import Path

import keras
import numpy as np

from decoder import RNNDecoder, TransformerDecoder
from model import ImageCaptionModel, accuracy_function, loss_function

DECODERS = {"rnn": RNNDecoder, "transformer": TransformerDecoder}
OPTIMIZERS = {"adam": keras.optimizers.Adam, "rmsprop": keras.optimizers.RMSprop, "sgd": keras.optimizers.SGD}
DATA = Path(__file__).resolve().parent.parent / "data" / "data.p"


def parse_args(args=None):
    """Reads the command line or, in a notebook, a list such as ["--type", "rnn"]."""
    parser = argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--type", required=True, choices=DECODERS, help="the decoder")
    add("--task", default="both", choices=["train", "test", "both"], help="test alone loads --chkpt_path")
    add("--data", default=str(DATA), help="the captions and the images' features")
    add("--epochs", type=int, default=3, help="passes over the training captions")
    add("--lr", type=float, default=1e-3, help="the learning rate")
    add("--optimizer", default="adam", choices=OPTIMIZERS, help="the optimizer")
    add("--batch_size", type=int, default=100, help="captions in a batch")
    add("--hidden_size", type=int, default=256, help="the decoder's width")
    add("--window_size", type=int, default=20, help="the most words that the decoder reads")
    add("--chkpt_path", default="", help="the folder to save the model in, or to load it from")
    add("--check_valid", default=True, action=argparse.BooleanOptionalAction, help="test after each epoch")
    return parser.parse_args(args)


def main(args):
    if not Path(args.data).is_file():
        raise SystemExit(f"There is no file {args.data}. Give your class's data.p with --data.")
    data = read_data(args.data)
    pad = data["word2idx"]["<pad>"]

    if args.task == "test":
        model = load_model(args)
    else:
        window_size = min(args.window_size, data["train_captions"].shape[1] - 1)
        feature_size = data["train_image_features"].shape[1]
        model = build_model(args.type, len(data["word2idx"]), args.hidden_size, window_size, feature_size)
        compile_model(model, args)
    columns = model.sizes["window_size"] + 1
    test = data["test_captions"][:, :columns], data["test_image_features"]

    if args.task != "test":
        train_model(model, data["train_captions"][:, :columns], data["train_image_features"], pad, args, test)
        if args.chkpt_path:
            save_model(model, args)
    if args.task == "test" or (args.task == "both" and not args.check_valid):
        test_model(model, *test, pad, args)


def read_data(path):
    """The contents of data.p, with each image's features repeated so that every caption has a row."""
    data = pickle.loads(Path(path).read_bytes())
    for split in ("train", "test"):
        captions = data[f"{split}_captions"] = np.asarray(data[f"{split}_captions"])
        features = np.asarray(data[f"{split}_image_features"], np.float32)
        features = features.reshape(len(features), -1)
        data[f"{split}_image_features"] = np.repeat(features, len(captions) // len(features), axis=0)
    return data


def build_model(kind, vocab_size, hidden_size, window_size, feature_size):
    model = ImageCaptionModel(DECODERS[kind](vocab_size, hidden_size, window_size))
    model(np.zeros((1, feature_size), np.float32), np.zeros((1, window_size), np.int64))  # makes the weights
    model.sizes = dict(
        kind=kind,
        vocab_size=vocab_size,
        hidden_size=hidden_size,
        window_size=window_size,
        feature_size=feature_size,
    )
    return model


def compile_model(model, args):
    model.compile(OPTIMIZERS[args.optimizer](learning_rate=args.lr), loss_function, [accuracy_function])


def train_model(model, captions, img_feats, pad_idx, args, valid):
    """Returns what `model.train` returned for each epoch. Ctrl-C after the first one stops early."""
    history = []
    try:
        for epoch in range(1, args.epochs + 1):
            print(f"Epoch {epoch}/{args.epochs}", flush=True)
            history.append(model.train(captions, img_feats, pad_idx, batch_size=args.batch_size))
            if args.check_valid:
                test_model(model, *valid, pad_idx, args)
    except KeyboardInterrupt:
        if not history:
            raise
    return history


def test_model(model, captions, img_feats, pad_idx, args):
    """Returns (perplexity, accuracy)."""
    return model.test(captions, img_feats, pad_idx, batch_size=args.batch_size)


def save_model(model, args):
    folder = Path(args.chkpt_path)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "weights.npz", *model.decoder.get_weights())
    (folder / "sizes.json").write_text(json.dumps(dict(model.sizes)))
    print(f"Model saved to {folder}")


def load_model(args):
    """Builds the decoder from your code as it is now, and gives it the saved sizes and weights."""
    folder = Path(args.chkpt_path)
    if not (folder / "sizes.json").is_file():
        raise FileNotFoundError(f"There is no saved model in '{folder}'. Train one with --chkpt_path.")
    model = build_model(**json.loads((folder / "sizes.json").read_text()))
    with np.load(folder / "weights.npz") as saved:
        weights = list(saved.values())
    if [each.shape for each in weights] != [each.shape for each in model.decoder.get_weights()]:
        raise ValueError(f"The decoder's layers have changed since '{folder}' was saved. Train it again.")
    model.decoder.set_weights(weights)
    compile_model(model, args)
    print(f"Model loaded from '{folder}'")
    return model


def gen_caption_temperature(model, image_embedding, wordToIds, padID, temp, window_length):
    """Samples a caption word by word. The lower `temp` is, the more it keeps to the likeliest words."""
    words = {i: word for word, i in wordToIds.items()}
    image = np.reshape(image_embedding, (1, -1))
    ids = [wordToIds["<start>"]]
    while len(ids) < window_length:
        row = np.array([ids + [padID] * (window_length - len(ids))])
        logits = np.array(model(image, row)[0, len(ids) - 1], np.float64)
        logits[[i for i, word in words.items() if word in ("<start>", "<pad>", "<unk>")]] = -np.inf
        odds = np.exp((logits - logits.max()) / max(temp, 1e-3))
        choice = np.random.choice(len(odds), p=odds / odds.sum())
        if choice == wordToIds["<end>"]:
            break
        ids.append(choice)
    return " ".join(words[i] for i in ids[1:])


if __name__ == "__main__":
    main(parse_args())
