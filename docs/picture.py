"""Draw the README's picture: photos with their captions, and under each where one of its words looked.

    pip install scikit-image
    python docs/picture.py [RUN] [FILE]

The photos come with scikit-image: a cat (Stefan van der Walt, CC0), a cup of coffee (Rachel Michetti, CC0),
the astronaut Eileen Collins (NASA, public domain) and a rocket (SpaceX, public domain).
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image, ImageOps
from skimage import data

from captioner import Captioner
from captioner.views.cards import encode_one
from captioner.views.figures import WIDTH, show_photo
from captioner.views.photos import spotlit
from captioner.views.rendering import DPI

PHOTOS = (data.chelsea, data.coffee, data.astronaut, data.rocket)
SHAPE = (480, 400)
PICTURE = Path(__file__).with_name("captions.jpg")
CREDIT = "Photos: Stefan van der Walt and Rachel Michetti (CC0); NASA and SpaceX (public domain)"


def main(run: str = "shipped", output: str | Path = PICTURE) -> None:
    model = Captioner.load(run)
    nouns = {noun.name for noun in model.tokenizer.nouns}
    figure = Figure((WIDTH, 5.5), layout="constrained")
    for load, (above, below) in zip(PHOTOS, figure.subplots(2, len(PHOTOS)).T, strict=True):
        photo = ImageOps.fit(Image.fromarray(load()), SHAPE, centering=(0.5, 0))
        inputs = encode_one(model, photo)
        caption = model.search(inputs, model.decode_options())[0][0]
        words = model.explain(inputs, caption)
        sharpest = max(
            [word for word in words if word.text in nouns] or words,
            key=lambda word: word.extras["image_attention"].max(),
        )
        show_photo(above, photo, caption.text)
        show_photo(below, spotlit(photo, sharpest.extras["image_attention"]), f"“{sharpest.text}”")
    figure.supxlabel(CREDIT, fontsize=8, color="grey")
    figure.savefig(output, dpi=DPI)
    print(f"Wrote {output}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
