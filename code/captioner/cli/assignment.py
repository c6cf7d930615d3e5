"""The flags of `assignment.py` that the handout does not have, and the checks that need no TensorFlow."""

import argparse
import re

from captioner.cli.flags import add_flag, given_options
from captioner.errors import CaptionerError
from captioner.locations import find_run
from captioner.options.declare import declared
from captioner.options.decoders import DECODERS
from captioner.options.training import ALL_OPTIONS, Options, check_training_options
from captioner.training.recipes import course_options

DECODER_TYPES = [name for name, decoder in DECODERS.items() if not decoder.needs_grid]


def add_further_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "further options", "The toolkit's decoder stands in if the class in decoder.py lacks one of these."
    )
    for name in [*declared(*map(DECODERS.get, DECODER_TYPES)), "weight_decay", "seed"]:
        if name not in ("hidden_size", "word_hints"):
            add_flag(group, f"--{name}", ALL_OPTIONS[name])


def check_args(args: argparse.Namespace) -> None:
    try:
        given = given_options(args, Options)
        check_training_options(given)
        course_options(given)
    except CaptionerError as error:  # the course writes its flags with underscores
        message = re.sub(r"--[a-z-]+", lambda flag: "--" + flag[0][2:].replace("-", "_"), str(error))
        raise CaptionerError(message) from None
    if args.window_size < 1:
        raise CaptionerError(f"--window_size must be at least 1, not {args.window_size}.")
    if args.task == "test":
        if not args.chkpt_path:
            raise CaptionerError("--task test loads a trained model. Give its folder with --chkpt_path.")
        find_run(args.chkpt_path)


def truth(text: str) -> bool:
    return text.lower() not in ("false", "no", "0", "")
