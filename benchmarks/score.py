"""`captioner score` against pycocoevalcap, whole process, and the largest difference between their scores.

Each image's first caption is scored against its others. With `--results FILE`, that file is scored instead,
against the captions in `--data`. pycocoevalcap needs Java.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from captioner.data.readers import read_references
from captioner.data.results import read_results, references_for, write_results
from captioner.metrics import NAMES
from harness import CAPTIONER, ROOT, Timing, arguments, print_table, time_process

PEER = (sys.executable, ROOT / "tests" / "coco_scorer.py")


def write_pair(folder: Path, captions: dict, references: list[list[str]]) -> tuple[Path, Path]:
    """The results and their references in COCO's formats, which both programs read."""
    results_file, references_file = folder / "results.json", folder / "references.json"
    write_results(results_file, captions, captions.values())
    images = [{"id": id, "file_name": f"{id}.jpg"} for id in captions]
    groups = zip(captions, references, strict=True)
    annotations = [{"image_id": id, "caption": text} for id, group in groups for text in group]
    references_file.write_text(json.dumps({"images": images, "annotations": annotations}))
    return results_file, references_file


def scores_of(timing: Timing) -> dict[str, float]:
    return json.loads(timing.output)


def confirm(results: Path, data: Path, folder: Path) -> None:
    captions = read_results(results)
    files = write_pair(folder, captions, references_for(captions, read_references(data), data))
    ours = scores_of(time_process(*CAPTIONER, "score", results, data, "--json"))
    theirs = scores_of(time_process(*PEER, *files))
    rows = [(NAMES[k], f"{ours[k]:.3f}", f"{theirs[k]:.3f}", f"{ours[k] - theirs[k]:+.4f}") for k in NAMES]
    print_table(("Metric", "captioner", "pycocoevalcap", "Difference"), rows)


def race(name: str, groups: list[list[str]], folder: Path) -> Iterator[tuple[str, ...]]:
    """One row with an empty cache, and one with the paraphrase index in it."""
    captions = {id: group[0] for id, group in enumerate(groups)}
    files = write_pair(folder, captions, [group[1:] for group in groups])
    peer = time_process(*PEER, *files)
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        for run in ("first run", "later runs"):
            ours = time_process(*CAPTIONER, "score", *files, "--json", env={"CAPTIONER_CACHE": cache})
            gap, key = max((abs(scores_of(ours)[key] - scores_of(peer)[key]), key) for key in NAMES)
            label, speed_up = f"{name}, {len(groups):,} images, {run}", peer.seconds / ours.seconds
            yield label, str(ours), str(peer), f"{speed_up:.1f}x", f"{gap:.4f} ({NAMES[key]})"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--results", type=Path, help="a results file to confirm with pycocoevalcap")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.results:
            confirm(args.results, args.data, Path(folder))
            return
        inputs = {"Flickr8k": list(read_references(args.data).values())[:1000]}
        if args.coco:
            inputs["COCO"] = list(read_references(args.coco / "all_captions_val2017.json").values())
        header = ("Input", "captioner score", "pycocoevalcap", "Speed-up", "Largest difference")
        print_table(header, (row for name in inputs for row in race(name, inputs[name], Path(folder))))


if __name__ == "__main__":
    main()
