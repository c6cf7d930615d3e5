"""Datasets, images, tokenizers, and everything that is stored on disk."""
