"""A dataset as the user named it: from its reading to photos, with their ids and given splits."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Sized
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from captioner.console import counted
from captioner.data.dataset import Choices, Photo
from captioner.data.folders import absolute
from captioner.data.names import file_name, without_suffix
from captioner.data.readers import layouts, named_splits
from captioner.data.readers.columns import NO_SPLITS
from captioner.data.readers.entries import Record, Request, first_few, gather, report_skipped
from captioner.data.readers.finder import PhotoFinder
from captioner.errors import CaptionerError

CAPTION_FOLDERS = ("annotations", "flickr8k_text")  # these lie beside the photos' folder, not above it


class Source:
    """`ids` and `results` are those of the results that are being scored, if any."""

    def __init__(
        self,
        path: Path,
        images: Path | None,
        choices: Choices,
        ids: Iterable[int | str] = (),
        results: Path | None = None,
        for_scoring: bool = False,
    ) -> None:
        if not path.exists():
            raise CaptionerError(f"{path} does not exist. Give a dataset's folder or its caption file.")
        if images is not None and not images.is_dir():
            raise CaptionerError(f"--images: {images} is not a folder.")
        self.path, self.choices, self._ids = path, choices, ids
        self.folder = absolute(path if path.is_dir() else path.parent)
        root = self.folder.parent if self.folder.name.lower() in CAPTION_FOLDERS else self.folder
        self.finder = PhotoFinder(absolute(images) if images else root, root_given=images is not None)
        request = Request(choices, self._is_photo_name, results, for_scoring or results is not None)
        if path.is_dir():
            self.reading = layouts.read_folder(path, self.finder, request)
        else:
            self.reading = layouts.read_file(path, request)
        for part in self.reading.parts:
            part.home = absolute(part.home)

    def summary(self, captions: Sequence[Sized]) -> str:
        """What was read, given each photo's captions."""
        reading = self.reading
        details = [*reading.details]
        if reading.passed_over:
            details.append(f"passing over {first_few(reading.passed_over)}")
        what = f"{reading.label} in {self.path}" if self.path.is_dir() else str(self.path)
        how = f" ({', '.join(details)})" if details else ""
        sizes = f"{counted(len(captions), 'photo')}, {counted(sum(map(len, captions)), 'caption')}"
        return f"Read {what}{how}: {sizes}"

    def references(self) -> dict[int | str, list[str]]:
        return {record.id: record.captions for record in self._records()}

    def photos(self) -> list[Photo]:
        """In file order. Their split is "" where the caption files give none."""
        records = self._records()
        photos: dict[Path, Photo] = {}
        missing, shared = [], []
        for record in records:
            path = self.finder.find(record)
            if path is None:
                missing.append(f"{record.name} ({record.place})")
            elif (earlier := photos.get(path)) is None:
                photos[path] = Photo(path, record.split, tuple(record.captions), record.id)
            else:  # one photo whose name is spelt in two ways
                shared += [record.name] if len({earlier.split, record.split} - {""}) > 1 else []
                split = named_splits.earliest([earlier.split, record.split])
                photos[path] = replace(earlier, split=split, captions=(*earlier.captions, *record.captions))
        if not photos:
            remedy = "Put them there, or name their folder with --images."
            if not self.reading.is_sidecars:
                remedy += f" This takes the {self.reading.details[0]}; --image-column chooses another."
            raise CaptionerError(
                f"None of the {len(records)} captioned photos, such as {records[0].name}, is in "
                f"{self.finder.root}. {remedy}"
            )
        report_skipped("missing photo(s)", missing)
        report_skipped("photo(s) with no text file", self.reading.uncaptioned)
        named_splits.report_shared(shared)
        return list(photos.values())

    def with_given_splits(self, photos: list[Photo]) -> tuple[list[Photo], str]:
        """The photos in the splits that the dataset gives, if any, and what gives them."""
        given = {photo.split for photo in photos}
        is_coco = layouts.COCO.fullmatch(self.reading.files[0].name)
        # One of COCO's downloads on its own holds nothing out, so it is split like any other dataset.
        if (self.choices.split_column or "").lower() == NO_SPLITS or (is_coco and len(given) == 1):
            return [replace(photo, split="") for photo in photos], ""
        if given != {""}:
            placed, source = photos, self.reading.splits_from
        elif listed := named_splits.by_lists(photos, self.split_lists(), self.choices.encoding):
            placed, source = listed, "the lists of names"
        elif in_folders := named_splits.by_folders(photos, self.finder.root):
            placed, source = in_folders, "folder"
        else:
            return photos, ""
        return named_splits.with_eval_placed(placed), source

    def split_lists(self) -> dict[Path, str]:
        """The files that may list each split's photos."""
        own = set(map(absolute, self.reading.files))
        for folder in dict.fromkeys([self.folder, self.reading.parts[0].home, self.folder / "splits"]):
            lists = {path: split for path, split in named_splits.lists_in(folder).items() if path not in own}
            if lists:
                return lists
        return {}

    def _is_photo_name(self, name: str) -> bool:
        return without_suffix(file_name(name)) in self._wanted or self.finder.knows(name)

    @cached_property
    def _wanted(self) -> set[str]:
        return {without_suffix(file_name(str(photo_id))) for photo_id in self._ids}

    def _records(self) -> list[Record]:
        """One for each photo, under an id that no other has."""
        records = self.finder.records = gather(self.reading)
        if not records:
            raise CaptionerError(f"{self.path} holds no captions.")
        for record in records:
            record.id = file_name(record.name) if record.id == "" else record.id
        uses = Counter(record.id for record in records)
        namesakes = defaultdict(list)
        for record in records:
            if uses[record.id] > 1:
                namesakes[record.name].append(record)
        named_splits.report_shared([name for name, same in namesakes.items() if self._merge_namesakes(same)])
        records = [record for record in records if record.captions]
        uses = Counter(record.id for record in records) if namesakes else uses
        for record in records:
            if uses[record.id] > 1:
                record.id = self._long_id(record, namesakes[record.name])
        return records

    def _merge_namesakes(self, records: list[Record]) -> bool:
        """Move the captions of one photo's records into the first. True if two splits shared the photo."""
        photos: dict[Path | None, Record] = {}
        shared = False
        for record in records if len(records) > 1 else ():
            first = photos.setdefault(self.finder.find(record) or record.home, record)
            if first is not record:
                shared |= len({first.split, record.split} - {""}) > 1
                first.split = named_splits.earliest([first.split, record.split])
                first.captions += record.captions
                record.captions = []
        return shared

    def _long_id(self, record: Record, namesakes: list[Record]) -> str:
        """Its path as written, after its caption file's folder or its split if even that is shared."""
        if sum(bool(other.captions) for other in namesakes) == 1:
            return record.name
        folder = (record.home or self.folder).relative_to(self.folder).as_posix()
        return f"{record.split if folder == '.' else folder}/{record.name}"
