"""Streams of requests that drift as traffic does, and how well lists keep their floors on them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

import evenrank as er
from benchmarks import workloads
from benchmarks.workloads import DATA, Workload, usual
from evenrank.arrays import Flags, Floats, Ints, offsets_of, take_rows
from evenrank.reranking.fitting.fit import fit_lengths
from evenrank.reranking.fitting.refusals import OutOfReachError
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.selection.batch import Batch
from evenrank.reranking.selection.constraints import counts_by
from evenrank.reranking.selection.picking import Pricing
from evenrank.shards import LocalShards
from evenrank.tables.candidates.cleaning import RawLists
from evenrank.tables.keys.ids import column_keys

K = 10
REQUESTS = 24_000
WINDOW = 2_000
FLOORS = {
    "genre": {"Horror": 0.10, "Music": 0.04, "Mystery": 0.10, "History": 0.06},
    "country": {"CA": 0.03, "ES": 0.01, "DE": 0.05, "HK": 0.01},
}
CEILINGS = {"genre": {"Action": 0.2, "Comedy": 0.3}}


class Stream(NamedTuple):
    """Requests in order, each one of some distinct lists of candidates."""

    name: str
    lists: RawLists
    order: Ints
    outage: Flags
    """The requests during which no lists could keep the floors."""
    fitted: bool = True

    def requests(self, start: int, end: int) -> RawLists:
        users, offsets, items, scores, *_ = self.lists
        taken, entries = take_rows(offsets, self.order[start:end])
        return RawLists(users[self.order[start:end]], taken, items[entries], scores[entries])


def raw_lists(*tables: pl.DataFrame) -> RawLists:
    """Each table's lists in order of user, one table after another."""
    tables = tuple(table.sort("user_id", maintain_order=True) for table in tables)
    runs, rows = pl.concat([each["user_id"].rle() for each in tables]), pl.concat(tables)
    users, lengths = column_keys(runs.struct["value"]), runs.struct["len"].to_numpy()
    items, scores = column_keys(rows["item_id"]), rows["score"].to_numpy()
    return RawLists(users, offsets_of(lengths), items, scores)


