"""What `preprocessing.py` leaves to the toolkit, and the choice of a `data.p` when the user names none."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from captioner import course
from captioner.console import notice
from captioner.data.course import CourseData, read_course_pickle, write_course_pickle
from captioner.data.dataset import Photo
from captioner.data.demo import write_demo
from captioner.data.fingerprints import copy_groups
from captioner.data.folders import files_in
from captioner.data.images import load_image
from captioner.data.readers import dataset_files, read_photos
from captioner.data.readers.entries import Record
from captioner.data.readers.finder import PhotoFinder
from captioner.errors import CaptionerError
from captioner.files import cache_dir, locked
from captioner.locations import DATA_FOLDER
from captioner.outputs import check_output
from captioner.pipeline.prepare import prepare_in_cache
from captioner.runtime.source import source_digest
from captioner.storage.store import Store

ENCODER = "resnet50"
SHOWN_SIZE = 224
GET_FLICKR8K = f"captioner download flickr8k {DATA_FOLDER}"
DEMO_NOTICE = f"This is the demo set of generated scenes, not Flickr8k. To get Flickr8k, run: {GET_FLICKR8K}"


def encode(photos: list[Photo], folder: Path, whole: bool = True) -> Store:
    """Features of a folder's photos, or of some of them. They are cached, so an interrupted run goes on."""
    return prepare_in_cache(photos, ["data.p", str(folder.absolute()), whole], ENCODER, grid=False)


def members_of_splits(store: Store) -> dict[str, np.ndarray]:
    """The indices of each split's photos. A copy of a training photo is no fair test, so it trains too."""
    is_test = np.array([photo.split == "test" for photo in store.photos])
    tested = int(is_test.sum())
    for copies in copy_groups(store.photo_fingerprints(np.arange(len(is_test)))):
        is_test[copies] = is_test[copies].all()
    if moved := tested - is_test.sum():
        notice(f"{moved} test photo(s) are copies of training photos, so they are trained on instead.")
    if is_test.all() or not is_test.any():
        raise CaptionerError(
            f"No photo is left to {'train' if is_test.all() else 'test'} on. Add more photos."
        )
    return {"train": np.flatnonzero(~is_test), "test": np.flatnonzero(is_test)}


def find_images(names: Sequence[str], folder: Path) -> list[Photo]:
    records = [Record(name, name, place=str(folder)) for name in names]
    finder = PhotoFinder(folder, records)
    paths = [finder.find(record) or folder / "Images" / record.name for record in records]
    return [Photo(path, "train", (), index) for index, path in enumerate(paths)]


def pixels(photos: Sequence[Photo]) -> np.ndarray:
    images = [load_image(photo.path, SHOWN_SIZE) for photo in photos]
    return np.array(images, np.uint8).reshape(-1, SHOWN_SIZE, SHOWN_SIZE, 3)


def source_record(folder: Path, reading: Mapping[str, Any]) -> dict[str, str]:
    """What a `data.p` keeps, to find its captions again."""
    record = {"folder": folder, **{name: value for name, value in reading.items() if value}}
    return {
        name: str(Path(v).absolute()) if name in ("folder", "images") else v for name, v in record.items()
    }


@contextmanager
def reserved_pickle(path: Path, folder: Path, overwrite: bool, reading: Mapping[str, Any]) -> Iterator[None]:
    """Find what would stop `path` from being built of `folder` before the work starts, and hold its lock."""
    if folder == DATA_FOLDER and not has_flickr8k(folder):
        raise CaptionerError(
            f"Flickr8k is not in {folder}. Run `{GET_FLICKR8K}`, or name its folder with --data_folder."
        )
    if not folder.exists():
        raise CaptionerError(f"--data_folder: there is no folder {folder}.")
    check_output(path, _is_our_pickle, overwrite, inputs=dataset_files(folder, **reading))
    with locked(_lock_file(path)):
        yield


def course_data_path(data: str | Path | None) -> tuple[Path, bool]:
    """The `data.p` to train on, and whether it is the demo set. The default one is built or renewed."""
    if data is not None:
        path = Path(data)
        if not path.is_file():
            raise CaptionerError(f"--data: there is no file {data}. Make one with `python preprocessing.py`.")
        return path, False
    path = DATA_FOLDER / "data.p"
    if not (path.exists() or has_flickr8k(DATA_FOLDER)):
        return _demo_pickle(), True
    if not path.exists():
        with locked(_lock_file(path), wait=True):
            if not path.exists():
                notice(f"Building {path} from Flickr8k. This happens once.")
                _build(DATA_FOLDER, path)
    return path, False


def read_current_pickle(path: Path, renew: bool) -> CourseData:
    """Read a `data.p`. If its captions have changed since it was built, `renew` it, or else say so."""
    data = read_course_pickle(path)
    reading: dict[str, Any] = dict(data.source or {})
    folder = Path(reading.pop("folder", path.parent))
    if "images" in reading:
        reading["images"] = Path(reading["images"])
    if not ((data.source or has_flickr8k(folder)) and _captions_changed(data, path, folder, reading)):
        return data
    if renew and data.encoder:
        notice(f"The captions in {folder} have changed since {path} was built, so it is built again.")
        with locked(_lock_file(path), wait=True):
            _build(folder, path, **reading)
        return read_course_pickle(path)
    notice(f"{path} is older than the captions in {folder}. `python preprocessing.py` builds a new one.")
    return data


def has_flickr8k(folder: Path) -> bool:
    files = files_in(folder, depth=1)
    return any(path.name.lower() in ("captions.txt", "flickr8k.token.txt") for path in files)


def _captions_changed(data: CourseData, path: Path, folder: Path, reading: dict[str, Any]) -> bool:
    """The files' times say whether it is worth reading them, and their content decides."""
    files = [file.stat() for file in dataset_files(folder, **reading)] if folder.exists() else []
    built = path.stat().st_mtime
    if not (data.train_raw_captions and data.test_raw_captions):  # the course's own file has only ids
        return any(file.st_mtime > built for file in files)
    if all(max(file.st_mtime, file.st_ctime) <= built for file in files):  # a copy may keep an old mtime
        return False
    try:
        today = [list(photo.captions) for photo in read_photos(folder, **reading)]
    except CaptionerError:  # the photos may have been deleted, since data.p does not need them
        return False
    return sorted(today) != sorted(data.train_raw_captions + data.test_raw_captions)


def _is_our_pickle(path: Path) -> bool:
    try:
        return read_course_pickle(path).encoder is not None
    except CaptionerError:
        return False


def _build(folder: Path, path: Path, **reading: Any) -> None:
    write_course_pickle(course.load("preprocessing").load_data(folder, **reading), path)


def _demo_pickle() -> Path:
    version = source_digest("data/demo.py", course.FOLDER / "preprocessing.py")[:8]
    path = cache_dir("demo") / f"demo-{version}.p"
    with locked(_lock_file(path), wait=True):
        if not _is_our_pickle(path):  # not built yet, or damaged
            notice(DEMO_NOTICE)
            _build(write_demo(path.with_suffix("")), path)
    return path


def _lock_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.lock")
