"""Features for captions that have no photo.

SigLIP puts words and photos in one space, so a linear map from the meanings of a photo's words to its pooled
vector is easily learned from the real photos. What that map misses on a real photo is then added as noise.
Without the noise, the decoder would learn to read captions off features that are far clearer than real ones.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from captioner.data.batches import Examples, TokenIds
from captioner.data.vectors import unit

MOST_FITTED_PHOTOS = 20_000
RIDGE = 0.3  # as a share of the inputs' mean variance, for every 1,000 photos
COMMON_WORD = 1e-3  # a word with this share of all tokens counts half (Arora et al., 2017)

Captions = Sequence[Sequence[TokenIds]]  # of each photo


def imagined_examples(captions: Captions, real: Examples, meanings: np.ndarray) -> Examples:
    """Examples with one vector a photo and no grid. `meanings` (V, F) are SigLIP's, of each token."""
    shares = np.bincount(real.labels, minlength=len(meanings)) / len(real.labels)
    weighted = unit(meanings - meanings.mean(axis=0)) * (COMMON_WORD / (COMMON_WORD + shares))[:, None]

    def described(groups: Captions) -> np.ndarray:
        sums = (weighted[list(chain.from_iterable(own))].sum(axis=0) for own in groups)
        return unit(np.array(list(sums), np.float32))

    fitted = _most_alike(real.captions, captions)
    x = described([real.captions[photo] for photo in fitted])
    y = np.concatenate(list(real.pooled_vectors(chosen=fitted))).astype(np.float32)
    x_mean, y_mean = x.mean(axis=0), y.mean(axis=0)
    x, y = x - x_mean, y - y_mean
    penalty = RIDGE * 1000 * x.var(axis=0).mean() + 1e-6
    linear_map = np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1], dtype=np.float32), x.T @ y)
    missed = (y - x @ linear_map).astype(np.float16)
    expected = ((described(captions) - x_mean) @ linear_map + y_mean).astype(np.float16)

    def read(chosen: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        noise = missed[rng.integers(len(missed), size=len(chosen))] if rng else 0
        return (expected[chosen] + noise)[:, None]

    return Examples(captions, read)


def _most_alike(real: Captions, imagined: Captions) -> np.ndarray:
    """The real photos to fit on. Five captions say more than one, so they should have about as many."""
    usual = np.median([len(own) for own in imagined])
    distances = np.abs([len(own) - usual for own in real])
    near = np.flatnonzero(distances <= np.quantile(distances, 0.2))
    return near[:: -(-len(near) // MOST_FITTED_PHOTOS)]
