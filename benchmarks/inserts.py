"""What inserts give and cost: `python -m benchmarks.inserts [PART ...]`. Needs real data."""

import resource
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import evenrank as er
from benchmarks import workloads
from benchmarks.timing import best_times
from benchmarks.workloads import DATA
from evenrank.datasets import random_split
from evenrank.recommender.nmf import recommend

KEEP_TOP, INSERTS, K = 7, 3, 10
LOSSES = (0.01, 0.02, 0.03)
_SHOWN = "loss", "guarantee_of_all", "worst_third_loss", "worst_third", "^insert(s|_hits|.*chance)$"


class Job(NamedTuple):
    candidates: pl.DataFrame
    items: pl.DataFrame
    history: pl.DataFrame
    test: pl.DataFrame
    seller: str

    def reranker(self, part: float, inserts: int = INSERTS) -> er.Reranker:
        method = er.Targets(each={self.seller: part}, inserts=inserts)
        return er.Reranker(self.items, history=self.history, method=method, keep_top=KEEP_TOP)

    def sweep(self, step: float = 0.06) -> pl.DataFrame:
        return er.tradeoff(
            self.candidates,
            self.items,
            test=self.test,
            history=self.history,
            each=self.seller,
            inserts=INSERTS,
            keep_top=KEEP_TOP,
            methods="targets",
            step=step,
            until_loss=max(LOSSES),
        ).at_loss.select(_SHOWN)

    def guarantee(self, lists: pl.DataFrame) -> float:
        slots = self.items.join(lists["item_id"].value_counts(), "item_id", "left").fill_null(0)
        parts = slots.group_by(self.seller).agg(pl.mean("count"))["count"]
        return parts.quantile(0.05, "linear") * len(self.items) / len(lists)


@cache
def _companies(recommender: str) -> Job:
    work = workloads.usual(recommender)
    items = work.items.join(pl.read_csv(DATA / "movie-lists/companies.csv"), "item_id", "left")
    test = pl.read_parquet(DATA / "movie-lists/test.parquet")
    return Job(work.candidates, items, work.history, test, "company")


def _new_split(seed: int) -> Job:
    """The same ratings split anew, with 200 candidates a user from ALS."""
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix

    job = _companies("als")
    pairs = pl.concat([table.select("user_id", "item_id") for table in (job.history, job.test)])
    train, test = random_split(pairs, seed=seed)
    seen = csr_matrix((np.ones(len(train), np.float32), tuple(train.to_numpy().T)))
    model = AlternatingLeastSquares(factors=40, random_state=seed)
    model.fit(seen, show_progress=False)
    users = train["user_id"].unique().sort().to_numpy()
    ids, scores = model.recommend(users, seen[users], N=200)
    columns = {"user_id": users.repeat(200), "item_id": ids.ravel(), "score": scores.ravel()}
    return job._replace(candidates=pl.DataFrame(columns), history=train, test=test)


def _tweets(seed: int) -> Job:
    ratings, items, _ = workloads.movietweetings()
    train, test = random_split(ratings, seed=seed)
    return Job(recommend(train, 200, factors=5, seed=seed), items, train, test, "item_id")


def _last_slot(job: Job, part: float) -> pl.DataFrame:
    """The rule by hand: what a seller lacks goes to its items, in random lists' last slots."""
    lists = job.candidates.with_columns(
        rank=pl.col("score").rank("ordinal", descending=True).over("user_id").cast(pl.Int64)
    )
    lists = lists.filter(pl.col("rank") <= K).select("user_id", "item_id", "rank")
    shown = lists.filter(pl.col("rank") < K)["item_id"].value_counts()
    slots = job.items.join(shown, "item_id", "left").fill_null(0)
    floor = (part * len(lists) / len(job.items) * pl.len()).ceil()
    sellers = slots.group_by(job.seller, maintain_order=True).agg(
        own=pl.col("item_id"), lacking=(floor - pl.sum("count")).clip(0).cast(int)
    )
    random = np.random.default_rng(0)
    rows = sellers.select("own", "lacking").rows()
    needy = np.concatenate([random.choice(own, lacking) for own, lacking in rows])
    last = random.permutation(np.flatnonzero(lists["rank"] == K))[: len(needy)]
    ids = lists["item_id"].clone().scatter(last, random.permutation(needy)[: len(last)])
    return lists.with_columns(ids)


def _by_hand(job: Job) -> np.ndarray:
    """The guarantee of `_last_slot` at each of the losses."""
    before = er.evaluate_lists(job.candidates, test=job.test, k=K).overall["ndcg"]
    points = [(0.0, 0.0)]
    for part in np.arange(0.03, 0.37, 0.03):
        lists = _last_slot(job, part)
        after = er.evaluate_lists(lists, test=job.test, k=K).overall["ndcg"]
        points.append((1 - after / before, job.guarantee(lists)))
    losses, guarantees = np.array(points).T
    return np.interp(LOSSES, np.maximum.accumulate(losses), guarantees)


