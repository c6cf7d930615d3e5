"""The one rule for every command that writes a file: replace only our own."""

from collections.abc import Callable, Iterable
from pathlib import Path

from captioner.errors import CaptionerError
from captioner.files import check_writable


def check_output(
    path: Path, is_ours: Callable[[Path], bool], overwrite: bool = False, inputs: Iterable[Path] = ()
) -> None:
    """Call this before the work starts. `is_ours` tells from a file's content that we wrote it.

    Someone else's file is replaced only with `overwrite`, and one of the command's `inputs` never.
    """
    if path.is_dir():
        raise CaptionerError(f"{path} is a folder. Name a file to write.")
    if path.is_file():
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise CaptionerError(f"{path} is an input of this command. Name another file to write.")
        if not (overwrite or path.stat().st_size == 0 or is_ours(path)):
            raise CaptionerError(
                f"{path} exists, and this command did not write it. Name another file, or add --overwrite."
            )
    check_writable(path.parent)
