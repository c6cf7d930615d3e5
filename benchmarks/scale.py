"""One epoch of the default Transformer on a store tiled to several times its size. It needs Linux.

The tiles share their features on disk. Memory is the process's own: the mapped store is left out.
On an empty cache, the first process also encodes the words.
"""

import re
import subprocess
import tempfile
import time
from pathlib import Path

from captioner.storage.run import Run
from captioner.storage.shard import MANIFEST, Shard
from harness import CAPTIONER, arguments, print_table, siglip_store


def tiled(store: Path, times: int, folder: Path) -> int:
    """Writes the larger store, and gives the number of its photos."""
    source, target = Shard(store.absolute(), 1, 1), Shard(folder, 1, 1)
    target.folder.mkdir(parents=True)
    for path in source.folder.glob("[!.]*"):
        if path.name != MANIFEST:
            (target.folder / path.name).symlink_to(path)
    manifest = source.manifest()
    entries = [entry._replace(position=i, id=i) for i, entry in enumerate(list(manifest.entries) * times)]
    target.commit(manifest._replace(entries=entries))
    return len(entries)


def row(store: Path, times: int) -> tuple:
    with tempfile.TemporaryDirectory() as name:
        photos, output = tiled(store, times, Path(name, "store")), Path(name, "run")
        flags = f"--epochs 1 --min-count {5 * times}"  # which keeps the vocabulary
        started, kilobytes = time.perf_counter(), 0
        command = [*CAPTIONER, "train", Path(name, "store"), "-o", output, *flags.split()]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            own = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            kilobytes = max(kilobytes, int(own[1]) if own else 0)
            time.sleep(0.05)
        seconds = time.perf_counter() - started
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        epoch = Run.open(output).history[0].seconds
    return f"{photos:,}", f"{epoch:.0f} s", f"{seconds:.0f} s", f"{kilobytes * 1024 / 1e9:.2f} GB"


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    args = parser.parse_args()
    store = siglip_store(args)
    print_table(("Photos", "Epoch", "Whole process", "Own memory"), (row(store, n) for n in args.times))
