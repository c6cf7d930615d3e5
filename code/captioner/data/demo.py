"""A small generated dataset, so that everything can be tried with no download.

A scene is one coloured thing in one place. Its five captions name all three, in different words.
"""

import csv
import itertools
import math
import random
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from captioner.files import atomic_file, writing

SIZE = 224
CANVAS = 2 * SIZE  # drawn large and then shrunk, for smooth edges
COLOURS = {"red": "#d92b2b", "blue": "#1f55d6", "yellow": "#f7cf13", "purple": "#9436c4"}
PLACES = {  # the sky from top to horizon, the ground from horizon to bottom, and two ways to say it
    "meadow": ("#6db7ee", "#dff3ff", "#86c95a", "#2f7d32", ("on the grass", "in a green field")),
    "beach": ("#58c4e0", "#fff3d6", "#f6e3b4", "#d9b676", ("on the beach", "on the sand by the sea")),
    "winter": ("#8d9db3", "#d5dde8", "#ffffff", "#d7e4f2", ("in the snow", "on a snowy hill")),
    "night": ("#070b24", "#2b3566", "#2a3340", "#12161d", ("at night", "under the stars")),
}
WORDINGS = (
    "A {colour} {thing} {0} .",
    "There is a {colour} {thing} {1} .",
    "The {thing} {0} is {colour} .",
    "A picture of a {colour} {thing} {1} .",
    "One bright {colour} {thing} can be seen {0} .",
)
DARK, GLASS, WHITE, WOOD = "#30323a", "#cfeaf7", "#fafafa", "#7a4a26"
PAINT = None  # a part that takes the thing's colour
THINGS = {  # each part's shape, points and colour, in a box from (-1, -2) to (1, 0) that stands on the ground
    "ball": (
        ("ellipse", (-0.8, -1.6, 0.8, 0), PAINT),
        ("ellipse", (-0.36, -1.6, 0.36, 0), WHITE),
        ("ellipse", (-0.2, -1.6, 0.2, 0), PAINT),
    ),
    "house": (
        ("rectangle", (0.4, -1.9, 0.62, -1.3), WOOD),
        ("rectangle", (-0.85, -1.2, 0.85, 0), PAINT),
        ("polygon", (-1.05, -1.15, 0, -2, 1.05, -1.15), WOOD),
        ("rectangle", (-0.6, -0.75, -0.2, 0), DARK),
        ("rectangle", (0.15, -0.85, 0.6, -0.42), GLASS),
    ),
    "car": (
        ("polygon", (-0.85, -0.7, -0.55, -1.25, 0.4, -1.25, 0.8, -0.7), PAINT),
        ("polygon", (-0.64, -0.8, -0.46, -1.13, 0.33, -1.13, 0.57, -0.8), GLASS),
        ("rectangle", (-0.11, -1.2, -0.02, -0.7), PAINT),
        ("rectangle", (-1.2, -0.78, 1.2, -0.24), PAINT),
        ("ellipse", (-0.95, -0.52, -0.43, 0), DARK),
        ("ellipse", (0.43, -0.52, 0.95, 0), DARK),
        ("ellipse", (-0.79, -0.36, -0.59, -0.16), WHITE),
        ("ellipse", (0.59, -0.36, 0.79, -0.16), WHITE),
    ),
    "umbrella": (
        ("rectangle", (-0.04, -2.05, 0.04, 0), WOOD),
        ("dome", (-1.15, -1.95, 1.15, -0.15), PAINT),
        ("dome", (-0.5, -1.95, 0.5, -0.15), WHITE),
        ("dome", (-0.38, -1.95, 0.38, -0.15), PAINT),
    ),
}


def write_demo(folder: Path, count: int = 200) -> Path:
    """Write `count` scenes to `folder` as `Images/` and `captions.txt`, the same ones every time."""
    rng = random.Random(0)
    scenes = list(itertools.product(COLOURS, THINGS, PLACES))
    rng.shuffle(scenes)
    rows = [("image", "caption")]
    with writing(folder):
        (folder / "Images").mkdir(parents=True, exist_ok=True)
        for number, (colour, thing, place) in zip(range(count), itertools.cycle(scenes)):
            name = f"scene_{number:03}.jpg"
            _scene(colour, thing, place, rng).save(folder / "Images" / name, quality=90)
            phrases = rng.sample(PLACES[place][-1], 2)
            rows += [(name, wording.format(*phrases, colour=colour, thing=thing)) for wording in WORDINGS]
    with atomic_file(folder / "captions.txt") as scratch, scratch.open("w", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)
    return folder


def _scene(colour: str, thing: str, place: str, rng: random.Random) -> Image.Image:
    image = _backdrop(place, rng)
    draw = ImageDraw.Draw(image, "RGBA")
    scale = CANVAS * rng.uniform(0.26, 0.33)
    x, y = CANVAS * rng.uniform(0.4, 0.6), CANVAS * rng.uniform(0.8, 0.92)
    draw.ellipse((x - scale, y - 0.12 * scale, x + scale, y + 0.12 * scale), "#00000038")
    for shape, points, paint in THINGS[thing]:
        placed = [origin + scale * value for origin, value in zip(itertools.cycle((x, y)), points)]
        if shape == "dome":
            draw.pieslice(placed, 180, 360, fill=paint or COLOURS[colour])
        else:
            getattr(draw, shape)(placed, fill=paint or COLOURS[colour])
    return (ImageOps.mirror(image) if rng.random() < 0.5 else image).reduce(CANVAS // SIZE)


def _backdrop(place: str, rng: random.Random) -> Image.Image:
    zenith, haze, far, near, _ = PLACES[place]
    image = _gradient(zenith, haze, 0, 0.6)
    draw = ImageDraw.Draw(image, "RGBA")
    horizon = CANVAS * rng.uniform(0.56, 0.66)
    if place in ("winter", "night"):
        for _ in range(70):  # snowflakes or stars
            draw.circle((rng.uniform(0, CANVAS), rng.uniform(0, horizon)), rng.uniform(1, 3.5), "#ffffffdd")
    if place != "winter":  # the sun or the moon
        draw.circle((CANVAS * rng.uniform(0.1, 0.25), CANVAS * rng.uniform(0.1, 0.2)), 30, "#fffbe6")
    if place == "beach":
        draw.rectangle((0, horizon - 60, CANVAS, CANVAS), "#1fa3b0")
    phase, height = rng.uniform(0, math.tau), 6 if place == "beach" else 20
    skyline = [(x, horizon + height * math.sin(phase + x / 80)) for x in range(0, CANVAS + 1, 8)]
    ground = Image.new("L", image.size)
    ImageDraw.Draw(ground).polygon([*skyline, (CANVAS, CANVAS), (0, CANVAS)], 255)
    return Image.composite(_gradient(far, near, 0.55, 1), image, ground)


def _gradient(top: str, bottom: str, start: float, stop: float) -> Image.Image:
    """From `top` to `bottom` between two fractions of the height."""
    ramp = Image.linear_gradient("L").resize((1, CANVAS))
    column = ImageOps.colorize(ramp, top, bottom, blackpoint=int(255 * start), whitepoint=int(255 * stop))
    return column.resize((CANVAS, CANVAS), Image.Resampling.NEAREST)
