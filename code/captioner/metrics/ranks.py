"""Retrieval: where the right answer comes in a ranking."""

import numpy as np

RECALL_AT = (1, 5, 10)


def ranks(similarity: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    """The rank, from 1, of each query's best relevant item. Both arrays are (queries, items).

    A tie or a NaN counts against the model, so one that gives every item the same score comes last.
    """
    if not relevant.any(axis=1).all():
        raise ValueError("Every query needs a relevant item.")
    best = np.where(relevant & ~np.isnan(similarity), similarity, -np.inf).max(axis=1, keepdims=True)
    return 1 + (~relevant & ~(similarity < best)).sum(axis=1)


def rank_summary(ranks: np.ndarray) -> dict[str, float]:
    """Recall at 1, 5 and 10 in percent, and the median and mean rank."""
    recalls = {f"r{k}": 100 * float(np.mean(ranks <= k)) for k in RECALL_AT}
    return recalls | {"median_rank": float(np.median(ranks)), "mean_rank": float(np.mean(ranks))}
