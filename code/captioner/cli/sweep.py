"""Train and score every run of a study file, and write its table and its report."""

import argparse
from dataclasses import replace
from pathlib import Path

from captioner.cli.dataset_flags import add_dataset_flags, dataset_keywords
from captioner.console import notice, printable
from captioner.locations import existing
from captioner.outputs import check_output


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
    add("--overwrite", action="store_true", help="replace tables and a page that sweep did not write")
    add_dataset_flags(parser)


def run(args: argparse.Namespace) -> int:
    existing(args.study, "a study's TOML file")
    existing(args.data, "a dataset, a store, or a folder of stores")

    from captioner.pipeline.study import read_study

    study = read_study(args.study)
    study = replace(study, dataset_choices=study.dataset_choices | dataset_keywords(args))

    from captioner.pipeline.sweep import caption_files, sweep
    from captioner.views import comparison, study_tables, summary
    from captioner.views.report import is_our_page, write_report

    markdown, records, page = (args.output / f"{args.study.stem}.{kind}" for kind in ("md", "json", "html"))
    outputs = {markdown: study_tables.is_our_markdown, records: study_tables.is_our_json, page: is_our_page}
    inputs = [args.study, *(caption_files(study, args.data) if records.exists() else ())]
    for path, is_ours in outputs.items():
        check_output(path, is_ours, args.overwrite, inputs)

    runs, failed = outcome = sweep(study, args.data, args.output)
    caveats = summary.caveats(runs, failed, planned_baseline=study.trials[0].name)
    notes = [summary.headline(runs), *caveats]
    tables = comparison.tables(runs, study.temperatures, study.retrieval)
    print(*(table.text() for table in tables), *map(printable, notes), sep="\n\n", flush=True)

    study_tables.save_markdown(markdown, study.title, notes, [*tables, comparison.data_table(runs)])
    study_tables.save_json(records, study, outcome)
    write_report(runs, page, study.title, caveats, study.temperatures, study.retrieval)
    notice(f"Wrote {markdown}, {records} and {page}.")
    if failed:
        notice(f"error: {len(failed)} of the {len(study.trials)} runs failed, for the reasons above.")
    return int(bool(failed))
