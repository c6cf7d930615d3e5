"""A study file: the runs to train, and how to score them."""

import math
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from itertools import product
from pathlib import Path
from typing import Any

from captioner.data.dataset import CHOICE_NAMES
from captioner.data.text_files import read_text
from captioner.errors import CaptionerError
from captioner.locations import existing
from captioner.options.declare import check
from captioner.options.decoding import DecodeOptions, RetrievalOptions, chosen_search
from captioner.options.training import ENCODER_NAMES, check_training_options

DATASET_KEYS = ("images", *CHOICE_NAMES)
MOST_RUNS = 10_000


@dataclass(frozen=True)
class Trial:
    """One run of a study."""

    name: str
    options: dict[str, Any]  # fields of `Options`
    encoder: str | None
    parent: str | None  # the name of the earlier trial that it starts from


@dataclass(frozen=True)
class Study:
    title: str
    trials: list[Trial]
    decoding: dict[str, Any]  # fields of `DecodeOptions`
    temperatures: list[float]
    retrieval: bool
    ranking: dict[str, Any]  # fields of `RetrievalOptions`
    dataset_choices: dict[str, Any]  # how a dataset is read, under `DATASET_KEYS`


def read_study(path: Path) -> Study:
    text = read_text(path)
    with blaming(str(path)):
        shared = _parse(text)
        if not shared:
            raise CaptionerError("There is no study in it. Add a [grid] or some [[run]] tables.")
        title = _take(shared, "title", str, path.stem)
        choices = {key: _take(shared, key, str, "") for key in DATASET_KEYS if key in shared}
        is_option = isinstance(shared.get("grid"), bool)  # `grid = false` is about the feature grid
        grid = {} if is_option else _take(shared, "grid", dict, {})
        runs, decoding = _take(shared, "run", list, []), _take(shared, "evaluate", dict, {})
        with blaming("[evaluate]"):
            retrieval = _take(decoding, "retrieval", bool, False)
            temperatures = _take(decoding, "temperatures", list, [])
            ranking = {f.name: decoding.pop(f.name) for f in fields(RetrievalOptions) if f.name in decoding}
            if ranking and not retrieval:
                raise CaptionerError(f"'{min(ranking)}' needs retrieval = true.")
            check(RetrievalOptions, ranking)
            check_decoding(decoding)
            for temperature in temperatures:
                check(DecodeOptions, {"temperature": temperature})
        trials = _trials(shared, grid, runs, path.stem)
        return Study(title, trials, decoding, temperatures, retrieval, ranking, choices)


def check_decoding(given: Mapping[str, Any]) -> None:
    """Refuse an option that the search would ignore, but for the seed: every report samples too."""
    check(DecodeOptions, given)
    chosen_search({name: value for name, value in given.items() if name != "seed"})


def _parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise CaptionerError(
            f"{error}. A study is TOML: name = value, with words in straight quotes, and / in paths."
        ) from None
    except RecursionError:
        raise CaptionerError("Its brackets are nested too deeply. A study needs plain lists only.") from None
    except ValueError:  # Python reads no integer of thousands of digits
        raise CaptionerError("A number in it is far too long. Shorten it.") from None


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Put `place` before the message of an error."""
    try:
        yield
    except CaptionerError as error:
        raise CaptionerError(f"{place}: {error}") from None


def _trials(shared: dict[str, Any], grid: dict[str, Any], runs: list[Any], default_name: str) -> list[Trial]:
    """Every run at every point of the grid."""
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise CaptionerError(f"[grid] needs a list of values for '{key}', such as {key} = [1, 2].")
    for number, run in enumerate(runs, start=1):
        if not isinstance(run, dict) or not isinstance(run.get("name"), str) or not run["name"].strip():
            raise CaptionerError(f'[[run]] number {number} needs a name, such as name = "baseline".')
        if twice := sorted(run.keys() & grid.keys()):
            raise CaptionerError(f"'{twice[0]}' is both in [grid] and in run '{run['name']}'. Keep one.")
    if (count := len(runs or [{}]) * math.prod(map(len, grid.values()))) > MOST_RUNS:
        raise CaptionerError(f"It makes {count:,} runs, and the most is {MOST_RUNS:,}. Shorten [grid].")
    trials: dict[str, Trial] = {}
    for run, values in product(runs or [{}], product(*grid.values())):
        point, own = dict(zip(grid, values, strict=True)), dict(run)
        name = _name(own.pop("name", ""), point) or default_name
        with blaming(f"run '{name}'"):
            if name in trials:
                raise CaptionerError("It occurs twice. Give each run its own name and each value once.")
            trials[name] = _trial(name, shared | point | own, point, trials)
    return list(trials.values())


def _trial(name: str, options: dict[str, Any], point: dict[str, Any], earlier: Mapping[str, Trial]) -> Trial:
    if misplaced := sorted(options.keys() & DATASET_KEYS):
        raise CaptionerError(f"'{misplaced[0]}' holds for all runs. Put it at the top, before any table.")
    parent = None
    if start := _take(options, "init_from", str, ""):
        parent = earlier.get(_name(start, point))
        if parent is None:
            raise CaptionerError(f"init_from must name an earlier run of the study, and '{start}' is none.")
        if "type" in parent.options:
            options.setdefault("type", parent.options["type"])
    encoder = _take(options, "encoder", str, parent and parent.encoder)
    if encoder not in (None, *ENCODER_NAMES):
        raise CaptionerError(f"'encoder' must be one of {', '.join(ENCODER_NAMES)}, not {encoder!r}.")
    if parent and encoder != parent.encoder:
        raise CaptionerError(f"It needs the encoder of '{parent.name}', which it starts from.")
    check_training_options(options | ({"init_from": start} if parent else {}))
    if options.get("word_vectors", "") not in ("", "captions"):
        existing(Path(options["word_vectors"]), "a word2vec or GloVe file, or `captions`")
    return Trial(name, options, encoder, parent.name if parent else None)


def _name(run: str, point: Mapping[str, Any]) -> str:
    values = (
        f"{key}={str(value).lower() if isinstance(value, bool) else value}" for key, value in point.items()
    )
    return " ".join([run, *values]).strip()


def _take(table: dict[str, Any], key: str, kind: Any, default: Any) -> Any:
    """Remove `key` from `table`, and give its value."""
    if key not in table:
        return default
    if type(table[key]) is not kind:
        forms = {dict: f"a table under [{key}]", list: "a list", str: "text in quotes"}
        form = "tables under [[run]]" if key == "run" else forms.get(kind, "true or false")
        raise CaptionerError(f"'{key}' takes {form}, not {table[key]!r}.")
    return table.pop(key)
