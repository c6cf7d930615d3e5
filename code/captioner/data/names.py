"""What the names of photos, files and folders say."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from urllib.parse import unquote

from captioner.data.images import IMAGE_SUFFIXES

SUFFIX = "(?:" + "|".join(map(re.escape, sorted(IMAGE_SUFFIXES, reverse=True))) + ")"
CAPTION_NUMBER = re.compile(r"(?:[a-z]+#)*\d+")  # after the first `#` of `a.jpg#0` or `a.jpg#zh#0`
WEB_ADDRESS = ("http://", "https://", "s3://", "gs://")
LOCAL_ADDRESS = re.compile(r"^(?:file://|/data/local-files/\?d=)")  # the second is Label Studio's

EVAL = "eval"  # the test split, or the validation split of a dataset that also has a test split
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("eval", "evaluation", "holdout", "heldout"), EVAL),
}
MENTIONS_SPLIT = re.compile("train|val|dev|test|h[oe]ld", re.IGNORECASE)
FILLER_WORDS = re.compile(  # those that may stand beside a split's name, as in `test_images`
    r"(image|img|photo|pic|picture|caption|annotation|label|description|set|split|list|file|data|dataset"
    r"|metadata|of|coco|flickr|k|\d+)s?"
)
COCO_PART = re.compile(r"(?:captions_)?(train|val)20\d\d", re.IGNORECASE)


def photo_name(written: str) -> str:
    """A path with `/` between its folders, or a web address without its query."""
    name = written.strip().replace("\\", "/").removeprefix("./")
    if "#" in name:
        photo, _, number = name.partition("#")
        if (number.isdigit() or CAPTION_NUMBER.fullmatch(number)) and not photo.endswith(" "):
            name = photo
    if ":" not in name and "?" not in name:
        return name
    if name.startswith(WEB_ADDRESS):
        address = name.partition("?")[0]
        return unquote(address) if without_suffix(address) != address else name
    return unquote(LOCAL_ADDRESS.sub("", name)) if LOCAL_ADDRESS.match(name) else name


def has_photo_suffix(written: str) -> bool:
    name = photo_name(written)
    return without_suffix(name) != name


def file_name(name: str) -> str:
    return name.rpartition("/")[2]


def without_suffix(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return stem if stem and f".{suffix.lower()}" in IMAGE_SUFFIXES else name


def folded(name: str) -> str:
    """For comparing names as Windows and macOS do."""
    return unicodedata.normalize("NFC", name).casefold()


def split_of_name(name: str) -> str:
    """The split that a folder or a file's stem is named after, or "". `test` and `test_images` are."""
    return splits_of_names([name]).get(name, "")


def splits_of_names(names: Iterable[str]) -> dict[str, str]:
    """Those among the names of one folder that are splits.

    `birds_test` might be about anything, like `driving_test`, so it counts only beside a counterpart such as
    `birds_train`.
    """
    parsed = {name: _split_and_rest(name) for name in names if MENTIONS_SPLIT.search(name)}
    counterparts = Counter(rest for split, rest in set(parsed.values()) if split)
    return {
        name: split
        for name, (split, rest) in parsed.items()
        if split and (not rest or counterparts[rest] > 1)
    }


def _split_and_rest(name: str) -> tuple[str, tuple[str, ...]]:
    """The split that `name` mentions, and its other words."""
    if coco := COCO_PART.fullmatch(name):
        return "train" if coco[1].lower() == "train" else EVAL, ()  # COCO's test captions are not public
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced = re.sub(r"(?<=hold|held)[ _-](?=out)", "", spaced)
    spaced = re.sub(r"(?<=[a-z])(?=(set|data|images)\b)", " ", spaced)  # testset
    words = re.findall(r"[^\W\d_]+|\d+", spaced)
    splits = {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}
    if len(splits) != 1:
        return "", ()
    return splits.pop(), tuple(w for w in words if w not in SPLIT_WORDS and not FILLER_WORDS.fullmatch(w))
