"""A submission's files as modules, kept apart from any other copy of the assignment."""

import importlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import keras
import tensorflow as tf

from .explain import explain
from .parts import COURSE_MODULES, CheckFailed, Verdict
from .stand_ins import STAND_INS


class Course:
    """Imports each file once. Use it inside `importable`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.imports: dict[str, Verdict] = {}
        self.advice: list[str] = []  # of the check that is running
        self.stand_ins: Mapping[str, Any] = {}

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Make `import model` and the like find this folder's files, and never another folder's."""
        own = {file.stem for file in self.folder.glob("*.py")}
        names = {*COURSE_MODULES, "layers", "assignment", "preprocessing"}
        with _hidden(names, absent=names - own), mock.patch("sys.path", [str(self.folder), *sys.path]):
            importlib.invalidate_caches()
            yield

    def load(self, name: str) -> Verdict:
        """Import one of the three files, unless that was tried before."""
        if name not in self.imports:
            try:
                if not (self.folder / f"{name}.py").is_file():
                    raise CheckFailed(f"There is no {name}.py.")
                with without_solution():
                    importlib.import_module(name)
                self.imports[name] = Verdict("passed")
            except (Exception, SystemExit) as error:
                self.imports[name] = explain(error, self.folder)
        if name == "transformer" and not self.imports[name].passed:
            # decoder.py imports it, and the RNN must not pay for it.
            sys.modules[name] = ModuleType(name)
            for replacements in STAND_INS.values():
                vars(sys.modules[name]).update(replacements)
        return self.imports[name]

    def get(self, module: str, name: str) -> Any:
        """A class or function that the student wrote, or its stand-in while there is one."""
        if name in self.stand_ins:
            return self.stand_ins[name]
        if not (verdict := self.load(module)).passed:
            raise CheckFailed(verdict.message, verdict.outcome)
        found = getattr(sys.modules[module], name, None)
        if found is None:
            raise CheckFailed(f"{module}.py has no {name}.")
        # Inheriting `call` from elsewhere is no more the student's work than importing the class is.
        author = next((kind for kind in getattr(found, "__mro__", ()) if "call" in vars(kind)), found)
        source = getattr(author, "__module__", "")
        if not (self._is_own(sys.modules.get(source)) or source.startswith("keras.")):
            raise CheckFailed(f"{name} comes from outside the submission. Write it in {module}.py.")
        return found

    @contextmanager
    def replaced(self, stand_ins: Mapping[str, Any]) -> Iterator[None]:
        """Put `stand_ins` in place of the student's classes and functions of those names."""
        with ExitStack() as patches:
            patches.enter_context(mock.patch.object(self, "stand_ins", stand_ins))
            for module in filter(None, map(sys.modules.get, COURSE_MODULES)):
                for name, stand_in in stand_ins.items():
                    patches.enter_context(mock.patch.object(module, name, stand_in, create=True))
            yield

    def _is_own(self, module: ModuleType | None) -> bool:
        file = getattr(module, "__file__", None)
        return file is not None and Path(file).resolve().is_relative_to(self.folder)


@contextmanager
def without_solution() -> Iterator[None]:
    """Make `captioner` look uninstalled."""
    loaded = {name for name in sys.modules if name.startswith("captioner.")}
    with _hidden({"captioner", *loaded}, absent={"captioner"}):
        yield


@contextmanager
def eager_and_unfiltered() -> Iterator[None]:
    """Run `tf.function`s as plain Python, so that checks can watch values, and keep errors as raised."""
    was_eager = tf.config.functions_run_eagerly()
    switch = keras.config if hasattr(keras, "config") else tf.debugging  # Keras 3 has its own
    was_filtered = switch.is_traceback_filtering_enabled()
    tf.config.run_functions_eagerly(True)
    switch.disable_traceback_filtering()
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(was_eager)
        if was_filtered:
            switch.enable_traceback_filtering()


@contextmanager
def _hidden(names: set[str], absent: set[str]) -> Iterator[None]:
    """Set the loaded modules of these `names` aside. The `absent` ones cannot be imported meanwhile."""
    others = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    sys.modules.update(dict.fromkeys(absent))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in names:
            sys.modules.pop(name, None)
        sys.modules.update(others)
