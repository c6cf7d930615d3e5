"""The report: one page with everything in it, that compares runs."""

import base64
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from captioner.console import counted
from captioner.files import atomic_file
from captioner.metrics import NAMES
from captioner.pipeline.assessment import Assessment
from captioner.views import comparison, figures, summary
from captioner.views.cards import Card, explained, render
from captioner.views.photos import LIGHT_MEANS, Album
from captioner.views.rendering import SOFTWARE, as_png, as_svg

TEMPERATURES = (0.1, 0.2, 0.7, 1.0, 1.5, 2.0)
EXAMPLES = 10
# For each thing that a decoder may show of itself, its figure and the words under it.
INSIDES: dict[str, tuple[Callable[..., Figure], str]] = {
    "image_attention": (figures.where_words_looked, "where each word looked"),
    "word_attention": (
        figures.attention_between_words,
        "the earlier words (columns) that the last block read to choose each word (rows). Darker is more",
    ),
    "activations": (figures.activations, "the hidden units as each word was chosen"),
}
PAGE_SIGNATURES = (
    b'<meta name="generator" content="captioner">',
    b"<style>/* What the report and the web app share. */",  # all that a page of release 0.1.0 has
)
SIGNED_BYTES = 10_000  # a signature lies this near the start of a file


class Plate(NamedTuple):
    """A figure, the stem of its file's name, and the sentence under it."""

    name: str
    figure: Figure
    text: str

    @property
    def svg(self) -> bytes:
        return as_svg(self.figure)


class BestAndWorst(NamedTuple):
    note: str
    best: list[Card]
    worst: list[Card]


def write_report(
    runs: Sequence[Assessment],
    path: Path,
    title: str,
    caveats: Sequence[str] = (),
    temperatures: Sequence[float] = (),
    retrieval: bool = False,
    figure_folder: Path | None = None,
) -> None:
    """Without `temperatures`, only the first run is sampled, at the usual ones."""
    scored = [one for one in runs if one.has_data]
    learning = figures.curves({one.name: one.run for one in runs})
    plates = {"training": [Plate("curves", learning, "Training and validation curves.")]}
    tables = {}
    if scored:
        sampled, temperatures = (scored, temperatures) if temperatures else (scored[:1], TEMPERATURES)
        sampling = figures.bleu_by_temperature(sampled, temperatures)
        text = f"BLEU of one sampled caption for each image, with --seed {sampled[0].search.seed}."
        plates["sampling"] = [Plate("temperature", sampling, text)]
        plates["inside"] = list(_insides(summary.best_first(scored)))
        scores = comparison.tables(scored, retrieval=retrieval)
        tables["scores"] = [scores[0], comparison.likelihood_table(scored), *scores[1:]]
        tables["sampling"] = [comparison.temperature_table(sampled, temperatures)]
    page = render(
        "report.html",
        title=title,
        headline=summary.headline(runs) if scored else "",
        caveats=caveats,
        data=summary.grouped({one.name: summary.data_facts(one) for one in runs}),
        options=summary.grouped({one.name: summary.option_facts(one) for one in runs}),
        tables=tables,
        plates=plates,
        examples=_examples(summary.ranked_peers(runs)[0]) if scored else None,
        light_means=LIGHT_MEANS,
    )
    if figure_folder:
        for plate in (plate for section in plates.values() for plate in section):
            with atomic_file(figure_folder / f"{plate.name}.png") as scratch:
                scratch.write_bytes(as_png(plate.figure))
    with atomic_file(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def figure_files(folder: Path, decoder_types: Iterable[str]) -> list[Path]:
    """All that a report on such decoders may write."""
    insides = (_inside_name(kind, extra) for kind in sorted(decoder_types) for extra in INSIDES)
    return [folder / f"{name}.png" for name in ("curves", "temperature", *insides)]


def is_our_page(path: Path) -> bool:
    start = _start_of(path)
    return any(signature in start for signature in PAGE_SIGNATURES)


def is_our_figure(path: Path, page: Path) -> bool:
    """Release 0.1.0 signed no figure, but the `page` that it wrote with one holds the very same bytes."""
    if f"tEXtSoftware\0{SOFTWARE}".encode() in _start_of(path):
        return True
    return page.is_file() and is_our_page(page) and base64.b64encode(path.read_bytes()) in page.read_bytes()


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(SIGNED_BYTES)


def _best_first(one: Assessment, album: Album) -> list[int]:
    """The test images that can be shown or, if none can, all of them."""
    order = np.argsort(-one.evaluation.scores.per_image(one.main_metric), kind="stable").tolist()
    return [index for index in order if album.has(index)] or order


def _examples(one: Assessment) -> BestAndWorst:
    album, result, metric = Album(one.split), one.evaluation, one.main_metric
    order, values = _best_first(one, album), result.scores.per_image(metric)

    def card(index: int) -> Card:
        photo, words = result.photos[index], explained(one, index) if one.run.options.grid else ()
        badge, references = f"{NAMES[metric]} {values[index]:.0f}", {"References": photo.captions}
        return Card(str(photo.id), album.photo(index), result.captions[index], words, badge, references)

    count = min(EXAMPLES, -(-len(order) // 2))
    best, worst = order[:count], order[count:][::-1][:count]
    note = f"From {one.name}, ranked by {NAMES[metric]}"
    if len(order) < len(result.photos):
        note += f" among the {counted(len(order), 'test image')} with a photo at hand"
    return BestAndWorst(f"{note}.", list(map(card, best)), list(map(card, worst)))


def _insides(ranked: Sequence[Assessment]) -> Iterator[Plate]:
    """What the best run of each type of decoder did for its best caption."""
    ranked = [one for one in ranked if one.run.has_steps]  # a student's own decoder shows nothing of itself
    for kind in dict.fromkeys(one.run.options.type for one in ranked):
        one = next(one for one in ranked if one.run.options.type == kind)
        album = Album(one.split)
        index = _best_first(one, album)[0]
        words, photo = explained(one, index), album.photo(index)
        for extra, (draw, meaning) in INSIDES.items():
            if words and extra in words[0].extras and (photo or extra != "image_attention"):
                text = f"{one.name}, on {one.split.photos[index].id}: {meaning}."
                yield Plate(_inside_name(kind, extra), draw(words, photo), text)


def _inside_name(decoder_type: str, extra: str) -> str:
    return f"{decoder_type}-{extra.replace('_', '-')}"
