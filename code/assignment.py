"""Train and test a decoder of decoder.py on Flickr8k's ResNet-50 features."""

import argparse
import math
import sys
from collections.abc import Sequence

from captioner.cli import exit_code
from captioner.cli.assignment import DECODER_TYPES, add_further_options, check_args, truth
from captioner.options.training import OPTIMIZERS
from captioner.runtime import startup


def parse_args(args: Sequence[str] | None = None) -> argparse.Namespace:
    """From the command line or, in a notebook, from a list such as `["--type", "rnn"]`."""
    parser = argparse.ArgumentParser(prog="assignment.py", description=__doc__)
    add = parser.add_argument
    add("--type", required=True, choices=DECODER_TYPES, help="the decoder")
    add("--task", default="both", choices=("train", "test", "both"), help="(default: %(default)s)")
    add("--data", help="a data.p (default: data/data.p, built from Flickr8k in data/; else a demo set)")
    add("--epochs", type=int, default=3, help="(default: %(default)s)")
    add("--batch_size", type=int, default=100, help="captions in a batch (default: %(default)s)")
    add("--hidden_size", type=int, default=256, help="width of the decoder (default: %(default)s)")
    add("--window_size", type=int, default=20, help="most words predicted a caption (default: %(default)s)")
    add("--optimizer", choices=OPTIMIZERS, help="(default: shampoo for the Transformer, else adamw)")
    add("--lr", type=float, help="learning rate (default: one that suits the optimizer)")
    add("--chkpt_path", default="", help="the folder to save the model in, or with --task test to load")
    add("--overwrite", action="store_true", help="let it replace a run of `captioner train`")
    add("--check_valid", nargs="?", const=True, default=True, type=truth, help="test after each epoch")
    add("--no-check_valid", dest="check_valid", action="store_false", help="test only at the end")
    add_further_options(parser)
    return parser.parse_args(args)


if __name__ == "__main__":
    # Importing TensorFlow takes seconds, so --help and mistakes in the flags are answered before it.
    startup.in_own_process = True
    if failure := exit_code(lambda: check_args(parse_args())):
        sys.exit(failure)

import numpy as np

from captioner.console import notice, printable
from captioner.pipeline import checkpoints, course
from captioner.runtime.backend import keras
from captioner.training.likelihood import run_epochs, scheduled
from captioner.training.optimizers import COURSE_UPDATE_RMS, make_optimizer

# isort: split
import decoder
from model import ImageCaptionModel, accuracy_function, loss_function


def main(args: argparse.Namespace) -> None:
    """Read the data, build a model or load one, train, save, test, and show a few captions."""
    check_args(args)
    data = course.Data(args.data)
    data.say_if_demo()

    if args.task == "test":
        checkpoints.check_suits(args.chkpt_path, data.corpus)
        model, is_tested = load_model(args), False
    else:
        with checkpoints.reserved(args):  # a folder that cannot be written is refused now, not after training
            model = build_model(args, data)
            compile_model(model, args)
            results = train_model(model, *data.arrays("train"), data.pad, args, valid=data.arrays("test"))
            is_tested = args.check_valid and len(results) == args.epochs  # after its last epoch
            if args.chkpt_path:
                save_model(model, args, data)

    if args.task != "train" and not is_tested:
        test_model(model, *data.arrays("test"), data.pad, args)
    course.show_captions(model, data)
    data.say_if_demo()


def build_model(args: argparse.Namespace, data: course.Data) -> ImageCaptionModel:
    """A new model around the class of decoder.py that `--type` names."""
    keras.utils.set_random_seed(args.seed or 0)
    sizes = data.vocab_size, args.hidden_size, min(args.window_size, data.window_size)
    keywords = course.decoder_keywords(args)  # from flags such as --cell; usually there are none
    if args.type == "rnn" and course.takes(decoder.RNNDecoder, keywords):
        layer = decoder.RNNDecoder(*sizes, **keywords)
    elif args.type == "transformer" and course.takes(decoder.TransformerDecoder, keywords):
        layer = decoder.TransformerDecoder(*sizes, **keywords)
    else:
        layer = course.toolkit_decoder(args, data, decoder)
    model = ImageCaptionModel(layer)
    course.start_from_averages(model, data, window_size=sizes[2])
    return model


