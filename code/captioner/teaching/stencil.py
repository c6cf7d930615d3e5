"""The stencil: the course's own files with the solution removed, and all that a class needs beside them."""

import shutil
import tempfile
import tomllib
from filecmp import cmp
from functools import partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from captioner import course
from captioner.data.course import read_course_pickle
from captioner.files import atomic_file
from captioner.outputs import check_output
from captioner.teaching.autograder.parts import PARTS
from captioner.teaching.autograder.scheme import Scheme
from captioner.teaching.blanks import blanked
from captioner.teaching.handouts import autograder_files, copy_data

KIT = Path(__file__).with_name("kit")
HW4_TEST = (course.FOLDER.parent if course.IS_CHECKOUT else KIT) / "hw4_test.py"
COPIED = {
    "code/layers.py": course.FOLDER / "layers.py",
    "code/assignment.py": KIT / "assignment.py",
    "hw4_test.py": HW4_TEST,
    "visualize.ipynb": KIT / "visualize.ipynb",
    "requirements.txt": KIT / "requirements.txt",
}
RENDERED = {"README.md": "handout.md", ".github/workflows/classroom.yml": "classroom.yml"}
FOR_TEACHERS = ("__main__.py", "results.py", "runner.py", "submissions.py", "worker.py")  # of the autograder
DATA = "data/data.p"


def write_stencil(folder: Path, data: Path, scheme: Scheme, overwrite: bool = False) -> None:
    """A file that is there and differs may hold someone's work, so nothing is written unless `overwrite`."""
    with tempfile.TemporaryDirectory() as scratch:
        staged = {DATA: Path(scratch, "data.p")}
        copy_data(data, staged[DATA])
        for number, (name, text) in enumerate(_texts(staged[DATA], scheme).items()):
            staged[name] = Path(scratch, str(number))
            staged[name].write_bytes(text.encode())
        inputs = [data, HW4_TEST, *course.FOLDER.glob("*.py")]
        for name, file in staged.items():
            if (folder / name).exists():
                check_output(folder / name, partial(cmp, file, shallow=False), overwrite, inputs)
        for name, file in staged.items():
            with atomic_file(folder / name) as target:
                shutil.copyfile(file, target)


def _texts(data: Path, scheme: Scheme) -> dict[str, str]:
    """Each text file's path in the stencil, and its content."""
    texts = {name: file.read_text(encoding="utf-8") for name, file in COPIED.items()}
    for module, tasks in tomllib.loads((KIT / "tasks.toml").read_text(encoding="utf-8")).items():
        file = course.FOLDER / f"{module}.py"
        texts[f"code/{file.name}"] = blanked(file.read_text(encoding="utf-8"), tasks, str(file))

    templates = Environment(
        loader=FileSystemLoader(KIT), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    scored = {part: PARTS[part].title for part, points in scheme.points.items() if points}
    for name, template in RENDERED.items():
        texts[name] = templates.get_template(template).render(
            scheme=scheme, scored=scored, data=read_course_pickle(data)
        )
    texts[".gitignore"] = "__pycache__/\n.pytest_cache/\n.ipynb_checkpoints/\n.venv/\n"
    autograder = autograder_files(scheme)
    return texts | {name: text for name, text in autograder.items() if Path(name).name not in FOR_TEACHERS}
