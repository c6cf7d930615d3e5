"""A figure as a file: SVG for the page, where the browser sets the text, and PNG for everything else."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text

from captioner.console import notice

DPI = 130
SOFTWARE = "captioner"  # in a PNG's metadata, so that a later report knows that it may replace the file
DEFAULT_FAMILY = "sans-serif"


def as_svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    with _fitting_fonts(figure), rc_context({"svg.fonttype": "none", "svg.hashsalt": SOFTWARE}):
        figure.savefig(file, format="svg", dpi=DPI, facecolor="white", metadata={"Date": None})
    return file.getvalue()


def as_png(figure: Figure) -> bytes:
    file = io.BytesIO()
    with _fitting_fonts(figure) as missing:
        figure.savefig(file, format="png", dpi=DPI, facecolor="white", metadata={"Software": SOFTWARE})
    if missing:
        notice(
            f"No font here has {' '.join(sorted(missing)[:5])}, so a PNG figure shows boxes. "
            "Install a Noto font for that script, and delete Matplotlib's cache folder."
        )
    return file.getvalue()


@contextmanager
def _fitting_fonts(figure: Figure) -> Iterator[set[str]]:
    """Give the texts installed fonts that have their letters. Yields the letters that no font has."""
    texts = figure.findobj(Text)
    letters = {letter for text in texts for letter in text.get_text() if letter.isprintable()}
    missing = _lacking(findfont(FontProperties(family=[DEFAULT_FAMILY])), letters)
    families = [DEFAULT_FAMILY]
    regular = [font for font in fontManager.ttflist if (font.style, font.weight) == ("normal", 400)]
    for font in sorted(regular, key=lambda font: ("Sans" not in font.name, font.name)):
        # Matplotlib's Last Resort font has every letter, as a box.
        if missing and "Last Resort" not in font.name and (rest := _lacking(font.fname, missing)) != missing:
            families.append(font.name)
            missing = rest
    for text in texts:
        text.set_fontfamily(families)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")  # one for each of `missing`
        yield missing


def _lacking(font_file: str, letters: set[str]) -> set[str]:
    try:
        font = get_font(font_file)
    except (OSError, RuntimeError):  # removed or damaged since Matplotlib listed it
        return letters
    return {letter for letter in letters if not font.get_char_index(ord(letter))}
