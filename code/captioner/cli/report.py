"""Write one self-contained page that compares trained runs."""

import argparse
from pathlib import Path

from captioner.cli.flags import add_images, add_options, given_options
from captioner.console import printable
from captioner.errors import CaptionerError
from captioner.locations import DATA, existing, find_run
from captioner.options.declare import check
from captioner.options.decoding import DecodeOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", metavar="RUN", nargs="+", help="a run folder or `shipped`; the first is the baseline")
    add("-o", "--output", metavar="FILE.html", type=Path, required=True, help="the page to write")
    add("--data", type=Path, help="a store, a data.p or a dataset (default: each run's own)")
    add_images(parser)
    add("--title", default="Image captioning results", metavar="TEXT", help="(default: %(default)s)")
    add("--figures", type=Path, metavar="DIR", help="also save the figures here, as PNG files")
    add("--retrieval", action="store_true", help="also rank images and sentences")
    add(
        "--temperatures",
        type=float,
        nargs="+",
        default=(),
        metavar="X",
        help="sample every run at these (default: the first run alone, at six from 0.1 to 2)",
    )
    add_options(parser, DecodeOptions, "decoding")


def run(args: argparse.Namespace) -> None:
    options = given_options(args, DecodeOptions)
    for temperature in args.temperatures:
        check(DecodeOptions, {"temperature": temperature})
    for folder in args.runs:
        find_run(folder)
    if args.data:
        existing(args.data, DATA)
    if args.output.suffix.lower() not in (".html", ".htm") or args.output.is_dir():
        raise CaptionerError(f"-o names the page to write, such as report.html, not {args.output}.")

    from captioner.pipeline.assessment import assess
    from captioner.views.report import write_report

    runs = assess(args.runs, args.data, args.images, **options)
    write_report(runs, args.output, args.title, args.temperatures, args.retrieval, args.figures)
    print(printable(f"Wrote {args.output}."))
