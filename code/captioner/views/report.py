"""The report: one page with everything in it, that compares runs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from captioner.files import atomic_file, check_writable
from captioner.metrics import NAMES
from captioner.pipeline.assessment import Assessment
from captioner.views import comparison, figures
from captioner.views.cards import Card, explained, render
from captioner.views.photos import Album

TEMPERATURES = (0.1, 0.2, 0.7, 1.0, 1.5, 2.0)
EXAMPLES = 10


class Plate(NamedTuple):
    """A figure as a PNG file, and the sentence under it."""

    name: str
    png: bytes
    text: str


class Examples(NamedTuple):
    run: Assessment
    metric: str
    among: int
    best: list[Card]
    worst: list[Card]


def write_report(
    runs: Sequence[Assessment],
    path: Path,
    title: str,
    temperatures: Sequence[float] = (),
    retrieval: bool = False,
    figure_folder: Path | None = None,
) -> None:
    """Without `temperatures`, only the first run is sampled, at the usual ones."""
    for folder in filter(None, (path.parent, figure_folder)):
        check_writable(folder)
    scored = [one for one in runs if one.has_data]
    ranked = sorted(scored, key=lambda one: -(one.evaluation.scores.values[_metric(one)] or 0))
    learning = figures.curves({one.name: one.run for one in runs})
    plates = {"training": [_plate("curves", learning, "Training and validation curves.")]}
    tables = {}
    if scored:
        sampled, temperatures = (scored, temperatures) if temperatures else (scored[:1], TEMPERATURES)
        sampling = figures.bleu_by_temperature(sampled, temperatures)
        plates["sampling"] = [_plate("temperature", sampling, "BLEU of one sampled caption for each image.")]
        plates["inside"] = list(_insides(ranked))
        scores = comparison.tables(scored, retrieval=retrieval)
        tables["scores"] = [scores[0], comparison.likelihood_table(scored), *scores[1:]]
        tables["sampling"] = [comparison.temperature_table(sampled, temperatures)]
    page = render(
        "report.html",
        title=title,
        runs=runs,
        options=comparison.option_lists(runs),
        tables=tables,
        plates=plates,
        examples=_examples(ranked[0]) if ranked else None,
        names=NAMES,
    )
    with atomic_file(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
    for plate in (plate for section in plates.values() for plate in section):
        if figure_folder:
            with atomic_file(figure_folder / f"{plate.name}.png") as scratch:
                scratch.write_bytes(plate.png)


def _metric(one: Assessment) -> str:
    return "cider" if "cider" in one.evaluation.scores.metrics else "rouge_l"


def _best_first(one: Assessment, album: Album) -> list[int]:
    """The test images that can be shown or, if none can, all of them."""
    order = np.argsort(-one.evaluation.scores.per_image(_metric(one)), kind="stable").tolist()
    return [index for index in order if album.has(index)] or order


def _examples(one: Assessment) -> Examples:
    album, result, metric = Album(one.split), one.evaluation, _metric(one)
    order, values = _best_first(one, album), result.scores.per_image(metric)

    def card(index: int) -> Card:
        photo, words = result.photos[index], explained(one, index) if one.run.options.grid else ()
        badge, references = f"{NAMES[metric]} {values[index]:.0f}", {"References": photo.captions}
        return Card(str(photo.id), album.photo(index), result.captions[index], words, badge, references)

    count = min(EXAMPLES, -(-len(order) // 2))
    best, worst = order[:count], order[count:][::-1][:count]
    return Examples(one, metric, len(order), list(map(card, best)), list(map(card, worst)))


def _insides(ranked: Sequence[Assessment]) -> Iterator[Plate]:
    """What the best run of each type of decoder did for its best caption."""
    for kind in dict.fromkeys(one.run.options.type for one in ranked):
        one = next(one for one in ranked if one.run.options.type == kind)
        album = Album(one.split)
        index = _best_first(one, album)[0]
        words, photo = explained(one, index), album.photo(index)
        extras, source = words[0].extras, f"{one.name}, on {one.split.photos[index].id}"
        if "image_attention" in extras and photo:
            text = f"{source}: where each word looked."
            yield _plate(f"{kind}-image-attention", figures.where_words_looked(photo, words), text)
        if "word_attention" in extras:
            text = (
                f"{source}: the earlier words (columns) that the last block read to choose each word (rows)."
            )
            yield _plate(f"{kind}-word-attention", figures.attention_between_words(words), text)
        if "activations" in extras:
            text = f"{source}: the hidden units as each word was chosen."
            yield _plate(f"{kind}-activations", figures.activations(words), text)


def _plate(name: str, figure: Figure, text: str) -> Plate:
    return Plate(name, figures.encoded(figure), text)
