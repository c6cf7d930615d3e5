"""Train and score every run of a study file, and write its table and its report."""

import argparse
from pathlib import Path

from captioner.console import notice
from captioner.locations import existing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("study", metavar="STUDY.toml", type=Path, help="the runs to compare")
    add(
        "--data",
        type=Path,
        required=True,
        help="a dataset, a store, or a folder with a store for each encoder",
    )
    add(
        "-o",
        "--output",
        metavar="DIR",
        type=Path,
        required=True,
        help="runs that are already here are reused",
    )


def run(args: argparse.Namespace) -> int:
    existing(args.study, "a study's TOML file")
    existing(args.data, "a dataset, a store, or a folder of stores")

    from captioner.pipeline.study import read_study

    study = read_study(args.study)

    from captioner.pipeline.sweep import sweep
    from captioner.views.comparison import save_tables, tables

    assessments = sweep(study, args.data, args.output)
    shown = tables(assessments, study.temperatures, study.retrieval)
    print("\n\n".join(table.text() for table in shown), flush=True)
    markdown, figures, page = (args.output / f"{args.study.stem}.{kind}" for kind in ("md", "json", "html"))
    save_tables(assessments, study, markdown, figures)

    from captioner.views.report import write_report

    write_report(assessments, page, study.title, study.temperatures, study.retrieval)
    notice(f"Wrote {markdown}, {figures} and {page}.")
    if failures := len(study.trials) - len(assessments):
        notice(f"error: {failures} of the {len(study.trials)} runs failed, for the reasons above.")
    return int(failures > 0)