def compile_model(model: ImageCaptionModel, args: argparse.Namespace) -> None:
    options = course.options_of(args)
    optimizer = make_optimizer(options.optimizer, options.lr, options.weight_decay, COURSE_UPDATE_RMS)
    model.compile(optimizer=optimizer, loss=loss_function, metrics=[accuracy_function])


def train_model(
    model: ImageCaptionModel,
    captions: np.ndarray,
    img_feats: np.ndarray,
    pad_idx: int,
    args: argparse.Namespace,
    valid: tuple[np.ndarray, np.ndarray] | None = None,
) -> list[tuple[float, float, float]]:
    """Train for `args.epochs` with the compiled optimizer. Gives each epoch's (loss, accuracy, perplexity).

    `valid` is (captions, features). Its figures are only shown: the last epoch is the one that is kept.
    """
    if getattr(model, "optimizer", None) is None:
        compile_model(model, args)
    captions = course.fit_window(captions, pad_idx, model, args)
    history = course.prepare_training(model, captions, img_feats)
    results: list[tuple[float, float, float]] = []

    def train_one_epoch(_number: int) -> tuple[float, float, float]:
        return model.train(captions, img_feats, pad_idx, batch_size=args.batch_size)

    try:
        with scheduled(model.optimizer, steps=args.epochs * math.ceil(len(captions) / args.batch_size)):
            for result, epoch in run_epochs(model, train_one_epoch, range(args.epochs)):
                results.append(result)
                history.append(epoch)
                print(f"Epoch {len(results)}/{args.epochs} took {epoch.seconds:.1f} s", flush=True)
                if valid is not None and args.check_valid:
                    perplexity, epoch.val_accuracy = test_model(model, *valid, pad_idx, args)
                    epoch.val_loss = math.log(perplexity)
    except KeyboardInterrupt:
        if not results:
            raise
        notice("Interrupted: training stops here.")
    return results


def test_model(
    model: ImageCaptionModel,
    captions: np.ndarray,
    img_feats: np.ndarray,
    pad_idx: int,
    args: argparse.Namespace,
) -> tuple[float, float]:
    """Gives (perplexity, accuracy)."""
    captions = course.fit_window(captions, pad_idx, model, args)
    perplexity, accuracy = model.test(captions, img_feats, pad_idx, batch_size=args.batch_size)
    return float(perplexity), float(accuracy)


test_model.__test__ = False  # type: ignore[attr-defined]  # despite its name, nothing for pytest to collect


def save_model(model: ImageCaptionModel, args: argparse.Namespace, data: course.Data | None = None) -> None:
    """Write the weights, the words and the name of the decoder's class to the folder `args.chkpt_path`."""
    checkpoints.save(model, args, data)
    print(f"Model saved to {printable(args.chkpt_path)}")


def load_model(args: argparse.Namespace) -> ImageCaptionModel:
    """The model at `args.chkpt_path`, whose architecture is the saved one whatever `args` say.

    It is built by today's decoder.py, and refused if that no longer computes what it did when it was saved.
    """
    model = checkpoints.load(args.chkpt_path, ImageCaptionModel, decoder)
    compile_model(model, args)
    print(f"Model loaded from '{printable(args.chkpt_path)}'")
    return model


def gen_caption_temperature(
    model: ImageCaptionModel,
    image_embedding: np.ndarray,
    wordToIds: dict[str, int],
    padID: int,
    temp: float,
    window_length: int,
) -> str:
    """Sample one caption of fewer than `window_length` words. NumPy's global generator seeds it."""
    return course.sample_caption(model, image_embedding, wordToIds, padID, temp, window_length)


if __name__ == "__main__":
    sys.exit(exit_code(lambda: main(parse_args())))
