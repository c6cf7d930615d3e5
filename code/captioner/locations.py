"""Checks of the paths that users give, light enough to answer at once."""

from pathlib import Path

from captioner import course
from captioner.errors import CaptionerError

MANIFEST = "run.json"
DATA = "a store, a data.p, or a dataset's folder or caption file"
DATA_FOLDER = (course.FOLDER.parent if course.IS_CHECKOUT else Path.cwd()) / "data"
SHIPPED = Path(__file__).parent / "shipped"


def existing(path: Path, role: str) -> Path:
    if not path.exists():
        raise CaptionerError(f"{path} does not exist. Give {role}.")
    return path


def find_run(run: Path | str) -> Path:
    """The folder of a run. `shipped` is the model inside the package, and `./shipped` a folder so named."""
    folder = SHIPPED if run == "shipped" else Path(run)
    if not (folder / MANIFEST).is_file():
        problem = f"has no {MANIFEST}" if folder.exists() else "does not exist"
        raise CaptionerError(f"There is no trained model at {run}: it {problem}. Train one first.")
    return folder
