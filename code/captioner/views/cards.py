"""A card is a photo with its captions. The report, the web app and the notebook all show the same one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from PIL import Image

from captioner.console import printable
from captioner.data.images import ImageSource
from captioner.errors import CaptionerError
from captioner.pipeline.assessment import Assessment
from captioner.pipeline.caption import Captioner, Inputs, Word
from captioner.views.photos import data_url, shade

STATIC = Path(__file__).parent / "static"


@dataclass(frozen=True)
class Card:
    name: str
    photo: Image.Image | None
    caption: str = ""
    words: Sequence[Word] = ()  # of the caption
    badge: str = ""
    lists: Mapping[str, Sequence[str]] = field(default_factory=dict)  # further sentences, under headings

    def pieces(self) -> list[tuple[str, Image.Image | None]]:
        """The caption, cut into its words, each with its shade, and what lies between them."""
        pieces: list[tuple[str, Image.Image | None]] = []
        rest = self.caption
        for text, extras in self.words if self.photo else ():
            start = rest.lower().find(text.lower())
            if start >= 0 and "image_attention" in extras:
                end = start + len(text)
                pieces += [(rest[:start], None), (rest[start:end], shade(extras["image_attention"]))]
                rest = rest[end:]
        return [*pieces, (rest, None)]


def explained(one: Assessment, index: int) -> list[Word]:
    """What the run looked at for each word of its caption for a test photo."""
    captioner, inputs = one.split.captioner, one.split.inputs(np.array([index]))
    return captioner.explain(inputs, captioner.search(inputs, one.search)[0][0])


def encode_one(model: Captioner, image: ImageSource) -> Inputs:
    (inputs,) = model.encode([image])
    if isinstance(inputs, CaptionerError):
        raise CaptionerError(*inputs.args)  # a new one: raising `inputs` would keep the image in a cycle
    return inputs


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)


def _stylesheet(*names: str) -> Markup:
    return Markup("\n".join((STATIC / f"{name}.css").read_text(encoding="utf-8") for name in names))


_templates = Environment(
    loader=PackageLoader("captioner.views"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= dict(stylesheet=_stylesheet)
_templates.filters |= dict(data_url=data_url)