def eight_streams(seed: int) -> Iterator[Stream]:
    """From `movie-lists`. Policies are fitted on its NMF candidates, each user once."""
    job, random = usual("nmf"), np.random.default_rng(seed)
    catalogue = er.Reranker(job.items, protect=job.protect).policy.catalogue
    protected = catalogue.index.keys[catalogue.protected_items[:-1]]
    gone = random.permutation(protected)[: round(0.97 * len(protected))]
    scarce = job.candidates.filter(~pl.col("item_id").is_in(gone))
    lists = raw_lists(job.candidates, usual("als").candidates, scarce)
    people = (
        job.history.group_by("user_id")
        .agg(size=pl.len(), taste=pl.col("item_id").is_in(protected).mean())
        .sort("user_id")
    )
    users, sizes, time = len(people), people["size"].to_numpy(), np.arange(REQUESTS)
    assert len(lists.user_keys) == 3 * users
    ages = np.loadtxt(DATA / "ml-1m/users.dat", str, delimiter=":", usecols=4).astype(int)
    least, _, most = np.array_split(np.argsort(people["taste"].to_numpy(), kind="stable"), 3)

    def anyone() -> Ints:
        return random.integers(users, size=REQUESTS)

    def by_taste(chance_of_most: Floats) -> Ints:
        keen = random.random(REQUESTS) < chance_of_most
        return np.where(keen, random.choice(most, REQUESTS), random.choice(least, REQUESTS))

    never, outage, drawn = time < 0, (time >= 10_000) & (time < 14_000), anyone()
    orders = {
        "users at random": anyone(),
        "in proportion to their history": random.choice(users, REQUESTS, p=sizes / sizes.sum()),
        "sorted by age": drawn[np.argsort(ages[drawn], kind="stable")],
        "jumps in taste": by_taste(time // 4_000 % 2),
        "a daily cycle in taste": by_taste((1 + np.sin(2 * np.pi * time / 6_000)) / 2),
        "a new recommender": anyone() + users * (time >= REQUESTS // 2),
    }
    yield from (Stream(name, lists, order, never) for name, order in orders.items())
    yield Stream("an outage", lists, anyone() + 2 * users * outage, outage)
    yield Stream("no fit", lists, anyone(), never, fitted=False)


def movietweetings() -> tuple[Workload, Stream]:
    """A request at the real time of each rating in the later half; the earlier half trains NMF."""
    from evenrank.recommender.nmf import recommend

    ratings, items, protect = workloads.movietweetings()
    past, future = ratings[: len(ratings) // 2], ratings[len(ratings) // 2 :]
    candidates = recommend(past, 200, factors=20, seed=0)
    lists = raw_lists(candidates)
    asking = future["user_id"].filter(future["user_id"].is_in(lists.user_keys)).to_numpy()
    order = np.searchsorted(lists.user_keys, asking)
    return (
        Workload("movietweetings", candidates, items, past, protect),
        Stream("real timestamps", lists, order, np.zeros(len(order), bool)),
    )


class Outcome(NamedTuple):
    """How some lists did on a stream, each figure as a part."""

    worst_miss: float
    """Of the floor or ceiling, in any 2,000 requests in a row outside an outage."""
    whole_miss: float
    excess: float
    """Of the value that the best fixed prices for each 2,000 requests lose, known in hindsight."""


class Judge:
    """Scores a stream's lists, given as places among each request's candidates."""

    def __init__(self, policy: Policy, stream: Stream) -> None:
        self.select, self.stream = policy.select, stream
        self.batch = policy.batch(stream.requests(0, len(stream.order)))
        every_item = np.ones(policy.catalogue.unknown + 1, bool)
        rules = self.select.pricing.rules._replace(may_enter=every_item)
        valued = Pricing(rules).value(self.batch, K)
        self.values = np.append(valued.values, 0.0)
        self.own = self.values[self.batch.top(K)].sum(axis=1)
        self.judged, self.least_loss = np.zeros(len(stream.order), bool), 0.0
        for start in range(0, len(stream.order) - WINDOW + 1, WINDOW):
            if not stream.outage[start : start + WINDOW].any():
                self._add_hindsight(policy.batch(stream.requests(start, start + WINDOW)), start)

    def _add_hindsight(self, batch: Batch, start: int) -> None:
        try:
            offered = np.zeros(len(self.select.constraints.by_value.offsets) - 1, bool)
            fit = fit_lengths(self.select, LocalShards([batch]), [K], offered, {})
        except OutOfReachError:
            return
        self.judged[start : start + WINDOW] = True
        self.least_loss += self.own[start : start + WINDOW].sum() - fit.reports[0]["objective"]

    def __call__(self, places: Ints) -> Outcome:
        picks = np.where(places < 0, -1, places + self.batch.lists.offsets[:-1, None])
        constraints, members = self.select.constraints, self.select.pricing.rules.members
        rows, shape = np.arange(len(picks)), (len(picks), len(constraints.names))
        items = np.where(picks >= 0, self.batch.items[picks], np.int64(-1))
        counts = counts_by(members, items, np.ones(picks.shape[1]), rows, shape)
        needs = np.outer((picks >= 0).sum(axis=1), constraints.shares)
        calm = ~self.stream.outage
        got, need, trouble = map(_in_windows, (counts, needs, self.stream.outage))
        worst = (constraints.signs * (1 - got / need))[trouble == 0].max()
        whole = (constraints.signs * (1 - counts[calm].sum(0) / needs[calm].sum(0))).max()
        loss = (self.own - self.values[picks].sum(axis=1))[self.judged].sum()
        return Outcome(max(worst, 0.0), max(whole, 0.0), loss / self.least_loss - 1)


def _in_windows(values: Floats) -> Floats:
    sums = np.cumsum(np.insert(values, 0, 0, axis=0), axis=0)
    return sums[WINDOW:] - sums[:-WINDOW]