def _report(name: str, jobs: list[Job]) -> None:
    rows = pl.concat(job.sweep().with_columns(last_slot=_by_hand(job)) for job in jobs)
    means = rows.group_by("loss", maintain_order=True).agg(
        pl.mean("guarantee_of_all", "last_slot", "worst_third_loss"),
        pl.col("worst_third").unique().sort().str.join(" "),
        pl.sum("inserts", "insert_hits"),
        over_chance=pl.sum("insert_hits") / pl.sum("insert_hits_by_chance"),
    )
    print(name, means, sep="\n", flush=True)


def companies() -> None:
    """Every production company of movie-lists."""
    for recommender in ("als", "nmf"):
        _report(recommender, [_companies(recommender)])


def splits() -> None:
    """Hits on inserts are few, so they are pooled over splits that no constant was chosen on."""
    _report("three new splits, ALS", [_new_split(seed) for seed in (1, 2, 3)])


def sparse() -> None:
    """MovieTweetings, with each film a seller."""
    _report("movietweetings, three splits", [_tweets(seed) for seed in (1, 2, 3)])


def _requests(job: Job) -> list[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    had = job.history.group_by("user_id").agg(had="item_id")
    rows = job.candidates.group_by("user_id").agg("item_id", "score").join(had, "user_id")
    return [(user, *map(np.array, rest)) for user, *rest in rows.sort("user_id").rows()]


def live() -> None:
    """A fit on half of the users, and 24,000 requests of the others, who send their history."""
    job = _companies("als")
    even = pl.col("user_id") % 2 == 0
    half = job._replace(candidates=job.candidates.filter(even), history=job.history.filter(even))
    reranker = half.reranker(0.25).fit(half.candidates)
    others = [request for request in _requests(job) if request[0] % 2]
    served = reranker.live()
    for at in np.random.default_rng(0).integers(len(others), size=24_000):
        user, ids, scores, had = others[at]
        served.rerank_one(user, ids, scores, history=had)
    parts = served.prices["after"] / served.prices["floor"]
    print(f"within a tenth of their floor: {(parts >= 0.9).mean():.1%}; least {parts.min():.2f}")


def repeats() -> None:
    """How many inserts a user has had already, where a saved policy is given no history."""
    job = _companies("als")
    with tempfile.TemporaryDirectory() as folder:
        job.reranker(0.25).fit(job.candidates).save(path := Path(folder, "policy.evenrank"))
        inserts = er.Reranker.load(path).rerank(job.candidates).filter("inserted")
    print(
        f"had already: {len(inserts.join(job.history, ['user_id', 'item_id'])) / len(inserts):.1%}"
    )


def speed() -> None:
    """A request and a fit, beside the same policy without inserts."""
    job = _companies("als")
    requests = _requests(job)[:2_000]
    fits = [lambda most=most: job.reranker(0.25, most).fit(job.candidates) for most in (INSERTS, 0)]
    print("building and fitting: {:.2f} s against {:.2f} s".format(*best_times(*fits, rounds=3)))

    def serve(live: er.LiveReranker, with_history: bool) -> None:
        for user, ids, scores, had in requests:
            live.rerank_one(user, ids, scores, **({"history": had} if with_history else {}))

    served = [fit().live() for fit in fits]
    for with_history in (False, True):
        seconds = best_times(*(partial(serve, live, with_history) for live in served))
        ours, without = np.array(seconds) / len(requests) * 1e6
        print(f"a live request, history={with_history}: {ours:.0f} µs against {without:.0f} µs")


def large() -> None:
    """Generated catalogues of up to a million items. Run it alone: the peak is the process's."""
    for size in (10_000, 250_000, 500_000, 1_000_000):
        random = np.random.default_rng(0)
        users = 20_000
        items = pl.DataFrame(
            {"item_id": np.arange(size), "seller": random.integers(5_000, size=size)}
        )
        had = {
            "user_id": random.integers(users, size=2 * size),
            "item_id": random.integers(size, size=2 * size),
        }
        offered = np.tile(np.arange(50), users) * 40 + random.integers(40, size=50 * users)
        candidates = pl.DataFrame(
            {
                "user_id": np.arange(users).repeat(50),
                "item_id": offered,
                "score": random.random(50 * users),
            }
        )
        job = Job(candidates, items, pl.DataFrame(had), pl.DataFrame(), "seller")
        start = time.perf_counter()
        lists = job.reranker(0.25).fit(candidates).rerank(candidates)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(
            f"{size:,} items: {time.perf_counter() - start:.1f} s, peak {peak:,.0f} MB, "
            f"guarantee {job.guarantee(lists):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    if DATA is None:
        raise SystemExit("Set EVENRANK_DATA to the folder of real data sets.")
    warnings.simplefilter("ignore")
    with pl.Config(tbl_cols=-1, tbl_width_chars=200, float_precision=3, tbl_formatting="MARKDOWN"):
        for part in (large, companies, splits, sparse, live, repeats, speed):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part()
