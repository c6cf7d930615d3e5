"""Train and test a captioner. The code is in `captioner/cli/assignment.py` and `pipeline/course.py`."""

from captioner.cli.assignment import main, parse_args, run

if __name__ == "__main__":
    raise SystemExit(run())  # before the import below, so that --help need not wait for TensorFlow

from captioner.pipeline.course import (
    compile_model,
    gen_caption_temperature,
    load_model,
    save_model,
    test_model,
    train_model,
)

__all__ = [
    "compile_model",
    "gen_caption_temperature",
    "load_model",
    "main",
    "parse_args",
    "save_model",
    "test_model",
    "train_model",
]
