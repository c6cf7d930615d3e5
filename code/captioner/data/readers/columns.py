"""The names that people give to the columns of a table and the keys of a JSON object."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

IMAGE_NAMES = (  # the likeliest to hold a file's name come first
    *("filename", "filepath", "imagepath", "imagename", "imagefile", "imagefilename", "imgpath", "imgname"),
    *("image", "images", "img", "photo", "picture", "file", "path"),
    *("imageid", "imgid", "photoid", "name", "id"),
)
CAPTION_NAMES = ("caption", "sentence", "comment", "description", "text", "alttext", "alt", "raw")
SPLIT_NAMES = ("split", "set", "subset", "partition")


@dataclass(frozen=True)
class Columns:
    image: int
    captions: tuple[int, ...]  # several in a table with `caption_1`, `caption_2`, ...
    split: int | None = None
    id: int | None = None


def find_columns(header: Sequence[str]) -> Columns | None:
    """Where the image, the captions and the split are, or None if this is no header."""
    keys = [re.sub(r"[\W_]", "", cell).lower() for cell in header]
    stems = [key.rstrip("0123456789").removeprefix("image").removesuffix("s") for key in keys]
    image = next((keys.index(name) for name in IMAGE_NAMES if name in keys), None)
    caption = next((name for name in CAPTION_NAMES if name in stems), None)
    if image is None or caption is None:
        return None
    return Columns(
        image=image,
        captions=tuple(i for i, stem in enumerate(stems) if stem == caption),
        split=next((keys.index(name) for name in SPLIT_NAMES if name in keys), None),
        id=keys.index("imageid") if "imageid" in keys and keys[image] != "imageid" else None,
    )
