"""Flickr8k to `data/data.p`. The code is in `captioner/pipeline/preprocessing.py`."""

from captioner.cli.preprocessing import main
from captioner.pipeline.preprocessing import create_pickle, get_image_features, load_data, preprocess_captions

__all__ = ["create_pickle", "get_image_features", "load_data", "preprocess_captions"]

if __name__ == "__main__":
    raise SystemExit(main())
