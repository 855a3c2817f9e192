"""The peer of `evenrank rank --method agreement`: Eq. 1 in pandas and NumPy, with no checks."""

import sys
from typing import Any

import numpy as np
import pandas as pd


def iterate(users: Any, items: Any, ratings: Any, counts: Any, scores: Any, penalty: float) -> Any:
    """Reputations from the scores, and the next scores from those."""
    errors = scores.take(items)
    np.abs(np.subtract(errors, ratings, out=errors), out=errors)
    reputations = 1 - penalty * np.bincount(users, errors) / counts
    weights = reputations.take(users, out=errors, mode="clip")
    totals = np.bincount(items, weights)
    return reputations, np.bincount(items, np.multiply(weights, ratings, out=weights)) / totals


def main(source: str, target: str) -> None:
    frame = pd.read_csv(source, dtype={"user_id": "int32", "item_id": "int32", "rating": "float32"})
    users, _ = pd.factorize(frame.pop("user_id"))
    items, item_ids = pd.factorize(frame.pop("item_id"))
    ratings = frame.pop("rating").to_numpy(float)
    counts, item_counts = np.bincount(users), np.bincount(items)
    scores = means = np.bincount(items, ratings) / item_counts
    previous, penalty = np.ones(len(counts)), 0.5 / ratings.max()
    while True:
        reputations, scores = iterate(users, items, ratings, counts, scores, penalty)
        if np.abs(reputations - previous).max() < 1e-9:
            break
        previous = reputations
    board = pd.DataFrame(
        {"item_id": item_ids, "score": scores, "mean": means, "count": item_counts}
    )
    board.sort_values("score", ascending=False).to_csv(target, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
