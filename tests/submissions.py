"""Submissions for the tests of the autograder: the course's own files, with edits."""

import pickle
import shutil
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
FILES = ("transformer.py", "decoder.py", "model.py")


def submission(root, *edits):
    """Write `root/code`. An edit is (right, wrong), and replaces that text in the one file that has it."""
    code = root / "code"
    code.mkdir(parents=True, exist_ok=True)
    for name in (*FILES, "layers.py"):
        shutil.copy(ROOT / "code" / name, code)
    shutil.copy(ROOT / "code/captioner/teaching/kit/assignment.py", code)
    for right, wrong in edits:
        (file,) = [code / name for name in FILES if right in (code / name).read_text()]
        file.write_text(file.read_text().replace(right, wrong))
    return code


def write_data(path, words=40):
    """A data.p in which each of four kinds of image has one caption, so that a model learns it at once."""
    names = ["<start>", "<end>", "<unk>", "<pad>", *(f"word{i}" for i in range(words - 4))]
    data = {"word2idx": {word: i for i, word in enumerate(names)}, "idx2word": dict(enumerate(names))}
    for split, count in (("train", 40), ("test", 8)):
        kinds = np.arange(count) % 4
        rows = [[0, 4 + kind, 8, 9 + kind, 1, *[3] * 16] for kind in kinds]
        data[f"{split}_captions"] = np.repeat(rows, 5, axis=0)
        data[f"{split}_image_features"] = np.eye(16, dtype=np.float32)[kinds, None]
        data[f"{split}_images"] = np.zeros((count, 4, 4, 3), np.uint8)
        data[f"{split}_paths"] = ["/home/teacher/photo.jpg"] * count
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(data))
    return path
