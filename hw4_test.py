"""The autograder: `pytest hw4_test.py` grades code/, and `HW4_CODE=DIR pytest hw4_test.py` any other folder.

There is a test for each part of the assignment. A failure names the likely mistake, and a warning is advice
that costs no points. A part that fails does not fail the parts that call it.

The perplexity limits apply to rnn_model/ and transformer_model/, on data/data.p, beside the graded folder.
HW4_RNN_MODEL, HW4_TRANSFORMER_MODEL and HW4_DATA name others.
"""

import os
import sys
import warnings
from pathlib import Path
from unittest import mock

import pytest

HERE = Path(__file__).resolve().parent
IS_STENCIL = (HERE / "autograder").is_dir()  # else this is the repository of captioner

with mock.patch("sys.path", [str(HERE if IS_STENCIL else HERE / "code/captioner/teaching"), *sys.path]):
    from autograder.checks.checkpoints import Checkpoint
    from autograder.grader import Grader
    from autograder.parts import PARTS
    from autograder.scheme import read_scheme


def located(variable, default):
    if named := os.environ.get(variable):
        if not Path(named).exists():
            pytest.exit(f"{variable} names {named}, which does not exist.", pytest.ExitCode.USAGE_ERROR)
        return Path(named).resolve()
    return default if default.exists() else None


@pytest.fixture(scope="module")
def grader():
    code = located("HW4_CODE", HERE / "code")
    data = located("HW4_DATA", code.parent / "data" / "data.p")
    checkpoints = {}
    for kind, limit in read_scheme().perplexity.items():
        folder = located(f"HW4_{kind.upper()}_MODEL", code.parent / f"{kind}_model")
        checkpoints[f"{kind}_perplexity"] = Checkpoint(kind, folder, data, limit)
    grader = Grader(code, checkpoints)
    with grader.course.importable():
        yield grader


@pytest.mark.parametrize("part", PARTS)
def test_part(grader, part):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the libraries' own would bury the advice
        verdict = grader.verdict(part)
    for advice in verdict.advice:
        warnings.warn(f"{PARTS[part].title}: {advice}", stacklevel=1)

    # A student must hand in trained models. A clone of the repository has none, or those of the demo set.
    asked_for = any(name.startswith("HW4_") and name != "HW4_DATA" for name in os.environ)
    excused = () if IS_STENCIL else ("missing",) if asked_for else ("missing", "foreign")
    if verdict.outcome in excused:
        pytest.skip(verdict.message)
    if not verdict.passed:
        pytest.fail(f"{PARTS[part].title}: {verdict.message}", pytrace=False)
