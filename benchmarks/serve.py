"""A warm request to `captioner serve` beside the encoder alone, and the server under 16 clients."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from captioner.data.folders import find_images
from captioner.encoders import encoder_for
from captioner.storage.run import Run
from harness import ROOT, arguments, print_table, time_call

sys.path.append(str(ROOT / "tests"))
from serving import post, served

PHOTOS = 20
CLIENTS = 16


def measure(port, encoder, photos, requests):
    def encode(photo):
        return list(encoder.encode_images([photo]))

    send = partial(post, port)
    expected = {photo: send(photo) for photo in photos}
    encode(photos[0])
    pairs = [[time_call(partial(job, photo), repeats=3) for job in (encode, send)] for photo in photos]
    alone, request = (1000 * median(times) for times in zip(*pairs, strict=True))
    load, answers = list(islice(cycle(photos), requests)), []
    with ThreadPoolExecutor(CLIENTS) as clients:
        seconds = time_call(lambda: answers.extend(clients.map(send, load)))
    right = sum(
        answer == expected[photo] and answer[0] == 200 for photo, answer in zip(load, answers, strict=True)
    )
    times = [f"{alone:.0f} ms", f"{request:.0f} ms", f"{request / alone:.2f}"]
    return [*times, f"{requests / seconds:.1f}", f"{right} of {requests}"]


def main():
    parser = arguments(__doc__)
    parser.add_argument("--model", default="shipped", help="the run to serve")
    parser.add_argument("--requests", type=int, default=500)
    args = parser.parse_args()
    encoder = encoder_for(Run.open(args.model).encoder)
    folders = [folder for name in ("Images", "originals") if (folder := args.data / name).is_dir()]
    photos = {f.name: [path.read_bytes() for path in find_images([f])[:PHOTOS]] for f in folders}
    header = ["Photos", "Encoder alone", "Request", "Ratio", f"Requests/s, {CLIENTS} clients", "Same answer"]
    with served(args.model) as (process, port):
        print_table(
            header, ([name, *measure(port, encoder, own, args.requests)] for name, own in photos.items())
        )
        if (status := Path(f"/proc/{process.pid}/status")).exists():
            kilobytes = int(status.read_text().partition("VmHWM:")[2].split()[0])
            print(f"\nThe server's peak memory: {kilobytes * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
