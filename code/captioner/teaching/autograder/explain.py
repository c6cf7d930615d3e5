"""From an exception in a student's code to a line or two of feedback."""

import re
import traceback
from importlib import metadata
from pathlib import Path

from .parts import CheckFailed, Verdict

LONGEST_ERROR = 300
KERAS_WRAPPING = re.compile(  # what Keras puts before and after an error in a layer, and its bold type
    r"Exception encountered when calling .*|(?s:(Call arguments|Arguments) received by .*)|\x1b\[\d*m"
)

# What code for TensorFlow 2.15 raises under Keras 3 and NumPy 2, and the other way round.
VERSION_ERRORS = re.compile(
    r"was removed in the NumPy"
    r"|module 'numpy' has no attribute '(float|int|bool|object)'"
    r"|module '[\w.]*keras[\w.]*' has no attribute '(saving|ops|random|config|experimental|__internal__)'"
    r"|cannot import name '(ops|random|saving)' from '[\w.]*keras"
    r"|No module named '(tf_keras|numpy\._core|keras\.(ops|engine|src))"
    r"|object has no attribute '(apply|_distribution_strategy)'"
    r"|add_weight\(\) got multiple values for argument 'shape'"
    r"|missing a required argument: 'sequences'"  # a recurrent layer's first argument was `inputs`
    r"|Only input tensors may be passed as positional arguments"
    r"|Keras 3"
)


def version_problem(cause: str) -> CheckFailed:
    versions = f"Keras {metadata.version('keras')} and NumPy {metadata.version('numpy')}"
    remedy = "Run it in the environment that it was written for, such as TensorFlow 2.15."
    return CheckFailed(f"Version problem, under {versions}. {remedy} {cause}", "version")


def explain(error: BaseException, folder: Path) -> Verdict:
    """`folder` holds the student's files."""
    if isinstance(error, CheckFailed):
        return Verdict(error.outcome, str(error))
    text = " ".join(KERAS_WRAPPING.sub("", str(error)).split())
    short = text if len(text) <= LONGEST_ERROR else text[:LONGEST_ERROR] + "..."
    place = _place(error, folder)
    if VERSION_ERRORS.search(text):
        return explain(version_problem(f"{place}{short}"), folder)
    if isinstance(error, NotImplementedError):
        return Verdict("failed", f"{place}Not written yet. {short}".strip())
    if isinstance(error, SystemExit):
        return Verdict("failed", f"{place}The code exits. Put a script's work under `if __name__ == ...`.")
    if isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] == "captioner":
        return Verdict("failed", f"{place}It imports captioner, which holds the solution. Write your own.")
    return Verdict("failed", f"{place}{type(error).__name__}: {short}")


def _place(error: BaseException, folder: Path) -> str:
    """The last of the student's lines that ran."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    own = [f"{Path(file).name}, line {line}: " for file, line in places if Path(file).parent == folder]
    return own[-1] if own else ""
