"""The figures, drawn once for the report and the notebook."""

import io
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from captioner.console import printable
from captioner.metrics import NAMES
from captioner.pipeline.assessment import Assessment
from captioner.pipeline.caption import Word
from captioner.storage.run import Run
from captioner.views.photos import spotlit

WIDTH = 10  # inches
DPI = 130
GREY = "#5b6472"
WORDS_IN_A_ROW = 6
HEADS_IN_A_ROW = 4
SHOWN_UNITS = 48
TITLE_LETTERS = 28  # in a line
AS_IS = dict(parse_math=False)  # for users' text, in which a $ is no formula

warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font", UserWarning)


def curves(runs: Mapping[str, Run]) -> Figure:
    """Loss and accuracy by epoch, and the self-critical stage if a run has one."""
    panels = [("loss", "val_loss", "Cross-entropy"), ("accuracy", "val_accuracy", "Next-token accuracy")]
    if any(epoch.reward is not None for run in runs.values() for epoch in run.history):
        panels.append(("reward", "val_cider", "CIDEr in self-critical training"))
    figure, axes = _charts(len(panels), len(runs))
    for ax, (training, validation, title) in zip(axes, panels, strict=True):
        for index, (name, run) in enumerate(runs.items()):
            for key, style in ((training, dict(ls="--", alpha=0.6)), (validation, dict(label=_label(name)))):
                values = np.array([getattr(epoch, key) for epoch in run.history], float)  # None becomes NaN
                ax.plot(np.arange(len(values)) + 1, values, marker=".", color=_colour(index), **style)
        ax.set(title=title, xlabel="Epoch (dashed: training, solid: held-out images)")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _with_legend(figure)


def bleu_by_temperature(runs: Sequence[Assessment], temperatures: Sequence[float]) -> Figure:
    figure, axes = _charts(2, len(runs))
    ordered = sorted(temperatures)
    for ax, key in zip(axes, ("bleu1", "bleu4"), strict=True):
        for index, one in enumerate(runs):
            values = np.array([one.sampled(t).values[key] for t in (None, *ordered)], float)
            ax.plot(ordered, values[1:], marker="o", color=_colour(index), label=_label(one.name))
            ax.axhline(values[0], color=_colour(index), linestyle="--", alpha=0.6)
        ax.set(title=NAMES[key], xlabel="Temperature (dashed: greedy decoding)")
        ax.set_ylim(0, 1.08 * max(ax.get_ylim()[1], 1))
    return _with_legend(figure)


def where_words_looked(photo: Image.Image, words: Sequence[Word]) -> Figure:
    """The photo, and then once for each word with the part that it attended to lit up."""
    panels = [("", photo), *((word.text, spotlit(photo, word.extras["image_attention"])) for word in words)]
    rows = math.ceil(len(panels) / WORDS_IN_A_ROW)
    height = WIDTH / WORDS_IN_A_ROW * min(photo.height / photo.width, 1.3) + 0.35
    figure = Figure((WIDTH, rows * height), layout="constrained")
    for number, (text, picture) in enumerate(panels, start=1):
        show_photo(figure.add_subplot(rows, WORDS_IN_A_ROW, number), picture, text)
    return figure


def attention_between_words(words: Sequence[Word]) -> Figure:
    """For each head, the weight that choosing a word (a row) gave to the words before it."""
    steps = [word.extras["word_attention"] for word in words]  # each (heads, tokens so far)
    firsts = [0, *(step.shape[1] for step in steps[:-1])]  # the position of <start> and of each word
    heads, labels = len(steps[0]), [printable(word.text) for word in words]
    weights = np.full((heads, len(words), len(words)), np.nan)
    for row, step in enumerate(steps):
        weights[:, row, : row + 1] = np.add.reduceat(step, firsts[: row + 1], axis=1)  # pieces add up
    columns = min(heads, HEADS_IN_A_ROW)
    rows = math.ceil(heads / columns)
    figure = Figure((WIDTH, rows * min(WIDTH / columns + 0.6, 4)), layout="constrained")
    for head in range(heads):
        ax = figure.add_subplot(rows, columns, head + 1, title=f"Head {head + 1}")
        image = ax.imshow(weights[head], cmap="Blues", vmin=0, vmax=1)
        ax.set_xticks(range(len(words)), ["<start>", *labels[:-1]], rotation=90, fontsize=8, **AS_IS)
        ax.set_yticks(range(len(words)), labels, fontsize=8, **AS_IS)
        _tidy(ax)
    figure.colorbar(image, ax=figure.axes, shrink=0.6, label="Attention weight")
    return figure


def activations(words: Sequence[Word]) -> Figure:
    """The hidden units that change most along the sentence, in the order in which they peak."""
    units = np.stack([word.extras["activations"] for word in words])  # (words, units)
    shown = units[:, np.argsort(-units.std(axis=0))[:SHOWN_UNITS]]
    shown = shown[:, np.argsort(shown.argmax(axis=0), kind="stable")]
    figure = Figure((WIDTH, 0.9 + 0.24 * len(words)), layout="constrained")
    ax = figure.add_subplot(xlabel=f"Hidden units: the {shown.shape[1]} that change most")
    peak = np.abs(shown).max()
    signed = shown.min() < 0
    colours = "RdBu_r" if signed else "Blues"
    image = ax.imshow(shown, aspect="auto", cmap=colours, vmin=-peak if signed else 0, vmax=peak)
    ax.set_yticks(range(len(words)), [printable(word.text) for word in words], **AS_IS)
    ax.set_xticks([])
    _tidy(ax)
    figure.colorbar(image, label="Activation", pad=0.015)
    return figure


def show_photo(ax: Axes, photo: Image.Image, title: str) -> None:
    ax.imshow(photo)
    ax.set_title(textwrap.fill(printable(title), TITLE_LETTERS), fontsize=11, parse_math=False)
    ax.set_axis_off()


def encoded(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=DPI, facecolor="white")
    return file.getvalue()


def _charts(count: int, runs: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((WIDTH, 3.5 + 0.25 * math.ceil(runs / 3)), layout="constrained")
    axes = list(figure.subplots(1, count))
    for ax in axes:
        ax.grid(color="#e6e8ec")
        _tidy(ax)
    return figure, axes


def _tidy(ax: Axes) -> None:
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelcolor=GREY)


def _with_legend(figure: Figure) -> Figure:
    lines, labels = figure.axes[0].get_legend_handles_labels()
    legend = figure.legend(lines, labels, loc="outside lower center", ncols=3, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _label(name: str) -> str:
    return " " + printable(name)  # Matplotlib hides a label that begins with an underscore


def _colour(index: int) -> tuple[float, ...]:
    """Ten strong colours, then their ten pale ones."""
    return colormaps["tab20"]((2 * index + index // 10) % 20)
