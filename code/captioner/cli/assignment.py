"""Train and test the course's captioners on Flickr8k's ResNet-50 features."""

import argparse
import re
from collections.abc import Sequence

from captioner.cli import exit_code
from captioner.cli.flags import add_options, given_options
from captioner.errors import CaptionerError
from captioner.locations import find_run
from captioner.options.training import DECODERS, OPTIMIZERS, Options, check_training_options

POOLED = {name: kind for name, kind in DECODERS.items() if not kind.needs_grid}


def parse_args(args: Sequence[str] | None = None) -> argparse.Namespace:
    """From the command line or, in a notebook, from a list such as `["--type", "rnn"]`."""
    parser = argparse.ArgumentParser(prog="assignment.py", description=__doc__)
    add = parser.add_argument
    add("--type", required=True, choices=POOLED, help="the decoder")
    add("--task", default="both", choices=("train", "test", "both"), help="(default: both)")
    add("--data", help="a data.p (default: data/data.p, built from Flickr8k in data/; else a demo set)")
    add("--epochs", type=int, default=3, help="(default: 3)")
    add("--batch_size", type=int, default=100, help="captions in a batch (default: 100)")
    add("--hidden_size", type=int, default=256, help="width of the decoder (default: 256)")
    add("--window_size", type=int, default=20, help="most tokens predicted for a caption (default: 20)")
    add("--optimizer", choices=OPTIMIZERS, help="(default: shampoo for the Transformer, else adamw)")
    add("--lr", type=float, help="peak learning rate (default: the best for the optimizer)")
    add("--chkpt_path", default="", help="the run folder to save, or with --task test to load")
    add(
        "--check_valid",
        nargs="?",
        const=True,
        default=True,
        type=_truth,
        help="test after each epoch (default)",
    )
    add("--no-check_valid", dest="check_valid", action="store_false", help="test only at the end")
    further = {"seed", "weight_decay", *(name for kind in POOLED.values() for name in kind.architecture)}
    add_options(parser, Options, "further options", only=further - {"hidden_size", "word_hints"}, snake=True)
    return parser.parse_args(args)


def main(args: argparse.Namespace) -> None:
    try:
        check_training_options(given_options(args, Options))
    except CaptionerError as error:
        raise CaptionerError(
            re.sub(r"--[a-z-]+", lambda m: "--" + m[0][2:].replace("-", "_"), str(error))
        ) from None
    if args.window_size < 1:
        raise CaptionerError(f"--window_size must be at least 1, not {args.window_size}.")
    if args.task == "test":
        if not args.chkpt_path:
            raise CaptionerError("--task test loads a trained model. Give its folder with --chkpt_path.")
        find_run(args.chkpt_path)

    from captioner.data.course import read_course_pickle
    from captioner.pipeline.preprocessing import DEMO_NOTICE, course_data_path
    from captioner.storage.corpus import CourseCorpus

    path, is_demo = course_data_path(args.data)
    if is_demo:
        print(DEMO_NOTICE, flush=True)
    corpus = CourseCorpus(read_course_pickle(path), path, validate=False)

    from captioner.pipeline.course import run_task

    run_task(args, corpus)
    if is_demo:
        print(f"\n{DEMO_NOTICE}")


def run() -> int:
    return exit_code(lambda: main(parse_args()))


def _truth(text: str) -> bool:
    return text.lower() not in ("false", "no", "0", "")
