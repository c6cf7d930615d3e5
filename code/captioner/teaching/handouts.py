"""What the stencil and the grading must agree on: the scheme, the data and the autograder's files."""

from pathlib import Path

from captioner.data.course import KEYS, read_course_pickle, write_course_pickle
from captioner.errors import CaptionerError
from captioner.locations import existing
from captioner.teaching.autograder.parts import GradingError
from captioner.teaching.autograder.scheme import DEFAULT_SCHEME, Scheme, read_scheme


def scheme_at(path: Path | None) -> Scheme:
    try:
        return read_scheme(path and existing(path, "a copy of `captioner grade --show-scheme`"))
    except GradingError as error:
        raise CaptionerError(str(error)) from None


def copy_data(source: Path, target: Path) -> None:
    """Check a `data.p`, and copy the course's keys alone. The others hold paths on the teacher's disk."""
    data = read_course_pickle(source)
    write_course_pickle({key: getattr(data, key) for key in KEYS}, target)


def autograder_files(scheme: Scheme) -> dict[str, str]:
    """Each file's path and text. `scheme` takes the place of the default one."""
    package = DEFAULT_SCHEME.parent
    files = {
        file.relative_to(package.parent).as_posix(): file.read_text(encoding="utf-8")
        for file in sorted(package.rglob("*.py"))
    }
    tables = [
        "\n".join([f"[{name}]", *(f"{key} = {value}" for key, value in values.items())])
        for name, values in scheme._asdict().items()
    ]
    return files | {f"{package.name}/{DEFAULT_SCHEME.name}": "\n\n".join(tables) + "\n"}
