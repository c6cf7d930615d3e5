"""Grade submissions of the course assignment. This runs the students' code, with your rights."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from captioner.console import notice
from captioner.errors import CaptionerError
from captioner.locations import existing
from captioner.outputs import check_output

if TYPE_CHECKING:
    from captioner.teaching.autograder.results import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "submissions",
        metavar="SUBMISSION",
        type=Path,
        nargs="*",
        help="a folder or zip file, or a class of them",
    )
    add("-o", "--output", metavar="GRADES.csv", type=Path, help="write the points and the feedback here")
    add("--data", metavar="data.p", type=Path, help="the class's data; without it, no model earns points")
    add("--python", default=sys.executable, help="the Python of the class's environment (default: this one)")
    add("--scheme", metavar="FILE", type=Path, help="points and limits: an edited copy of --show-scheme")
    add("--show-scheme", action="store_true", help="print the default scheme, and grade nothing")
    add("--feedback", metavar="DIR", type=Path, help="write a text file for each student here")
    add("--json", action="store_true", help="print a line of JSON for each submission")
    add(
        "--gradescope", metavar="results.json", type=Path, help="write one submission's result for Gradescope"
    )
    add("--gradescope-archive", metavar="FILE.zip", type=Path, help="write the autograder to upload there")
    add("--overwrite", action="store_true", help="replace files that this command did not write")


def run(args: argparse.Namespace) -> None:
    from captioner.teaching import gradebook, gradescope, grading, handouts
    from captioner.teaching.autograder.scheme import DEFAULT_SCHEME

    if args.show_scheme:
        print(DEFAULT_SCHEME.read_text(encoding="utf-8"), end="")
        return
    if not (args.submissions or args.gradescope_archive):
        raise CaptionerError("There is nothing to grade. Give a submission, or a folder of them.")
    scheme = handouts.scheme_at(args.scheme)
    data = args.data and existing(args.data, "the class's data.p")
    environment = grading.environment_of(args.python)
    inputs = [*args.submissions, *filter(None, (args.scheme, data))]

    if args.gradescope_archive:
        if data is None:
            raise CaptionerError("--gradescope-archive needs --data, the data.p that the class trains on.")
        check_output(args.gradescope_archive, gradescope.is_archive, args.overwrite, inputs)
        gradescope.write_archive(args.gradescope_archive, scheme, data, environment)
        notice(f"Wrote {args.gradescope_archive}, for {environment}. Give the assignment 3 GB of memory.")
    if not args.submissions:
        return

    with grading.found_submissions(args.submissions) as submissions:
        if args.gradescope and len(submissions) > 1:
            raise CaptionerError(f"--gradescope takes one submission, and there are {len(submissions)}.")
        letters = gradebook.feedback_files(submissions, args.feedback) if args.feedback else {}
        outputs = [(args.output, gradebook.is_gradebook), (args.gradescope, gradescope.is_results)]
        for path, is_ours in outputs + [(path, gradebook.is_feedback) for path in letters.values()]:
            if path:
                check_output(path, is_ours, args.overwrite, [*inputs, *submissions.values()])
        notice(f"Running the code of {len(submissions)} submission(s) with your rights, under {environment}.")
        if data is None:
            notice(
                "There is no --data, so no trained model is tested, and the perplexity parts score nothing."
            )
        results = grading.grade_all(submissions, scheme, data, environment.executable)

    if args.output:
        gradebook.write_gradebook(results, args.output)
    if args.gradescope:
        gradescope.write_results(results[0], args.gradescope)
    for result in results if letters else ():
        gradebook.write_feedback(result, letters[result.name])
    if args.json:
        print("\n".join(json.dumps(result.record()) for result in results))
    else:
        print("\n\n".join([*map(gradebook.feedback_text, results), _table(results)]), flush=True)
    if outdated := sum(result.has("version") for result in results):
        notice(
            f"{outdated} submission(s) lost points to a version problem, so those grades are not fair yet. "
            "Grade again with --python, in the class's environment. The course's own has TensorFlow 2.15."
        )


def _table(results: "list[Result]") -> str:
    """A row a submission, and a narrow column for each part that has points."""
    from captioner.teaching.autograder.parts import PARTS
    from captioner.views.tables import text_table

    first = results[0]
    parts = [part for part in PARTS if first.scheme.points[part]]
    rows = [["(out of)", first.max_score, *(first.scheme.points[part] for part in parts)]]
    rows += [[result.name, result.score, *map(result.points, parts)] for result in results]
    header = ["Submission", "Score", *(PARTS[part].heading for part in parts)]
    return text_table(header, [[name, *(f"{each:g}" for each in points)] for name, *points in rows])
