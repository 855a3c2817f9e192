"""`Robust`, bursts and rings as docs/robust.md states them, in NumPy that shares no code."""

import numpy as np
from scipy.special import xlogy


def spread(items, x, trust):
    """μ, σ² and m."""
    w, total = np.bincount(items, trust), np.bincount(items, trust * x)
    mean = total.sum() / w.sum()
    overall, unit = trust @ (x - mean) ** 2 / w.sum(), trust @ trust / w.sum()
    within = trust @ (x - (total / w)[items]) ** 2
    noise = (within + unit * overall) / ((w - np.bincount(items, trust**2) / w).sum() + unit)
    return mean, noise, max(1, noise / max(overall - noise, noise / 25))


def reputation(users, items, x, trust):
    mean, noise, m = spread(items, x, trust)
    rest = np.bincount(items, trust)[items] - trust
    rest_total = np.bincount(items, trust * x)[items] - trust * x
    errors = np.minimum((x - (rest_total + m * mean) / (rest + m)) ** 2 / noise, 9)
    n = np.bincount(users)[users]
    v = (np.bincount(users, errors)[users] - errors + 5) / (n - 1 + 5)
    return np.where(n < 4, 1, np.minimum(1, 1.5 / v))


def quota(items, x, signs, weight):
    factors, bins = np.ones(len(x)), np.floor(10 * x + 0.5 + 1e-9)
    for item, its_bin in set(zip(items, bins, strict=True)):
        others, cell, most = items != item, (items == item) & (bins == its_bin), 0
        for sign in signs:
            g, h = weight[cell & sign].sum(), weight[cell & ~sign].sum()
            p0 = (weight[others & sign].sum() + 1) / (weight[others].sum() + 2)
            alike = others & (bins == its_bin)
            p = (weight[alike & sign].sum() + 5 * p0) / (weight[alike].sum() + 5)
            odds = np.clip(p / (1 - p), p0 / (1 - p0), 2.5 * p0 / (1 - p0))
            p = odds / (1 + odds)
            q = 1 + (h + 0.5) * 2 * p / (1 - 2 * p) if 2 * p < 1 else np.inf
            if g > q and (lost := g - q * (1 + np.log(g / q))) > most + 1e-9:
                most = lost
                factors[cell] = np.where(sign[cell], 1 - lost / g, 1)
    return factors


def robust(users, items, x, days, trust, decay, accepted, groups):
    """Each item's score, and each rating's weight without the group factor. `x` is from 0 to 1."""
    lives = np.array([np.ptp(days[users == user]) for user in users])
    signs = [np.bincount(users)[users] < few for few in (2, 4, 8, 16, 32, 64)]
    signs = [sign & ~accepted for sign in (*signs, (lives < 30) & (days > 0), trust < 1)]
    kept = trust * decay * np.where(accepted, 1, reputation(users, items, x, trust))
    kept *= quota(items, x, signs, kept)
    size = np.bincount(items, kept)[items]
    large, group = size > 9, groups[users]
    due = np.bincount(group, decay) * kept.sum() / decay.sum() - np.bincount(group, kept * ~large)
    factor = np.clip(due / np.bincount(group, kept * large), 1 / 2, 2)[group]
    factor *= kept[large].sum() / (factor * kept)[large].sum()
    limit = np.clip((size / 9) ** 0.2, 1, 2)
    weights = kept * np.clip(factor, 1 / limit, limit)
    mean, _, m = spread(items, x, trust)
    return (np.bincount(items, weights * x) + m * mean) / (np.bincount(items, weights) + m), kept


def bursts(items, x, days):
    """The item, first day and end of each burst, by trying every stretch."""
    mean, noise, m = spread(items, x, np.ones(len(x)))
    found = []
    for item in set(items):
        left, taken = items == item, []
        while left.any():
            own, when = x[left], days[left]
            variance = (len(own) * own.var() + 50 * noise) / (len(own) + 50)
            best = 5, None
            for first in np.unique(when):
                for last in np.unique(when[(first <= when) & (when < first + 30)]):
                    inside = (first <= when) & (when <= last)
                    n, rest = inside.sum(), (~inside).sum() + m
                    gap = abs(own[inside].mean() - (own[~inside].sum() + m * mean) / rest)
                    z = gap / np.sqrt(variance * (1 / n + 1 / rest))
                    free = not any(first <= day <= last for day in taken)
                    if n >= 10 and free and gap * n / (n + rest) >= 0.005 and z > best[0] + 1e-9:
                        best = z, (first, last + 1)
            if best[1] is None:
                break
            found.append((item, *best[1]))
            taken.append(best[1][0])
            left &= (days < best[1][0]) | (days >= best[1][1])
    return sorted(found)


def suspects(users, items, x):
    """Each listed account's suspicion, and what it is ordered by."""
    praise = np.zeros((users.max() + 1, items.max() + 1))
    praise[users, items] = x >= 0.8
    praise[praise.sum(axis=1) > 100] = 0
    n, a, k = praise.sum(axis=0), (praise.sum(axis=1) - 1) @ praise, praise.T @ praise
    chance = np.maximum(np.outer(a, n), np.outer(n, a)) / n.sum()
    surprise = xlogy(k, k) - xlogy(k, np.maximum(chance, 1e-12)) - k + chance
    link = (k >= 3) & (k > 4 * chance) & (surprise > 6) & ~np.eye(len(k), dtype=bool)
    links = (praise * (praise @ link))[users, items]
    linked = links >= 2
    mean, noise, m = spread(items, x, np.ones(len(x)))
    rest = (np.bincount(items, x * ~linked) + m * mean) / (np.bincount(items, ~linked) + m)
    own = np.bincount(items, x * linked) / np.maximum(np.bincount(items, linked), 1)
    gaps = (own - rest)[items] / np.sqrt(noise)
    found = {}
    for user in set(users[linked]):
        its, count = linked & (users == user), (users == user).sum()
        suspicion = np.clip((gaps[its].mean() - 0.2) / 0.2, 0, 1)
        if its.sum() >= max(3, count / 5) and suspicion > 0:
            found[user] = suspicion, suspicion * links[its].sum() / count
    return found
