"""How well a caption's confidence tracks its CIDEr on validation photos, and how many captions stutter."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from captioner.options.decoding import USED_BY
from captioner.pipeline.evaluate import Split
from harness import arguments, print_table, siglip_store

STUTTER = re.compile(r"\b(\w+)s?(?: and| or|,)? \1s?\b|\b(\w+ \w+)s? \2s?\b", re.IGNORECASE)
WRONG_ARTICLE = re.compile(r"\ba (?!uni|use|one\b)[aeiou]|\ban (?!hour)[^aeiou]", re.IGNORECASE)


def rows(split: Split, methods: list[str], count: int) -> Iterator[tuple]:
    split.photos = split.photos[:count]
    for method in methods:
        inputs = map(split.inputs, np.arange(len(split.photos))[:, None])
        found = split.captioner.search_each(inputs, split.captioner.decode_options(decode=method))
        texts, confidences = zip(*((own[0].text, own[0].confidence) for own in found), strict=True)
        ciders = split.score(texts, meteor=False).per_image("cider")
        spearman = np.corrcoef(*(np.argsort(np.argsort(values)) for values in (confidences, ciders)))[0, 1]
        fifths = np.array_split(ciders[np.argsort(confidences)], 5)
        flawed = np.mean([bool(STUTTER.search(text) or WRONG_ARTICLE.search(text)) for text in texts])
        by_fifth = ", ".join(f"{fifth.mean():.0f}" for fifth in fifths)
        yield (
            method,
            f"{ciders.mean():.1f}",
            f"{np.median(confidences):.2f}",
            f"{spearman:.2f}",
            by_fifth,
            f"{flawed:.1%}",
        )


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--model", default="shipped")
    parser.add_argument("--store", type=Path, help="the model's features; by default, SigLIP's of Flickr8k")
    parser.add_argument("--methods", nargs="+", choices=list(USED_BY), default=list(USED_BY))
    parser.add_argument("--photos", type=int, default=1000)
    args = parser.parse_args()
    validation = Split.open(args.model, args.store or siglip_store(args), "val")
    header = ("Method", "CIDEr", "Median confidence", "Spearman", "CIDEr by fifth of confidence", "Flawed")
    print_table(header, rows(validation, args.methods, args.photos))
