"""Copy a finished run into the package, at half precision and without this machine's paths."""

import argparse
from dataclasses import replace

import numpy as np

from captioner.locations import SHIPPED
from captioner.storage.run import Run

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    run = Run.open(parser.parse_args().run)
    if not run.finished:
        parser.error("that run is unfinished")
    halved = {
        name: value.astype(np.float16) for name, value in run.weights.items() if value.dtype.kind == "f"
    }
    replace(run, weights=run.weights | halved, origin=None).save(SHIPPED)
