"""Caption photos in a browser, and over HTTP."""

import argparse

from captioner.errors import CaptionerError
from captioner.locations import find_run

LAST_PORT = 65535


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model",
        metavar="RUN",
        action="append",
        help="a run folder (default: the shipped model); give several to choose among them",
    )
    add("--port", type=int, default=8000, metavar="N", help="0 takes any free one (default: %(default)s)")
    add("--host", default="127.0.0.1", help="0.0.0.0 admits other machines (default: this machine alone)")


def run(args: argparse.Namespace) -> None:
    if not 0 <= args.port <= LAST_PORT:
        raise CaptionerError(f"--port must be from 0 to {LAST_PORT}, not {args.port}.")
    runs = args.model or ["shipped"]
    for folder in runs:
        find_run(folder)

    from captioner.views.server import serve

    serve(runs, args.host, args.port)
