"""How well running prices keep floors on drifting traffic, and what they cost.

    python -m benchmarks.pacing [streams] [real] [lengths] [sellers] [time]

All but `time` need `EVENRANK_DATA`. The rule's constants were chosen on other draws of the streams.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

import evenrank as er
from benchmarks import streams
from benchmarks.streams import CEILINGS, FLOORS, Judge, K, Outcome, Stream
from benchmarks.timing import best_times
from benchmarks.workloads import DATA, Workload, usual
from evenrank.arrays import Ints
from evenrank.reranking.pacing.paced_selector import PacedSelector
from evenrank.reranking.pacing.pacer import Pacer
from evenrank.reranking.pacing.replica import Change, CommonDebts, Replica
from evenrank.reranking.policy.policy import Policy
from evenrank.tables.candidates.cleaning import RawLists

SEED = 2
Way = Callable[[Policy, Stream], Ints]
"""Gives each request's picks, as places among its candidates."""


class MemoryStore:
    """Stands in for Redis, for machines that are all in this process."""

    def __init__(self, pacer: Pacer) -> None:
        self.pacer = pacer
        self.common: CommonDebts | None = None

    def add(self, change: Change) -> CommonDebts | None:
        self.common = self.common and self.common.plus(change, self.pacer)
        return self.common

    def reset(self, common: CommonDebts) -> None:
        self.common = common


def fixed(policy: Policy, stream: Stream) -> Ints:
    batch, select = policy.batch(stream.requests(0, len(stream.order))), policy.select
    picks = select(batch, K)
    return np.where(picks < 0, -1, picks - batch.lists.offsets[:-1, None])


