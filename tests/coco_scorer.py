"""pycocoevalcap's answers, for the tests and the benchmark: `python coco_scorer.py RESULTS REFERENCES`."""

import json
import sys
from collections import defaultdict
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer


def tokenized(groups):
    return PTBTokenizer().tokenize(
        {i: [{"caption": text} for text in group] for i, group in enumerate(groups)}
    )


def coco_scores(candidates, references):
    """The scores of raw text, times 100. This starts Java."""
    pair = tokenized(references), tokenized([candidate] for candidate in candidates)
    scores = {f"bleu{n}": value for n, value in enumerate(Bleu().compute_score(*pair, verbose=0)[0], start=1)}
    for key, scorer in (("meteor", Meteor), ("rouge_l", Rouge), ("cider", Cider)):
        scores[key] = scorer().compute_score(*pair)[0]
    return {key: 100 * float(value) for key, value in scores.items()}


if __name__ == "__main__":
    results, dataset = (json.loads(Path(name).read_bytes()) for name in sys.argv[1:])
    captions = defaultdict(list)
    for annotation in dataset["annotations"]:
        captions[annotation["image_id"]].append(annotation["caption"])
    print(
        json.dumps(coco_scores([r["caption"] for r in results], [captions[r["image_id"]] for r in results]))
    )
