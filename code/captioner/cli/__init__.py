"""The `captioner` command. Each module here has `add_arguments(parser)` and `run(args)`."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Callable, Sequence

from captioner.console import notice
from captioner.errors import CaptionerError
from captioner.runtime import startup

COMMANDS = (
    "download",
    "prepare",
    "train",
    "evaluate",
    "caption",
    "score",
    "search",
    "sweep",
    "report",
    "serve",
    "stencil",
    "grade",
)


def build_parser(only: str | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="captioner", description="Train, run and score image captioners.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in [only] if only in COMMANDS else COMMANDS:
        module = importlib.import_module(f"captioner.cli.{name}")
        command = commands.add_parser(str(name), help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def exit_code(job: Callable[[], int | None]) -> int:
    """Run `job`. What the user can put right ends in one line, not in a traceback."""
    startup.in_own_process = True
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a caption may hold letters that the locale lacks
    try:
        return job() or 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (CaptionerError, OSError) as error:
        notice(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        notice("Interrupted.")
        return 130


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    args = build_parser(only=argv[0] if argv else None).parse_args(argv)
    return exit_code(lambda: args.run(args))