def paced(policy: Policy, stream: Stream, machines: int = 1, sync_every: int = 200) -> Ints:
    """Each request goes to any machine, and each syncs once in `sync_every` of the stream's."""
    fleet = [PacedSelector(policy) for _ in range(machines)]
    store = MemoryStore(fleet[0].pacers[0])
    replicas = [Replica(each.pacers[0], store) for each in fleet]
    picks, gap = np.empty((len(stream.order), K), np.int64), sync_every // machines
    for at, machine in enumerate(np.random.default_rng(SEED).integers(machines, size=len(picks))):
        if machines > 1 and at % gap == 0:
            replicas[at // gap % machines].sync()
        picks[at] = policy.rerank(stream.requests(at, at + 1), K, select=fleet[machine]).picks[0]
    return picks


def outcomes(
    job: Workload, method: er.Targets, some: list[Stream], ways: dict[str, Way]
) -> dict[str, list[Outcome]]:
    reranker = er.Reranker(**job.arguments(), method=method)
    policies = {False: reranker.policy, True: reranker.fit(job.candidates, K).policy}
    results: dict[str, list[Outcome]] = {name: [] for name in ways}
    for stream in some:
        judge = Judge(policy := policies[stream.fitted], stream)
        for name, way in ways.items():
            if stream.fitted or way is not fixed:
                results[name].append(judge(way(policy, stream)))
    return results


def print_table(
    job: Workload, methods: dict[str, er.Targets], some: list[Stream], ways: dict[str, Way]
) -> None:
    print("\n| policy | prices | worst miss in 2,000 | over a stream | excess loss | by stream |")
    print("|---|---|---|---|---|---|")
    for title, method in methods.items():
        for name, own in outcomes(job, method, some, ways).items():
            worst, whole, excess = np.array(own).T
            each = ", ".join(f"{100 * one.worst_miss:.1f}/{100 * one.excess:.1f}" for one in own)
            figures = f"{worst.max():.1%} | {whole.max():.2%} | {excess.mean():.1%} | {each}"
            print(f"| {title} | {name} | {figures} |", flush=True)


def on_streams() -> None:
    some = list(streams.eight_streams(SEED))
    print("Streams:", "; ".join(stream.name for stream in some))
    methods = {
        "share 0.4": er.Targets(share=0.4),
        "eight floors, two ceilings": er.Targets(at_least=FLOORS, at_most=CEILINGS),
    }
    ways: dict[str, Way] = {
        "fixed": fixed,
        "live": paced,
        "four machines, syncs 200 requests apart": partial(paced, machines=4),
        "four machines, 800 apart": partial(paced, machines=4, sync_every=800),
    }
    print_table(usual(), methods, some, ways)


def on_real_times() -> None:
    job, stream = streams.movietweetings()
    repeats = (stream.order[1:] == stream.order[:-1]).mean()
    print(f"\nMovieTweetings: {len(stream.order):,} requests, {repeats:.0%} by the user before.")
    floors = {"genre": {"Horror": 0.12, "Music": 0.03, "Documentary": 0.02, "History": 0.06}}
    methods = {
        "share 0.25": er.Targets(share=0.25),
        "four floors, a ceiling": er.Targets(at_least=floors, at_most={"genre": {"Action": 0.3}}),
    }
    print_table(job, methods, [stream], {"fixed": fixed, "live": paced})


def on_lengths() -> None:
    """Fitted at k = 10 and asked for other lengths too, on three draws of users."""
    job = usual("als")
    lists = streams.raw_lists(job.candidates)
    methods = {
        "share 0.4": er.Targets(share=0.4),
        "eight floors, two ceilings": er.Targets(at_least=FLOORS, at_most=CEILINGS),
    }
    mixes = {
        "one in three has k = 100": [K, K, 100],
        "one in fifty has k = 100": [K] * 49 + [100],
        "k = 5, 10, 24 or 60": [5, K, 24, 60],
        "all have k = 50": [50],
    }
    print("\n| policy | requests | worst miss over all slots |\n|---|---|---|")
    for title, method in methods.items():
        policy = er.Reranker(**job.arguments(), method=method).fit(job.candidates, K).policy
        for name, lengths in mixes.items():
            worst = max(miss_at_lengths(policy, lists, lengths, SEED + draw) for draw in range(3))
            print(f"| {title} | {name} | {max(worst, 0):.2%} |", flush=True)


def miss_at_lengths(policy: Policy, lists: RawLists, lengths: list[int], seed: int) -> float:
    random = np.random.default_rng(seed)
    order = random.integers(len(lists.user_keys), size=streams.REQUESTS)
    stream = Stream("users at random", lists, order, np.zeros(len(order), bool))
    select = PacedSelector(policy)
    for at, k in enumerate(random.choice(lengths, len(order)).tolist()):
        policy.rerank(stream.requests(at, at + 1), k, select=select)
    _, shares = select.pacers[0].snapshot().shares()
    return (select.constraints.signs * (1 - shares / select.constraints.shares)).max()


def on_sellers() -> None:
    """A floor for every company, fitted on half of the users and served to the others."""
    job, random = usual("als"), np.random.default_rng(SEED)
    items = job.items.join(pl.read_csv(DATA / "movie-lists/companies.csv"), on="item_id")
    users = random.permutation(job.candidates["user_id"].unique().sort())
    seen = pl.col("user_id").is_in(users[: len(users) // 2])
    reranker = er.Reranker(items, history=job.history, method=er.Targets(each={"company": 0.25}))
    policy = reranker.fit(job.candidates.filter(seen), K).policy
    lists, constraints = streams.raw_lists(job.candidates.filter(~seen)), policy.select.constraints
    others = len(lists.user_keys)
    print("\n| companies within a tenth of their floor | prices | of all | of those within reach |")
    print("|---|---|---|---|")
    for order in (random.permutation(others), random.integers(others, size=streams.REQUESTS)):
        stream = Stream("new users", lists, order, np.zeros(len(order), bool))
        batch = policy.batch(stream.requests(0, len(order)))
        members, starts = policy.select.pricing.rules.members, batch.lists.offsets[:-1, None]
        company, needs = members.entries[members.offsets[batch.items]], constraints.shares
        needs = needs * K * len(order)
        within_reach = np.bincount(company, minlength=len(needs)) >= needs
        ways = {"fixed": fixed, "live": paced, "four machines": partial(paced, machines=4)}
        for name, way in ways.items():
            shown = company[way(policy, stream) + starts].ravel()
            met = np.bincount(shown, minlength=len(needs)) >= 0.9 * needs
            figures = f"{met.mean():.1%} | {met[within_reach].mean():.1%} of {within_reach.sum():,}"
            print(f"| {len(order):,} requests | {name} | {figures} |", flush=True)


def on_time() -> None:
    """On generated candidates: 200 a request, from 300,000 items of 100,000 sellers."""
    random, size, requests = np.random.default_rng(SEED), 300_000, 2_000
    items = pl.DataFrame(
        {"item_id": range(size), "seller": np.arange(size) // 3, "small": random.random(size) < 0.2}
    )
    ids = np.array([random.choice(size, 200, replace=False) for _ in range(requests)])
    scores = -np.sort(-random.exponential(size=ids.shape))
    users = np.arange(requests).repeat(200)
    table = pl.DataFrame({"user_id": users, "item_id": ids.ravel(), "score": scores.ravel()})

    def ask_all(rerank_one: Callable[..., object]) -> None:
        for user in range(requests):
            rerank_one(user, ids[user], scores[user])

    print("\n| `rerank_one` | fixed prices | live | more |\n|---|---|---|---|")
    for title, each in {"share 0.4": {}, "and 100,000 sellers": {"seller": 0.25}}.items():
        method = er.Targets(share=0.4, each=each)
        reranker = er.Reranker(items, protect={"small": "true"}, method=method).fit(table, K)
        calls = (partial(ask_all, one.rerank_one) for one in (reranker, reranker.live()))
        plain, live = (1e6 * each / requests for each in best_times(*calls, rounds=15))
        print(f"| {title} | {plain:.1f} µs | {live:.1f} µs | {live / plain - 1:.0%} |")


PARTS = {
    "streams": on_streams,
    "real": on_real_times,
    "lengths": on_lengths,
    "sellers": on_sellers,
    "time": on_time,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        if DATA is None and part != "time":
            print(f"Skipped {part}: EVENRANK_DATA is not set.")
        else:
            PARTS[part]()
