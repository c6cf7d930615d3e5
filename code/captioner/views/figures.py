"""The figures, drawn once for the report and the notebook."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType
from PIL import Image
from rich.cells import cell_len

from captioner.console import printable
from captioner.metrics import NAMES
from captioner.pipeline.assessment import Assessment
from captioner.pipeline.caption import Word
from captioner.storage.run import Run
from captioner.views.photos import LIGHT_MEANS, spotlit

WIDTH = 10  # inches, like the other lengths
PHOTO_HEIGHT = 1.9
LABEL_HEIGHT = 0.14  # of a word on an axis
LABEL_POINTS = 8
GREY = "#5b6472"
WORDS_IN_A_ROW = 6
HEADS_IN_A_ROW = 4
MOST_WORDS_SIDE_BY_SIDE = 36
SHOWN_UNITS = 48
TITLE_LETTERS = 28  # in a line
LEGEND_LETTERS = 64  # in a line; even as many Ws fit the width
LABEL_LETTERS = 16
AS_IS: dict[str, Any] = dict(parse_math=False)  # for users' text, in which a $ is no formula
DASHED: dict[str, Any] = dict(linestyle="--", alpha=0.6)


def curves(runs: Mapping[str, Run]) -> Figure:
    """Loss and accuracy by epoch, and the self-critical stage if a run has one."""
    panels = [("loss", "val_loss", "Cross-entropy"), ("accuracy", "val_accuracy", "Next-token accuracy")]
    if any(epoch.reward is not None for run in runs.values() for epoch in run.history):
        panels.append(("reward", "val_cider", "Self-critical CIDEr"))
    figure, axes = _charts(len(panels), list(runs), solid="Held-out images", dashed="Training images")
    for ax, (training, validation, title) in zip(axes, panels, strict=True):
        for index, run in enumerate(runs.values()):
            for key, style in ((training, DASHED), (validation, {})):
                values = np.array([getattr(epoch, key) for epoch in run.history], float)  # None becomes NaN
                ax.plot(np.arange(len(values)) + 1, values, marker=".", color=_colour(index), **style)
        ax.set(title=title, xlabel="Epoch")
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    return figure


def bleu_by_temperature(runs: Sequence[Assessment], temperatures: Sequence[float]) -> Figure:
    figure, axes = _charts(2, [one.name for one in runs], solid="Sampling", dashed="Greedy decoding")
    ordered = sorted(temperatures)
    for ax, key in zip(axes, ("bleu1", "bleu4"), strict=True):
        for index, one in enumerate(runs):
            greedy, *sampled = np.array([one.sampled(t).values[key] for t in (None, *ordered)], float)
            ax.plot(ordered, sampled, marker="o", color=_colour(index))
            ax.axhline(greedy, color=_colour(index), **DASHED)
        ax.set(title=NAMES[key], xlabel="Temperature")
        ax.set_ylim(0, 1.08 * max(ax.get_ylim()[1], 1))
    return figure


def where_words_looked(words: Sequence[Word], photo: Image.Image) -> Figure:
    """The photo, and then once for each word with the part that it attended to lit up."""
    panels = [("", photo)]
    panels += [(_label(word), spotlit(photo, word.extras["image_attention"])) for word in words]
    rows = math.ceil(len(panels) / WORDS_IN_A_ROW)
    height = WIDTH / WORDS_IN_A_ROW * min(photo.height / photo.width, 1.3) + 0.35
    figure = Figure((WIDTH, rows * height + 0.3), layout="constrained")
    for number, (text, picture) in enumerate(panels, start=1):
        show_photo(figure.add_subplot(rows, WORDS_IN_A_ROW, number), picture, text)
    figure.supxlabel(LIGHT_MEANS, fontsize=10, color=GREY)
    return figure


def attention_between_words(words: Sequence[Word], photo: Image.Image | None = None) -> Figure:
    """For each head, the weight that choosing a word (a row) gave to the words before it."""
    steps = [word.extras["word_attention"] for word in words]  # each (heads, tokens so far)
    firsts = [0, *(step.shape[1] for step in steps[:-1])]  # the position of <start> and of each word
    heads, labels = len(steps[0]), list(map(_label, words))
    weights = np.full((heads, len(words), len(words)), np.nan)
    for row, step in enumerate(steps):
        weights[:, row, : row + 1] = np.add.reduceat(step, firsts[: row + 1], axis=1)  # pieces add up

    # The longer the caption, the fewer heads share a row, so that every word keeps a line of its own.
    room = WIDTH - 1  # without the colour bar
    margin = 0.3 + 0.07 * max(map(cell_len, ["<start>", *labels]))
    fewest = 2 if len(words) <= MOST_WORDS_SIDE_BY_SIDE else 1  # a taller figure would shrink to fit a page
    fitting = max(fewest, int(room / (LABEL_HEIGHT * len(words) + margin)))
    rows = math.ceil(heads / min(fitting, HEADS_IN_A_ROW))
    columns = math.ceil(heads / rows)
    side = min(room / columns - margin, 1.3 * LABEL_HEIGHT * max(len(words), 10))
    font = dict(fontsize=LABEL_POINTS * min(1, side / len(words) / LABEL_HEIGHT), **AS_IS)
    upright: dict[str, Any] = dict(rotation=90, rotation_mode="anchor", ha="right", va="center")

    figure, area = _under_photo(photo, rows * (side + margin + 0.3))
    axes = [area.add_subplot(rows, columns, head + 1, title=f"Head {head + 1}") for head in range(heads)]
    for head, ax in enumerate(axes):
        image = ax.imshow(weights[head], cmap="Blues", vmin=0, vmax=1)
        ax.set_xticks(range(len(words)), ["<start>", *labels[:-1]], **upright, **font)
        ax.set_yticks(range(len(words)), labels, **font)
        _tidy(ax)
    area.colorbar(image, ax=axes, shrink=1 / rows, pad=0.02, label="Attention weight")
    return figure


def activations(words: Sequence[Word], photo: Image.Image | None = None) -> Figure:
    """The hidden units that change most along the sentence, in the order in which they peak."""
    units = np.stack([word.extras["activations"] for word in words])  # (words, units)
    shown = units[:, np.argsort(-units.std(axis=0))[:SHOWN_UNITS]]
    shown = shown[:, np.argsort(shown.argmax(axis=0), kind="stable")]
    figure, area = _under_photo(photo, 0.9 + 0.24 * len(words))
    ax = area.add_subplot(xlabel=f"Hidden units: the {shown.shape[1]} that change most")
    peak = np.abs(shown).max()
    signed = shown.min() < 0
    colours = "RdBu_r" if signed else "Blues"
    image = ax.imshow(shown, aspect="auto", cmap=colours, vmin=-peak if signed else 0, vmax=peak)
    ax.set_yticks(range(len(words)), list(map(_label, words)), **AS_IS)
    ax.set_xticks([])
    _tidy(ax)
    area.colorbar(image, label="Activation", pad=0.015)
    return figure


def show_photo(ax: Axes, photo: Image.Image, title: str) -> None:
    ax.imshow(photo)
    ax.set_title(_wrapped(title, TITLE_LETTERS), fontsize=11, **AS_IS)
    ax.set_axis_off()


def _under_photo(photo: Image.Image | None, height: float) -> tuple[Figure, FigureBase]:
    """A figure with the photo at its top, and the area of `height` that is left to draw in."""
    figure = Figure((WIDTH, height + (PHOTO_HEIGHT if photo else 0)), layout="constrained")
    if not photo:
        return figure, figure
    top, area = figure.subfigures(2, squeeze=False, height_ratios=(PHOTO_HEIGHT, height)).flat
    show_photo(top.add_subplot(), photo, "")
    return figure, area


def _charts(count: int, names: Sequence[str], solid: str, dashed: str) -> tuple[Figure, list[Axes]]:
    """Empty charts in a row, with a key to the two kinds of line above, and to the runs' colours below."""
    labels = [_wrapped(name, LEGEND_LETTERS) for name in names]
    longest = max(cell_len(line) for label in labels for line in label.split("\n"))
    columns = max(1, LEGEND_LETTERS // (longest + 4))
    lines = math.ceil(sum(1 + label.count("\n") for label in labels) / columns)
    figure = Figure((WIDTH, 3.6 + 0.22 * lines), layout="constrained")
    axes = list(figure.subplots(1, count))
    for ax in axes:
        ax.grid(color="#e6e8ec")
        _tidy(ax)

    styles = [Line2D([], [], color=GREY), Line2D([], [], color=GREY, **DASHED)]
    figure.legend(styles, [solid, dashed], loc="outside upper center", ncols=2, frameon=False)
    colours = [Line2D([], [], color=_colour(index), linewidth=3) for index in range(len(names))]
    legend = figure.legend(colours, labels, loc="outside lower center", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set(**AS_IS)
    return figure, axes


def _tidy(ax: Axes) -> None:
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelcolor=GREY)


def _label(word: Word) -> str:
    text = printable(word.text)
    return text if len(text) <= LABEL_LETTERS else text[: LABEL_LETTERS - 1] + "…"


def _wrapped(text: str, letters: int) -> str:
    """In lines as wide as that many Latin letters. A Chinese one counts as two."""
    text = printable(text)
    return textwrap.fill(text, letters // 2 if cell_len(text) > len(text) else letters)


def _colour(index: int) -> ColorType:
    """Ten strong colours, then their ten pale ones."""
    return colormaps["tab20"]((2 * index + index // 10) % 20)
