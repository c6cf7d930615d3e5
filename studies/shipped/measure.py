"""Measure a model on everyday photos: its scores, invented people, slips of grammar, and named subjects."""

import argparse
import re
from itertools import groupby
from pathlib import Path

import numpy as np
from wordnet import DEBIAN, WordNet

from captioner import Captioner, CaptionerError
from captioner.data.readers import read_dataset
from captioner.metrics import score
from captioner.pipeline.caption import Caption

SAYS_PEOPLE = re.compile(r"\b(man|woman|person|people|boy|girl|child)\b")
MENTIONS_PEOPLE = re.compile(
    r"\b(man|men|woman|women|person|people|boy|girl|child|children|kid|guy|lady|ladies|baby|toddler|someone"
    r"|he|she|his|her|crowd|family|male|female|adult|teenager|player|skier|surfer|skateboarder|snowboarder"
    r"|batter|rider|chef|worker|officer|pedestrian|passenger|student)s?\b"
)
# Written apart from the decoder's own rules: a word or phrase twice running, "white and white", "a elephant".
SLIP = re.compile(
    r"\b((?:\w+ ){0,2}\w+) \1s?\b|\b(\w+) and \2\b"
    r"|\ba (?!one|uni|us|ut|eu|uk)[aeiou]|\ban (?!hour|hon)[^aeiou]"
)


def captions_of(captioner: Captioner, paths: list[Path]) -> list[Caption]:
    captions = []
    for result in captioner.describe(paths):
        if isinstance(result, CaptionerError):
            raise result
        captions.append(result[0])
    return captions


def print_slips(texts: list[str]) -> None:
    slips = [text for text in texts if SLIP.search(text.lower())]
    print(f"  a stutter or a wrong article: {len(slips)} of {len(texts)}", *slips, sep="\n    ")


def measure_captioned(captioner: Captioner, dataset: Path, split: str) -> None:
    photos = [photo for photo in read_dataset(dataset) if photo.split == split]
    captions = captions_of(captioner, [photo.path for photo in photos])
    texts, references = [caption.text for caption in captions], [photo.captions for photo in photos]
    scores = score(texts, references, meteor=False)
    print(f"{dataset}, {len(photos)} {split} photos")
    for name, (low, high) in scores.intervals().items():
        print(f"  {name}: {scores.values[name]:.1f} ({low:.1f} to {high:.1f})")
    empty = [
        t
        for t, own in zip(texts, references, strict=True)
        if not MENTIONS_PEOPLE.search(" ".join(own).lower())
    ]
    invented = [text for text in empty if SAYS_PEOPLE.search(text.lower())]
    print(f"  invents people: {len(invented)} of {len(empty)} photos without any", *invented, sep="\n    ")
    print_slips(texts)
    for quarter in np.array_split(np.argsort([caption.confidence for caption in captions]), 4):
        cider = score([texts[i] for i in quarter], [references[i] for i in quarter], meteor=False).values[
            "cider"
        ]
        low, high = captions[quarter[0]].confidence, captions[quarter[-1]].confidence
        print(f"  confidence {low:.2f} to {high:.2f}: CIDEr {cider:.0f}")


def names_the_subject(text: str, photo: Path, wordnet: WordNet) -> bool:
    """Whether `text` holds the last word of the label, or of a synonym of it, in the singular or plural."""
    synset, _, *label = photo.stem.split("_")
    names = [*wordnet.synsets[synset].lemmas, *label[-1:]]
    heads = {re.findall("[a-z]+", name.lower())[-1] for name in names}
    forms = {form for head in heads for form in (head, head + "s", head + "es", re.sub("y$", "ies", head))}
    return not forms.isdisjoint(re.findall("[a-z]+", text.lower()))


def measure_labelled(captioner: Captioner, folder: Path, wordnet: WordNet) -> None:
    """On the first photo of each class. A file's name begins with its synset, as in n01443537_11099."""
    photos = [next(own) for _, own in groupby(sorted(folder.glob("n*_*")), lambda path: path.name[:9])]
    texts = [caption.text for caption in captions_of(captioner, photos)]
    named = sum(names_the_subject(text, photo, wordnet) for text, photo in zip(texts, photos, strict=True))
    print(f"{folder}\n  names the subject: {named} of {len(photos)}, {named / len(photos):.1%}")
    print_slips(texts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="shipped")
    parser.add_argument("--captioned", type=Path, nargs="*", default=[], help="datasets")
    parser.add_argument("--split", default="test")
    parser.add_argument("--labelled", type=Path, nargs="*", default=[], help="folders of ImageNet's photos")
    parser.add_argument("--wordnet", type=Path, default=DEBIAN)
    args = parser.parse_args()
    model = Captioner.load(args.model)
    for dataset in args.captioned:
        measure_captioned(model, dataset, args.split)
    for folder in args.labelled:
        measure_labelled(model, folder, WordNet(args.wordnet))
