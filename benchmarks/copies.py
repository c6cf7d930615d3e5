"""Both errors of knowing a photo by its fingerprint: copies that are missed, and distinct photos that match.

`--originals` is a folder with some of the dataset's photos, under the same names, in another size.
"""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from captioner.data.fingerprints import as_rows, copy_groups, different_bits, fingerprint, same_photo
from captioner.data.readers import read_photos
from harness import arguments, print_table

COPIES = {  # the width, the resampling filter, the format and its quality
    "JPEG quality 20": (None, None, "JPEG", 20),
    "WebP quality 50": (None, None, "WEBP", 50),
    "1,600 pixels wide": (1600, Image.Resampling.LANCZOS, "JPEG", 85),
    "100 pixels wide, JPEG quality 60": (100, Image.Resampling.BICUBIC, "JPEG", 60),
    "160 pixels wide, nearest neighbour": (160, Image.Resampling.NEAREST, "JPEG", 85),
}


def copy_of(path: Path, width: int | None, resampling: int | None, kind: str, quality: int) -> bytes:
    """As most scripts make it: without the colour profile."""
    image, file = Image.open(path).convert("RGB"), io.BytesIO()
    if width:
        image = image.resize((width, width * image.height // image.width), resampling)
    image.save(file, kind, quality=quality, icc_profile=None)
    return file.getvalue()


def missed(name: str, originals: np.ndarray, copies: list[str]) -> tuple:
    rows = as_rows(copies)
    return name, f"{same_photo(originals, rows).sum()} of {len(rows)}", different_bits(originals, rows).max()


def closest_pairs(names: list[str], rows: np.ndarray, count: int) -> list[tuple]:
    pairs = []
    for index in range(1, len(rows)):
        distances = different_bits(rows[:index], rows[index : index + 1])
        other = int(distances.argmin())
        same = same_photo(rows[[other]], rows[[index]])[0]
        pairs.append((distances[other], names[other], names[index], "yes" if same else "no"))
    return sorted(pairs)[:count]


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--originals", type=Path, required=True)
    args = parser.parse_args()
    known = {photo.path.name: fingerprint(photo.path) for photo in read_photos(args.data)}
    paths = sorted(args.originals.iterdir())
    originals = as_rows([fingerprint(path) for path in paths])
    copies = {"The dataset's own": [known[path.name] for path in paths]}
    copies |= {name: [fingerprint(copy_of(path, *how)) for path in paths] for name, how in COPIES.items()}
    header = ("Copy", "Recognised", "Most bits that differ")
    print_table(header, (missed(name, originals, own) for name, own in copies.items()))
    print(f"\n{len(copy_groups(list(known.values())))} group(s) of copies among {len(known):,} photos")
    pairs = closest_pairs(list(known), as_rows(list(known.values())), count=4)
    print_table(("Bits that differ", "Photo", "Photo", "Same"), pairs)
