"""How often a fit refuses a policy that some lists meet, and how long any refusal takes.

`python -m benchmarks.feasibility FIRST_SEED LAST_SEED [--tighten]`. Needs real data.

Each policy's shares are those of witness lists, loosened by 2%. A witness is made here, with no
code of the fit: scores are tilted at random, as far as each user's bound on loss allows. With
`--tighten`, the shares are made 5% to 100% harder instead, so that many cannot be met.
"""

import argparse
import time
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
import polars as pl

import evenrank as er
from benchmarks import workloads

SLACK = 0.02
CANDIDATES = 200
LISTS = {1: 1, 3: 1, 10: 2, 40: 3, 150: 4, 600: 6, 2_000: 2, 6_040: 1}
"""How many lists a policy is fitted on, in so many draws of twenty."""
VALUES = {
    "genre": ["Horror", "Mystery", "Comedy", "Thriller", "Drama", "Action", "Romance", "Music"],
    "country": ["FR", "GB", "DE", "US", "CA"],
}
CAPS = [{}, {}, {"company": 2}, {"company": 2, "genre": 6}]
LENGTHS = [[10], [10], [5], [24], [10, 5], [5, 24]]


class Rules(NamedTuple):
    """What each list must obey."""

    caps: dict[str, int]
    measure: str
    max_user_loss: float | None
    guards: dict[str, Any]

    def weights(self, k):
        return np.ones(k) if self.measure == "slots" else 1 / np.log2(np.arange(k) + 2)


class Job(NamedTuple):
    """A policy to fit."""

    candidates: pl.DataFrame
    lengths: list[int]
    arguments: dict[str, Any]
    counted: np.ndarray
    """Items by strict constraints: 1 where an item counts for a floor, and −1 for a ceiling."""
    least: np.ndarray
    """The shares, with those signs."""
    rules: Rules


@cache
def _items() -> pl.DataFrame:
    companies = pl.read_csv(workloads.DATA / "movie-lists/companies.csv")
    return workloads.usual().items.join(companies, "item_id", "left").sort("item_id")


@cache
def _one_hot(feature: str) -> tuple[list[str], np.ndarray]:
    """A feature's values, and which each item has. Items with none share one, as under a cap."""
    cells = _items()[feature].cast(pl.String).fill_null("").str.split("|").to_list()
    labels = sorted({label for cell in cells for label in cell})
    has = np.zeros((len(cells), len(labels)), bool)
    for item, cell in enumerate(cells):
        has[item, np.searchsorted(labels, cell)] = True
    return labels, has


def _has(feature: str, value: str) -> np.ndarray:
    labels, has = _one_hot(feature)
    return has[:, labels.index(value)]


def _rows(ids: pl.Series) -> np.ndarray:
    return np.searchsorted(_items()["item_id"].to_numpy(), ids.to_numpy())


@numba.njit(cache=True)
def _greedy(merits, items, buckets, limits, k, keep_top):
    """The places of the k best that the caps allow. `buckets` is padded with −1."""
    used = np.zeros(len(limits))
    places = []
    for place in np.argsort(-merits, kind="mergesort"):
        own = buckets[items[place]]
        own = own[own >= 0]
        if place < keep_top or (used[own] < limits[own]).all():
            used[own] += 1
            places.append(place)
            if len(places) == k:
                break
    return np.array(places)


@cache
def _buckets(caps: tuple[tuple[str, int], ...]) -> tuple[np.ndarray, np.ndarray]:
    blocks = [_one_hot(feature)[1] for feature, _ in caps]
    has = np.hstack([np.zeros((len(_items()), 0), bool), *blocks])
    limits = np.repeat([most for _, most in caps], np.array([b.shape[1] for b in blocks], int))
    buckets = np.argsort(~has, axis=1, kind="stable")[:, : has.sum(axis=1).max()]
    return np.where(np.take_along_axis(has, buckets, axis=1), buckets, -1), limits.astype(float)


def _witness(items, relevance, tilts, rules: Rules, k: int) -> np.ndarray:
    """The weight of the slots that each item gets, in lists that obey the rules."""
    buckets, limits = _buckets(tuple(rules.caps.items()))
    weights = rules.weights(k)
    keep_top = rules.guards.get("keep_top", 0)
    got = np.zeros(len(_items()))
    for own, worth, tilt in zip(items, relevance, tilts, strict=True):
        place = np.arange(len(own))
        fixed = 1e6 * (place < keep_top) - 1e6 * (worth < rules.guards.get("min_relevance", 0))
        least = None
        # First the untilted list, which is the yardstick and the last resort.
        for portion in [0, *0.7 ** np.arange(20), 0]:
            merits = np.where(fixed == 0, worth + portion * tilt, fixed - place)
            places = _greedy(merits, own, buckets, limits, k, keep_top)
            kept = (worth * (fixed == 0))[places] @ weights[: len(places)]
            if least is None:
                least = (1 - (rules.max_user_loss or 1)) * kept
            elif kept >= least:
                break
        got[own[places]] += weights[: len(places)]
    return got


