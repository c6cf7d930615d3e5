"""The verdict on each part of one submission, in this process."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras

from . import checks
from .checks.checkpoints import Checkpoint, perplexity
from .course import Course, eager_and_unfiltered, without_solution
from .explain import explain
from .parts import COURSE_MODULES, PARTS, Verdict
from .stand_ins import STAND_INS


class Grader:
    """Use it inside `course.importable()`. `checkpoints` has an entry for each part about perplexity."""

    def __init__(self, folder: Path, checkpoints: Mapping[str, Checkpoint]) -> None:
        self.course = Course(folder.resolve())
        self.checkpoints = checkpoints
        self.verdicts: dict[str, Verdict] = {}

    def verdict(self, part: str) -> Verdict:
        if part not in self.verdicts:
            for module in COURSE_MODULES:
                self.course.load(module)
            if part in self.checkpoints:
                self.verdicts[part] = self._attempt(lambda: perplexity(self.course, self.checkpoints[part]))
            else:
                self.verdicts[part] = self._code_verdict(part)
        return self.verdicts[part]

    def _code_verdict(self, part: str) -> Verdict:
        """A part is right if it works with stand-ins for its failed parts, or works as it is."""
        failed = [name for name in PARTS[part].uses if not self.verdict(name).passed]
        stand_ins = {name: value for each in failed for name, value in STAND_INS[each].items()}
        verdict = self._check_code(part, stand_ins)
        is_safe = all(self.verdicts[name].outcome != "stopped" for name in failed)
        if failed and is_safe and not verdict.passed:
            unaided = self._check_code(part, {})
            return unaided if unaided.passed else verdict
        return verdict

    def _check_code(self, part: str, stand_ins: Mapping[str, Any]) -> Verdict:
        with without_solution(), eager_and_unfiltered(), self.course.replaced(stand_ins):
            return self._attempt(lambda: getattr(checks, part)(self.course))

    def _attempt(self, check: Callable[[], str | None]) -> Verdict:
        keras.utils.set_random_seed(0)
        self.course.advice = []
        try:
            return Verdict("passed", check() or "", list(dict.fromkeys(self.course.advice)))
        except (Exception, SystemExit) as error:
            return explain(error, self.course.folder)
