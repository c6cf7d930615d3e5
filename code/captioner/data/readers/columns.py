"""Choosing a table's image, caption and split columns, by their names and by what they hold.

For each role, the columns that fit are ranked. One best column is clear. Several are rivals, which the user
chooses among with a flag.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from captioner.data.names import WEB_ADDRESS, file_name, has_photo_suffix, photo_name, without_suffix
from captioner.data.readers.captions import captions_in
from captioner.data.readers.entries import (
    NotCaptionsError,
    Request,
    UnknownColumnsError,
    first_few,
    most,
    spread,
)
from captioner.data.readers.table import Columns, Table, name_in, split_in
from captioner.data.text import is_unspaced
from captioner.errors import CaptionerError

# These match a column's name in lower case, without spaces and punctuation.
IMAGE_NAME = re.compile(r"(image|img|photo|picture)s?(file)?(name|path|url|id)?|file(name|path)?|path|url")
ROW_NAME = re.compile(r"name|id|key")  # which may be the photo's, or only the row's
FOLDER_NAME = re.compile(r"(image|img|photo|sub)?(folder|dir|directory)(name|path)?|(file)?path")
ID_NAME = re.compile(r"imageid|cocoid")
SPLIT_NAME = re.compile(r"split|set|subset|partition")
CAPTION_NAMES = (  # the surest first
    re.compile(r"(image)?caption(s|text)?\d*"),
    re.compile(r"(image)?(sentence|description|text|alttext|alt|raw|answer|response|reference)s?\d*"),
    re.compile(r"(image)?(comment|prompt)s?\d*"),
)
REFERENCE_NAME = re.compile(r"(reference|groundtruth|gt)(caption)?s?\d*")  # then `caption` may be a model's
RESULT_NAME = re.compile(r"pred|generat|hypoth|candidate")  # anywhere in a name
REMARKS, EMPTY = 2, 3  # the last rank of CAPTION_NAMES, which other sentences share; an unfilled column
SURE, LIKELY, POSSIBLE, UNLIKELY = range(4)  # the ranks of image columns
NO_SPLITS = "none"  # as the value of --split-column


class Fit(NamedTuple):
    """How well a column fits the captions."""

    rank: int  # its name's place in CAPTION_NAMES
    is_named: bool  # whether its name suggests captions at all
    has_sentences: bool


def choose_columns(table: Table, request: Request) -> Columns:
    choices = request.choices
    captions = _flagged(table, choices.caption_column, "--caption-column")
    images = _flagged(table, choices.image_column, "--image-column")
    if len(images) > 1:
        raise CaptionerError("--image-column takes one column.")
    others = [i for i in range(len(table.names)) if i not in captions]
    image = images[0] if images else _image_column(table, others, request.is_photo_name)
    others = [i for i in others if i != image]
    split = _split_column(table, others, choices.split_column)
    others = [i for i in others if i != split]
    photo_id = next((i for i in others if ID_NAME.fullmatch(key_of(table.names[i]))), None)
    folder = _folder_column(table, others, image)
    others = [] if captions else [i for i in others if i not in (photo_id, folder)]
    worded = {i for i in others if _has_words(_texts(table, i))}
    fits = {i: fit for i in others if (fit := _caption_fit(table, i, is_only_one=worded <= {i}))}
    captions = captions or _caption_columns(table, fits)
    passed_over = tuple(i for i, fit in fits.items() if i not in captions and fit.rank != EMPTY)
    return Columns(image, tuple(captions), split, photo_id, folder, passed_over)


def key_of(name: str) -> str:
    """`File Name` and the nested key `data.file_name` give `filename`; `Caption #` gives `captionnumber`."""
    last = re.split(r"\.(?=[^\W\d])", name)[-1]
    return re.sub(r"[\W_]", "", re.sub(r"#\s*$", "number", last)).lower()


def is_image_name(name: str) -> bool:
    return bool(IMAGE_NAME.fullmatch(key_of(name)) or ROW_NAME.fullmatch(key_of(name)))


def is_caption_name(name: str) -> bool:
    return any(pattern.fullmatch(key_of(name)) for pattern in CAPTION_NAMES)


def _flagged(table: Table, wanted: str | None, flag: str) -> list[int]:
    """The columns that a flag names."""
    if not wanted:
        return []
    found = []
    for name in [wanted] if wanted in table.names else wanted.split(","):
        same = [i for i, own in enumerate(table.names) if own == name]
        same = same or [i for i, own in enumerate(table.names) if key_of(own) == key_of(name) != ""]
        if not same:
            raise UnknownColumnsError(f"{flag}: {table.path} has no {name!r}. {_listing(table)}")
        found += same
    return list(dict.fromkeys(found))


def _image_column(table: Table, columns: list[int], is_photo_name: Callable[[str], bool]) -> int:
    names = {i: _photo_names(table.sample(i)) for i in columns if not is_caption_name(table.names[i])}
    ranks = {i: _image_rank(table.names[i], own) for i, own in names.items() if own or not table.sample(i)}
    best = _best(ranks)
    if likely := [i for i in ranks if ranks[i] <= LIKELY]:
        best = list(dict.fromkeys(_fullest_path(table, i, likely) for i in best))
    if len(best) > 1 or not likely:  # the photos that exist may settle it
        existing = [i for i in (best if likely else ranks) if most(names[i], is_photo_name)]
        best = existing or [i for i in best if ranks[i] != UNLIKELY]
    if not best:
        raise _unknown(table, "that names the photos", "--image-column")
    if len(best) > 1:
        raise _rivals(table, best, "name the photos", "--image-column")
    return best[0]


def _photo_names(cells: list[Any]) -> list[str]:
    names = []
    for cell in cells:
        with suppress(ValueError):
            names.append(photo_name(name_in(cell)))
    return names


def _image_rank(column_name: str, names: list[str]) -> int:
    is_named = bool(names and IMAGE_NAME.fullmatch(key_of(column_name)))
    holds_files = most(names, has_photo_suffix)
    if most(names, lambda name: name.startswith(WEB_ADDRESS)):
        return POSSIBLE if is_named or holds_files else UNLIKELY
    if is_named or holds_files:
        return SURE if is_named and holds_files else LIKELY
    return POSSIBLE if is_image_name(column_name) else UNLIKELY


def _fullest_path(table: Table, column: int, candidates: list[int]) -> int:
    """`file_name` and `file_path` are no rivals if they agree. The path says more."""
    lengths = {}
    for other in candidates:
        rows = [row for row in spread(table.rows) if len(row) > max(column, other)]
        pairs = [pair for row in rows if len(pair := _photo_names([row[column], row[other]])) == 2]
        if all(
            f"/{path}".endswith(f"/{name}") or without_suffix(file_name(path)) == name for name, path in pairs
        ):
            lengths[other] = sum(len(path) for _, path in pairs)
    return max(lengths, key=lengths.__getitem__)


def _folder_column(table: Table, columns: list[int], image: int) -> int | None:
    if any("/" in name for name in _photo_names(table.sample(image))):
        return None
    for i in columns:
        names = _photo_names(table.sample(i))
        if FOLDER_NAME.fullmatch(key_of(table.names[i])) and names and not most(names, has_photo_suffix):
            return i
    return None


def _split_column(table: Table, columns: list[int], wanted: str | None) -> int | None:
    if wanted:
        return None if wanted.lower() == NO_SPLITS else _flagged(table, wanted, "--split-column")[0]
    fitting: dict[tuple[str | None, ...], int] = {}  # columns that agree count once
    for i in columns:
        name, key = table.names[i], key_of(table.names[i])
        if is_caption_name(name) or not (key == "split" or any(split_in(c, name) for c in table.sample(i))):
            continue
        splits = tuple(split_in(row[i], name) if i < len(row) else "" for row in table.rows)
        found = set(splits) - {""}
        # A column of classes may hold `train` too, so one with another name must hold only splits.
        if found and (SPLIT_NAME.fullmatch(key) or (None not in found and found != {"train"})):
            fitting.setdefault(splits, i)
    best = _best({i: key_of(table.names[i]) != "split" for i in fitting.values()})
    if len(best) > 1:
        raise _rivals(table, best, "give the splits", "--split-column")
    return best[0] if best else None


def _caption_columns(table: Table, fits: Mapping[int, Fit]) -> list[int]:
    best = _best({i: fit.rank for i, fit in fits.items()})
    if not best or (table.has_header and not any(fits[i].is_named for i in best)):
        raise _unknown(table, "of captions", "--caption-column")
    if fits[best[0]].rank > 0 and not any(fits[i].has_sentences for i in best):  # as a `text` of signs' words
        best += [i for i, fit in fits.items() if fit.has_sentences]
    # `caption_1` and `caption_2` belong together, but `en.caption` and `de.caption` do not.
    stems = {re.sub(r"[\W\d_]", "", table.names[i].lower()) or table.names[i] for i in best}
    if len(stems) > 1:
        raise _rivals(table, best, "hold the captions", "--caption-column", " (or several, as A,B)")
    return best


def _caption_fit(table: Table, column: int, is_only_one: bool) -> Fit | None:
    """None for a column of something else, such as numbers, paths or one-word remarks.

    `is_only_one` says that no other column has words.
    """
    name, texts = table.names[column], _texts(table, column)
    has_words = _has_words(texts)
    has_sentences = has_words and most(texts, _is_sentence)
    rank = next((rank for rank, known in enumerate(CAPTION_NAMES) if known.fullmatch(key_of(name))), None)
    if rank is not None and not table.sample(column):
        return Fit(EMPTY, is_named=True, has_sentences=False)
    if has_sentences and REFERENCE_NAME.fullmatch(key_of(name)):
        return Fit(0, is_named=True, has_sentences=True)
    if rank is not None and (has_sentences or (has_words and rank < REMARKS) or (texts and is_only_one)):
        return Fit(rank, is_named=True, has_sentences=has_sentences)
    mentions_captions = re.search("caption|description", name.lower())  # `caption_de`, `long_description`
    if has_sentences and mentions_captions and not RESULT_NAME.search(name.lower()):
        return Fit(1, is_named=True, has_sentences=True)
    if has_sentences or (has_words and not table.has_header):
        return Fit(REMARKS, is_named=False, has_sentences=has_sentences)
    return None


def _texts(table: Table, column: int) -> list[str]:
    texts = []
    for cell in table.sample(column):
        try:
            texts += captions_in(cell)
        except ValueError:  # a faulty list is reported with its line, if its column is chosen
            texts += [cell] if isinstance(cell, str) else []
    return texts


def _has_words(texts: list[str]) -> bool:
    return most(texts, lambda text: re.search(r"[^\W\d_]", text) and not _is_path(text))


def _is_path(text: str) -> bool:
    return " " not in text.strip() and (text.startswith(WEB_ADDRESS) or has_photo_suffix(text))


def _is_sentence(text: str) -> bool:
    return len(text.split()) >= 3 or is_unspaced(text.strip())


def _best(ranks: Mapping[int, int]) -> list[int]:
    lowest = min(ranks.values(), default=0)
    return [column for column, rank in ranks.items() if rank == lowest]


def _listing(table: Table) -> str:
    return f"Its {table.noun}s are {first_few([repr(name[:40]) for name in table.names], 30)}."


def _unknown(table: Table, role: str, flag: str) -> CaptionerError:
    has_text = any(most(map(str, table.sample(i)), _is_sentence) for i in range(len(table.names)))
    error = UnknownColumnsError if has_text else NotCaptionsError
    return error(f"{table.path}: found no {table.noun} {role}. {_listing(table)} Choose one with {flag}.")


def _rivals(table: Table, columns: list[int], role: str, flag: str, note: str = "") -> CaptionerError:
    rivals = " or ".join(map(table.column_label, columns))
    return CaptionerError(f"{table.path}: {rivals} could {role}. Choose one with {flag}{note}.")
