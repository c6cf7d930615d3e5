"""What a reader must know before the scores: the data, the settings, and what the comparison shows."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from captioner.console import counted
from captioner.data.dataset import SPLITS, Origin, Photo
from captioner.data.demo import COLOURS, THINGS
from captioner.metrics import NAMES, paired_bootstrap
from captioner.options.declare import flag
from captioner.pipeline.assessment import Assessment
from captioner.storage.corpus import CourseCorpus
from captioner.storage.shard import digest
from captioner.views.tables import score_text

SIGNIFICANCE = 0.05
DEMO = "the demo set"
DEMO_WARNING = "The demo set is drawings with a few dozen words. Its scores say nothing about real photos."
# Digests of the sorted file names: of all 8,091 photos, and of the 8,000 in the official splits.
FLICKR8K = ("2f1740f27f0cb9be93a999f86bcbb875", "ede0799dc989b8cf52b25d0a3cee9d84")

Runs = Sequence[Assessment]
Facts = dict[str, str]


def headline(runs: Runs) -> str:
    """The best score among the runs that can be compared, and whether it stands out from the noise."""
    best, *others = ranked_peers(runs)
    metric, values = best.main_metric, best.evaluation.scores.values
    scores = " and ".join(f"{NAMES[key]} {score_text(values[key])}" for key in (metric, "bleu4"))
    result = f"{scores} on {tested_on(best)}"
    if not others:
        return f"{best.name} scores {result}."
    verdicts = {one.name: verdict(best, one, metric) for one in others}
    if tied := [name for name, found in verdicts.items() if found == "tie"]:
        return f"{best.name} scores {result}, and ties in {NAMES[metric]} with {_listed(tied)}."
    if close := [name for name, found in verdicts.items() if found == "within noise"]:
        return f"{best.name} scores {result}. Its lead over {_listed(close)} is within noise."
    which = "" if len(others) + 1 == len(runs) else " that were tested alike"
    return f"{best.name} scores highest of the {len(others) + 1} runs{which}, with {result}."


def caveats(runs: Runs, failed: Mapping[str, str], planned_baseline: str | None = None) -> list[str]:
    """The runs that the comparison lacks, and why. `failed` has a reason for each name."""
    scored = [one for one in runs if one.has_data]
    notes = [f"{name} failed, and is left out. {reason}" for name, reason in failed.items()]
    notes += [f"{one.name} is not scored. {one.problem}" for one in runs if not one.has_data]
    notes += [
        f"{one.name} was tested on other images or references than {scored[0].name}, "
        "so their scores do not compare."
        for one in scored
        if not one.tested_like(scored[0])
    ]
    baseline = planned_baseline or runs[0].name
    if len(scored) > 1 and scored[0].name != baseline:
        notes.append(f"{baseline} was to be the baseline. {scored[0].name} takes its place.")
    return notes + ([DEMO_WARNING] if any(dataset_name(one) == DEMO for one in scored) else [])


def ranked_peers(runs: Runs) -> list[Assessment]:
    """The runs that were tested like the first one with scores, best first."""
    scored = [one for one in runs if one.has_data]
    return best_first([one for one in scored if one.tested_like(scored[0])])


def best_first(runs: Runs) -> list[Assessment]:
    return sorted(runs, key=lambda one: -(one.evaluation.scores.values[one.main_metric] or 0))


def verdict(one: Assessment, other: Assessment, metric: str) -> str:
    """How `one` compares with `other`. A difference too small to be printed is a tie."""
    delta, _, _, p = paired_bootstrap(one.evaluation.scores, other.evaluation.scores, metric)
    if round(delta, 1) == 0:
        return "tie"
    if p >= SIGNIFICANCE:
        return "within noise"
    return "better" if delta > 0 else "worse"


def tested_on(one: Assessment) -> str:
    return f"{counted(len(one.split.photos), 'test image')} of {dataset_name(one)}"


def dataset_name(one: Assessment) -> str:
    """Of the data that the run was tested on: its usual name if we know it, or else where it lies."""
    photos, limit = one.split.corpus.photos, _limit_of(one)
    if all(map(_is_demo_scene, photos)):
        return DEMO
    if digest(sorted(photo.path.name for photo in photos)) in FLICKR8K:
        return "Flickr8k"
    folder = _common_folder([photo.path for photo in photos])
    return _short(folder, limit) if folder else _source(one.origin, limit)


def data_facts(one: Assessment) -> Facts:
    if not one.has_data:
        return {"Trained on": _source(one.run.origin)}
    corpus, trained_on = one.split.corpus, one.run.origin
    is_own = trained_on is not None and trained_on.fingerprint == corpus.fingerprint
    sizes = Counter(photo.split for photo in corpus.photos)
    if isinstance(corpus, CourseCorpus):  # a data.p has no val split; only `captioner train` sets one aside
        sizes["train"] += sizes.pop("val", 0)
    by_split = ", ".join(f"{sizes[split]:,} {split}" for split in SPLITS if sizes[split])
    left_out = one.split.left_out | {"they could not be read": corpus.skipped}
    reasons = [f"{number:,}, as {reason}" for reason, number in left_out.items() if number]
    return {
        "Dataset": dataset_name(one),
        "Its images": by_split if one.split.name == "test" else f"{len(corpus.photos):,}, with no test split",
        "Trained on": _source(trained_on, _limit_of(one) if is_own else None),
        "Tested on": _source(one.origin, _limit_of(one)),
        "Scored": counted(len(one.split.photos), "image"),
        "Left out": "; ".join(reasons) or "none",
        **{flag(name): str(value) for name, value in one.search.used().items()},
    }


def option_facts(one: Assessment) -> Facts:
    run = one.run
    options = run.used_options()
    for name in options.keys() & {"init_from", "word_vectors"}:
        options[name] = Path(options[name]).name
    facts = {
        "encoder": (run.encoder or "unnamed").partition(":")[0],
        "parameters": f"{run.parameters:,}",
        "vocabulary": f"{run.vocab_size:,}",
        "epoch kept": f"{run.best_epoch} of {len(run.history)}",
    }
    return {flag(name): str(value) for name, value in options.items()} | facts


def grouped(facts: Mapping[str, Facts]) -> list[tuple[str, Facts]]:
    """Under headings, the facts that all runs share, and then each run's own."""
    first, *others = facts.values()
    if not others:
        return list(facts.items())
    shared = {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}
    groups = [("All runs", shared)]
    groups += [(name, {key: own[key] for key in own if key not in shared}) for name, own in facts.items()]
    return [(heading, own) for heading, own in groups if own]


def _is_demo_scene(photo: Photo) -> bool:
    words = set(photo.captions[0].split())
    is_named_so = re.fullmatch(r"scene_\d+\.jpg", photo.path.name)
    return bool(is_named_so and words & COLOURS.keys() and words & THINGS.keys())


def _listed(names: Sequence[str]) -> str:
    return " and ".join(names) if len(names) <= 2 else f"{len(names)} other runs"


def _source(origin: Origin | None, limit: int | None = None) -> str:
    return _short(Path(origin.path), limit or origin.limit) if origin else "data that the run does not name"


def _limit_of(one: Assessment) -> int | None:
    """Given to `prepare`, or else to `train`."""
    return one.split.corpus.limit or (one.origin.limit if one.origin else None)


def _common_folder(paths: Sequence[Path]) -> Path | None:
    try:
        folder = Path(os.path.commonpath({path.parent for path in paths}))
    except ValueError:  # on several drives
        return None
    return folder if folder.name else None


def _short(path: Path, limit: int | None) -> str:
    """The last two parts, which name the data. The rest is the author's private matter."""
    return "/".join(Path(os.path.normpath(path)).parts[-2:]) + (f" (--limit {limit})" if limit else "")