def draw(seed: int, *, tighten: bool = False, guarded: bool = True) -> Job:
    """A random policy, with each option chosen apart from the others."""
    random = np.random.default_rng(seed)

    def one_of(options):
        return options[random.integers(len(options))]

    work = workloads.usual(one_of(["als", "nmf"]))
    size = one_of(np.repeat(list(LISTS), list(LISTS.values())))
    users = random.choice(work.candidates["user_id"].unique().sort(), size, replace=False)
    chosen = pl.col("user_id").is_in(users.tolist())
    candidates = work.candidates.filter(chosen)
    lengths = one_of(LENGTHS)
    guards = one_of([{}, {}, {}, {"keep_top": 3}, {"min_relevance": 0.2}])
    rules = Rules(
        caps=one_of(CAPS),
        measure=one_of(["slots", "exposure"]),
        max_user_loss=one_of([None, None, 0.02, 0.05, 0.15]),
        guards=guards if guarded else {},
    )

    named = [(feature, value) for feature, values in VALUES.items() for value in values]
    named = [named[at] for at in random.permutation(len(named))]
    protected = [named.pop() for _ in range(one_of([0, 3]))]
    floors = [named.pop() for _ in range(random.integers(0 if protected else 1, 5))]
    ceilings = [named.pop() for _ in range(random.integers(3))]
    columns = [np.any([_has(*each) for each in protected], axis=0) * 1.0] if protected else []
    columns += [_has(*each) * 1.0 for each in floors] + [_has(*each) * -1.0 for each in ceilings]
    counted = np.column_stack(columns)

    items = _rows(candidates["item_id"]).reshape(size, CANDIDATES)
    scores = candidates["score"].to_numpy().astype(float).reshape(size, CANDIDATES)
    relevance = (scores - scores.min(axis=1, keepdims=True)) / np.ptp(scores, axis=1)[:, None]
    pulls = one_of([0.05, 0.2, 1.0]) * random.uniform(0.1, 1, len(columns))
    noise = one_of([0, 0, 0.3]) * pulls.mean() * random.normal(size=items.shape)
    tilts = (counted @ pulls)[items] + noise
    witnesses = [_witness(items, relevance, tilts, rules, k) for k in lengths]
    reached = np.min([got @ counted / got.sum() for got in witnesses], axis=0)
    harder = one_of([0.05, 0.15, 0.4, 1.0])
    least = np.minimum(reached + (harder if tighten else -SLACK) * np.abs(reached), 1)
    least = np.maximum(least, -1)

    shares = iter(np.abs(least).tolist())
    settings = {"share": next(shares) if protected else None, "at_least": {}, "at_most": {}}
    for name, pairs in {"at_least": floors, "at_most": ceilings}.items():
        for feature, value in pairs:
            settings[name].setdefault(feature, {})[value] = next(shares)
    settings["each"] = one_of([{}, {}, {"company": 0.25}, {"company": 0.6}])
    contracts = random.choice(_items()["company"].drop_nulls().unique().sort(), 30, replace=False)
    settings["floors"] = one_of([{}, {}, {}, {"company": dict.fromkeys(contracts.tolist(), 0.004)}])
    protect = {}
    for feature, value in protected:
        protect.setdefault(feature, []).append(value)
    arguments = {
        "method": er.Targets(measure=rules.measure, max_user_loss=rules.max_user_loss, **settings),
        "protect": protect or None,
        "caps": rules.caps,
        "history": one_of([None, work.history.filter(chosen)]),
        **rules.guards,
    }
    return Job(candidates, lengths, arguments, counted, least, rules)


def attempt(job: Job) -> tuple[bool, float]:
    """Whether the fit succeeds, and its seconds of CPU. The lists of one that does are checked."""
    reranker = er.Reranker(_items(), **job.arguments)
    start = time.process_time()
    try:
        reranker.fit(job.candidates, job.lengths)
    except er.InputError as error:
        if type(error).__name__ != "OutOfReachError":
            raise
        return False, time.process_time() - start
    seconds = time.process_time() - start
    for k in job.lengths:
        lists = reranker.rerank(job.candidates, k)
        weights = job.rules.weights(k)[lists["rank"].to_numpy() - 1]
        got = np.average(job.counted[_rows(lists["item_id"])], axis=0, weights=weights)
        if (got < job.least - 1e-9).any():
            raise AssertionError(f"The lists give {got}, against {job.least}.")
    return True, seconds


def _described(job: Job) -> str:
    method = job.arguments["method"]
    return (
        f"{len(job.candidates) // CANDIDATES} lists, k={job.lengths}, {len(job.least)} strict, "
        f"{tuple(job.rules)}, each={method.each}, floors={bool(method.floors)}, "
        f"history={job.arguments['history'] is not None}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs=2)
    parser.add_argument("--tighten", action="store_true")
    parser.add_argument("--no-guards", action="store_true", help="for releases that have none")
    options = parser.parse_args()
    seeds = range(options.seeds[0], options.seeds[1] + 1)
    refusals = []
    fits = []
    for seed in seeds:
        job = draw(seed, tighten=options.tighten, guarded=not options.no_guards)
        fitted, seconds = attempt(job)
        (fits if fitted else refusals).append(seconds)
        outcome = "fitted" if fitted else "REFUSED"
        print(f"{seed}: {outcome} in {seconds:.2f} s: {_described(job)}", flush=True)
    slowest_refusal = max(refusals, default=0)
    print(
        f"{len(refusals)} of {len(seeds)} refused. In seconds of CPU over all threads, the slowest "
        f"refusal took {slowest_refusal:.1f}, and the slowest fit {max(fits, default=0):.1f}."
    )


if __name__ == "__main__":
    main()
