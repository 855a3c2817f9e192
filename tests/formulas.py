"""The papers' formulas in plain, dense NumPy, sharing no code with the library."""

import numpy as np


def agreement(matrix, top, penalty=0.5, iterations=200):
    """Eq. 1 on users × items, with NaN for unrated. Gives scores and reputations."""
    rated, ratings = ~np.isnan(matrix), np.nan_to_num(matrix) / top
    reputation = np.ones(len(matrix))
    for _ in range(iterations):
        scores = reputation @ ratings / (reputation @ rated)
        distances = np.abs(ratings - scores) * rated
        reputation = 1 - penalty * distances.sum(axis=1) / rated.sum(axis=1)
    return scores * top, reputation


def independent(reputation, groups, min_group=2):
    """Eq. 3 with the least mean and deviation as targets."""
    members = [np.array([each == group for each in groups]) for group in set(groups)]
    spreads = [reputation[each].std(ddof=1) if each.sum() > 1 else 0 for each in members]
    large = [each.sum() >= min_group for each in members]
    mean = min(reputation[each].mean() for each, ok in zip(members, large, strict=True) if ok)
    spread = min((s for s, ok in zip(spreads, large, strict=True) if ok and s >= 1e-12), default=0)
    corrected = np.full(len(reputation), mean)
    for each, own in zip(members, spreads, strict=True):
        if own >= 1e-12:
            corrected[each] += (reputation[each] - reputation[each].mean()) * spread / own
    return corrected


def robust(matrix, groups):
    """The method as its docs page states it. Gives the scores."""
    rated, x = ~np.isnan(matrix), np.nan_to_num(matrix)
    n = rated.sum(axis=1)
    typical = max(16, np.quantile(np.repeat(n, n), 0.5, method="inverted_cdf"))
    w = rated * (n**2 / (n**2 + (typical / 2) ** 2))[:, None]
    mean, item_means = (w * x).sum() / w.sum(), (w * x).sum(0) / w.sum(0)
    overall, unit = (w * (x - mean) ** 2).sum() / w.sum(), (w**2).sum() / w.sum()
    freedom = (w.sum(0) - (w**2).sum(0) / w.sum(0)).sum()
    noise = ((w * (x - item_means) ** 2).sum() + unit * overall) / (freedom + unit)
    prior = max(1, noise / max(overall - noise, noise / 25))
    pull = prior * w.sum() / rated.sum()
    without = ((w * x).sum(0) + pull * mean - w * x) / (w.sum(0) + pull - w)
    errors = (rated * (x - without) ** 2).sum(1)
    w = w * np.minimum(1, noise * (n + 5) / (errors + 5 * noise))[:, None]
    old = n >= 2 * typical
    for item in range(x.shape[1]):
        a, b = w[old, item], w[~old, item]
        if a.sum() > 0 and b.sum() > 0:
            gap = a @ x[old, item] / a.sum() - b @ x[~old, item] / b.sum()
            chance = 1.5**2 * noise * (a @ a / a.sum() ** 2 + b @ b / b.sum() ** 2)
            total = w[:, item].sum()
            w[~old, item] *= chance / max(chance, gap**2)
            w[:, item] *= total / w[:, item].sum()
    everyone = w.sum() / rated.sum()
    for group in set(groups):
        its = np.array([each == group for each in groups])
        w[its] *= np.clip(everyone * rated[its].sum() / w[its].sum(), 1 / 2, 2)
    w *= rated.sum() / w.sum()
    return ((w * x).sum(0) + prior * mean) / (w.sum(0) + prior)


def scaled(scores):
    spread = scores.max() - scores.min()
    return (scores - scores.min()) / spread if spread else np.ones(len(scores))


def entropy(counts):
    shares = counts[counts > 0] / max(counts.sum(), 1)
    return float(-(shares * np.log(shares)).sum())


def greedy(scores, k, weight, bonus, allowed=lambda chosen, candidate: True):
    """Pick the largest weight·rel + (1 − weight)·bonus(chosen, v); ties to the higher score."""
    relevance, chosen = scaled(scores), []
    order = np.argsort(-scores, kind="stable")
    while len(chosen) < k:
        left = [v for v in order if v not in chosen and allowed(chosen, v)]
        if not left:
            break
        merits = np.array([weight * relevance[v] + (1 - weight) * bonus(chosen, v) for v in left])
        chosen.append(left[np.argmax(merits >= merits.max() - 1e-11)])
    return chosen


def wcos(one_hot, z):
    """Eq. 6 between every two rows."""
    norms = np.sqrt(one_hot @ z)
    norms = np.where(norms > 0, norms, 1)
    return (one_hot * z) @ one_hot.T / np.outer(norms, norms)
