"""Write one self-contained page that compares trained runs."""

import argparse
from pathlib import Path

from captioner.cli.dataset_flags import add_dataset_flags, dataset_keywords
from captioner.cli.flags import add_options, given_options
from captioner.console import printable
from captioner.errors import CaptionerError
from captioner.locations import DATA, existing, find_run
from captioner.options.declare import check, flag
from captioner.options.decoding import DecodeOptions, RetrievalOptions
from captioner.outputs import check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", metavar="RUN", nargs="+", help="a run folder or `shipped`; the first is the baseline")
    add("-o", "--output", metavar="FILE.html", type=Path, required=True, help="the page to write")
    add("--data", type=Path, help="a store, a data.p or a dataset (default: each run's own)")
    add_dataset_flags(parser)
    add("--title", default="Image captioning results", metavar="TEXT", help="(default: %(default)s)")
    add("--figures", type=Path, metavar="DIR", help="also save the figures here, as PNG files")
    add("--overwrite", action="store_true", help="replace a page or figures that report did not write")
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
    add_options(parser, RetrievalOptions, "retrieval")


def run(args: argparse.Namespace) -> None:
    options = given_options(args, DecodeOptions)
    ranking = given_options(args, RetrievalOptions)
    if ranking and not args.retrieval:
        raise CaptionerError(f"{flag(min(ranking))} needs --retrieval.")
    for temperature in args.temperatures:
        check(DecodeOptions, {"temperature": temperature})
    for folder in args.runs:
        find_run(folder)
    if args.data:
        existing(args.data, DATA)
    if args.output.suffix.lower() not in (".html", ".htm") or args.output.is_dir():
        raise CaptionerError(f"-o names the page to write, such as report.html, not {args.output}.")

    from captioner.pipeline.assessment import assess
    from captioner.pipeline.study import check_decoding
    from captioner.storage.run import Run
    from captioner.views.report import figure_files, is_our_figure, is_our_page, write_report
    from captioner.views.summary import caveats

    check_decoding(options)
    check_output(args.output, is_our_page, args.overwrite, inputs=[args.data] if args.data else [])
    if args.figures:
        for path in figure_files(args.figures, {Run.open(folder).options.type for folder in args.runs}):
            check_output(path, lambda figure: is_our_figure(figure, args.output), args.overwrite)

    runs = assess(args.runs, args.data, dataset_keywords(args), ranking, **options)
    notes = caveats(runs, failed={})
    write_report(runs, args.output, args.title, notes, args.temperatures, args.retrieval, args.figures)
    print(printable(f"Wrote {args.output}."))
