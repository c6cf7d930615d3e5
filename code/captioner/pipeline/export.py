"""Captioning many photos into a CSV file and sidecars, one photo at a time."""

import hashlib
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from captioner.console import notice, progress
from captioner.data import sidecars
from captioner.data.export import CSV_HEADER, Row, csv_line, one_line
from captioner.data.folders import is_photo
from captioner.errors import CaptionerError
from captioner.files import atomic_file, cache_dir, check_writable
from captioner.outputs import check_output
from captioner.pipeline.caption import Caption

Describe = Callable[[Sequence[Path]], Iterable[list[Caption] | CaptionerError]]


class Outcome(NamedTuple):
    photo: Path
    caption: str = ""
    confidence: float | None = None
    error: CaptionerError | None = None
    skipped: bool = False  # it had a sidecar already


def caption_photos(
    photos: Sequence[Path],
    describe: Describe,
    csv: Path | None = None,
    sidecar: str | None = None,
    prefix: str = "",
    overwrite: bool = False,
) -> Iterator[Outcome]:
    """Each photo's outcome, once its sidecar is written. The CSV file takes its place after the last one."""
    if csv:
        _check_csv(csv, photos, overwrite)
    if sidecar:
        outcomes = _into_sidecars(photos, describe, prefix, sidecar, overwrite)
    else:
        outcomes = _captioned(photos, describe, prefix)
    return _into_csv(outcomes, csv) if csv else outcomes


def _check_csv(path: Path, photos: Sequence[Path], overwrite: bool) -> None:
    if is_photo(path):
        raise CaptionerError(f"--csv names the file to write, and {path} is a photo's name.")
    check_output(path, lambda path: _receipt(path).exists(), overwrite, inputs=photos)


def _captioned(photos: Sequence[Path], describe: Describe, prefix: str) -> Generator[Outcome, None, None]:
    results = zip(photos, describe(photos), strict=True)
    for photo, result in progress(results, "Captioning", len(photos)) if len(photos) > 1 else results:
        if isinstance(result, CaptionerError):
            yield Outcome(photo, error=result)
        else:
            yield Outcome(photo, one_line(f"{prefix} {result[0].text}"), result[0].confidence)


def _into_sidecars(
    photos: Sequence[Path], describe: Describe, prefix: str, kind: str, overwrite: bool
) -> Iterator[Outcome]:
    names = sidecars.names_beside(photos, kind)
    skipped = set() if overwrite else {photo for photo in photos if _has_sidecar(photo, names[photo], kind)}
    wanted = [photo for photo in photos if photo not in skipped]
    for folder in {photo.parent for photo in wanted}:
        check_writable(folder)
    if skipped:
        notice(f"Skipping {len(skipped):,} photo(s) with a sidecar. Add --overwrite to caption them again.")
    _report_full_names(wanted, names, kind)

    with closing(_captioned(wanted, describe, prefix)) as fresh:
        for photo in photos:
            path = photo.parent / names[photo]
            yield _kept(photo, path, kind) if photo in skipped else _written(next(fresh), path)


def _has_sidecar(photo: Path, name: str, kind: str) -> bool:
    """Either its own, or one that it shares with a photo of the same stem."""
    return os.path.lexists(photo.parent / name) or os.path.lexists(photo.with_suffix(f".{kind}"))


def _kept(photo: Path, sidecar: Path, kind: str) -> Outcome:
    if os.path.lexists(sidecar):
        return Outcome(photo, sidecars.read(sidecar), skipped=True)
    shared = photo.with_suffix(f".{kind}")
    remedy = f"If it describes this one, rename it to {sidecar.name}."
    return Outcome(photo, error=CaptionerError(f"{shared} fits {photo.name} and another photo. {remedy}"))


def _report_full_names(photos: Sequence[Path], names: dict[Path, str], kind: str) -> None:
    full = [photo.parent / names[photo] for photo in photos if Path(names[photo]).stem == photo.name]
    if full:
        notice(
            f"{len(full):,} sidecar(s) keep the photo's extension, as {full[0]} does, so that no two photos "
            f"share one. For a tool that reads only {Path(full[0].stem).stem}.{kind}, rename the photos."
        )


def _written(outcome: Outcome, sidecar: Path) -> Outcome:
    try:
        if not outcome.error:
            sidecars.write(sidecar, outcome.caption)
    except CaptionerError as error:
        return Outcome(outcome.photo, error=CaptionerError(*error.args))
    return outcome


def _into_csv(outcomes: Iterable[Outcome], path: Path) -> Iterator[Outcome]:
    rows = 0
    with atomic_file(path) as scratch, scratch.open("wb") as file:
        file.write(CSV_HEADER)
        for outcome in outcomes:
            if not outcome.error:
                name = _name_from(path.parent, outcome.photo)
                for caption in outcome.caption.strip().split("\n"):  # a kept sidecar may hold several
                    file.write(csv_line(Row(name, caption, outcome.confidence)))
                    rows += 1
            yield outcome
        if not rows:
            raise CaptionerError(f"No photo got a caption, so {path} was not written.")
    _receipt(path).touch()
    notice(f"Wrote {rows:,} row(s) to {path}.")


def _name_from(folder: Path, photo: Path) -> str:
    """Relative to `folder` if the photo lies under it, so that the two can be moved together."""
    folder, photo = folder.resolve(), photo.parent.resolve() / photo.name
    return (photo.relative_to(folder) if photo.is_relative_to(folder) else photo).as_posix()


def _receipt(csv: Path) -> Path:
    """An empty file, named after the CSV's content, which shows that we wrote exactly that.

    The header could not show it: people correct these files, and their corrections must not be replaced.
    """
    with csv.open("rb") as file:
        return cache_dir("csv-receipts") / hashlib.file_digest(file, "sha256").hexdigest()
