"""What re-ranking gains and costs: `python -m benchmarks.policies [PART ...]`. Needs real data."""

import sys
import warnings
from collections.abc import Iterator
from copy import copy
from functools import cache, partial
from operator import itemgetter

import numpy as np
import polars as pl

import evenrank as er
from benchmarks import workloads
from benchmarks.workloads import DATA, Workload
from evenrank.datasets import random_split
from evenrank.evaluation.offline import OfflineEvaluation
from evenrank.evaluation.seller_baselines import lorenz
from evenrank.evaluation.sellers import Sellers
from evenrank.evaluation.sweeps import sweeps
from evenrank.evaluation.thirds import THIRDS
from evenrank.evaluation.top_k_lists import TopKLists
from evenrank.evaluation.tradeoffs import LOSSES
from evenrank.recommender.nmf import recommend
from evenrank.reranking.selection.constants import Constants


def held_out() -> pl.DataFrame:
    return pl.read_parquet(DATA / "movie-lists/test.parquet")


def where_first(curve: pl.DataFrame, column: str, level: float) -> pl.DataFrame:
    """A curve's numbers, interpolated where one of them first reaches a level."""
    past = (curve[column] >= level).arg_true()[0]
    ends = curve.select(pl.selectors.float())[past - 1 : past + 1]
    return pl.DataFrame({each.name: np.interp([level], ends[column], each) for each in ends})


def gains() -> None:
    """Points of share and exposure, as the mean over 1, 2 and 3% loss: overall, or a third's."""
    for recommender in ("nmf", "als"):
        work = workloads.usual(recommender)
        sweep = {"test": held_out(), "until_loss": 0.03, **work.arguments()}
        full = er.tradeoff(work.candidates, methods=["ofair", "boost", "targets"], **sweep)
        curves = {name: full.curve.filter(method=name) for name in ("ofair", "boost", "targets")}
        for name in ("boost", "targets"):
            curves[f"{name}, no history"] = curve_by_third(
                work, held_out(), name, use_history=False
            )
        rows = []
        for name, curve in curves.items():
            row = {"method": name}
            for equal in ("worst_third_loss", "loss"):
                reached = pl.concat(where_first(curve, equal, loss) for loss in LOSSES)
                for metric in ("share", "exposure"):
                    gained = reached[metric].mean() - full.summary["before"][metric]
                    row[f"{metric} at {equal}"] = 100 * gained
            rows.append(row)
        shares = pl.col("^share.*$")
        ratios = (shares / shares.first()).name.prefix("ratio of ")
        print(recommender, pl.DataFrame(rows).with_columns(ratios), sep="\n")
        print(full.at_loss.filter(loss=0.02).select("method", "^worst.*$"))


def curve_by_third(
    work: Workload, test: pl.DataFrame, method: str, *, use_history: bool
) -> pl.DataFrame:
    """A method's sweep, with the loss of every third, also where it is not given the history."""
    tables = {"candidates": work.candidates, "test": test, "k": 10, "seed": 0, **work.arguments()}
    judge = OfflineEvaluation.of(**tables, start=er.Targets(share=0))
    swept = judge
    if not use_history:
        swept = OfflineEvaluation.of(**tables | {"history": None}, start=er.Targets(share=0))
    rows = []
    for _, shown in sweeps(swept, custom={}, sellers=None, step=0.01)[method]:
        accuracy = judge.accuracy(shown)
        by_third = judge.losses_by_third(accuracy)[:, 0]
        row = {name: values[0] for name, values in judge.exposures(shown).items()}
        row |= {"loss": judge.loss(accuracy)[0], "worst_third_loss": by_third.max()}
        rows.append(row | dict(zip(THIRDS, by_third, strict=True)))
        if row["loss"] > max(LOSSES):
            break
    return pl.DataFrame(rows)


def _print_thirds(title: str, splits: list[tuple[Workload, pl.DataFrame]]) -> None:
    """Each third's loss in percent where the mean is 2%, as the mean over some splits."""
    rows = []
    for method in ("ofair", "boost", "targets"):
        for use_history in (True,) if method == "ofair" else (True, False):
            curves = [
                curve_by_third(work, test, method, use_history=use_history) for work, test in splits
            ]
            found = pl.concat(where_first(curve, "loss", 0.02) for curve in curves)
            losses = 100 * found.select(THIRDS)
            row = {"method": method, "history": use_history, **losses.mean().row(0, named=True)}
            row["share"] = 100 * found["share"].mean()
            if len(splits) > 1:
                row["largest error"] = max(losses.std().row(0)) / np.sqrt(len(splits))
            rows.append(row)
    print(title, pl.DataFrame(rows), sep="\n")


def thirds() -> None:
    """Who pays on movie-lists."""
    for recommender in ("nmf", "als"):
        _print_thirds(recommender, [(workloads.usual(recommender), held_out())])


@cache
def _tweets(seed: int) -> tuple[Workload, pl.DataFrame]:
    """A random split of MovieTweetings, with candidates as `evenrank recommend` makes them."""
    ratings, items, protect = workloads.movietweetings()
    train, test = random_split(ratings, seed=seed)
    candidates = recommend(train, 200, factors=5, seed=seed)
    return Workload("movietweetings", candidates, items, train, protect), test


def sparse_thirds() -> None:
    """Who pays on MovieTweetings. Hits are few there, so it takes several splits."""
    _print_thirds("movietweetings", [_tweets(seed) for seed in range(8)])


def placebo() -> None:
    """The worst of three thirds that are drawn by lot, where `Targets` loses about 2%."""
    jobs = {name: (workloads.usual(name), held_out()) for name in ("nmf", "als")}
    for name, (work, test) in (jobs | {"movietweetings": _tweets(0)}).items():
        sweep = {"test": test, "methods": "targets", "losses": 0.02, "until_loss": 0.02}
        share = er.tradeoff(work.candidates, **sweep, **work.arguments()).at_loss["setting"].item()
        reranker = er.Reranker(**work.arguments(), method=er.Targets(share=share))
        lists = reranker.fit(work.candidates).rerank(work.candidates)
        before, after = (
            er.evaluate_lists(each, test=test, k=10)
            .per_user.sort("user_id")["ndcg"]
            .drop_nans()
            .drop_nulls()
            for each in (work.candidates, lists)
        )
        random = np.random.default_rng(0)
        lots = (random.permutation(len(before)) % 3 for _ in range(1_000))
        worst = [(1 - np.bincount(lot, after) / np.bincount(lot, before)).max() for lot in lots]
        print(
            f"{name}, {len(before):,} users: mean loss {1 - after.sum() / before.sum():.2%}; worst "
            f"third {np.mean(worst):.2%}, and over {np.quantile(worst, 0.95):.2%} in 1 draw of 20"
        )


class _RawScores(er.Targets):
    """Given no history, it adds up the recommender's own scores, as the baselines do."""

    constants = Constants(weight_power=1.0)


def _with_values_of(method: er.Targets, judge: OfflineEvaluation, view: Sellers) -> Sellers:
    """The view with a method's values in place of the scores. Every item must have a seller."""
    pricing = judge.policy(method).select.pricing
    values = [pricing.value(batch, judge.k).values for batch in judge.batches]
    valued = copy(view)
    valued.candidates = view.candidates._replace(values=np.concatenate(values))
    return valued


def _seller_sweeps(judge: OfflineEvaluation, view: Sellers) -> dict[str, Iterator[TopKLists]]:
    """The sweeps of `tradeoff`, and others that tell apart what makes them differ."""
    usual = sweeps(judge, custom={}, sellers=view, step=0.05)
    names = "targets", "targets-scores", "lorenz", "fairrec"
    found = {name: map(itemgetter(1), usual[name]) for name in names}
    parts = np.linspace(0, 1, 21).tolist()
    feature = view.feature
    for costs in ("scores", "history"):
        valued = _with_values_of(er.Targets(each={feature: 0}, costs=costs), judge, view)
        weights = (1 - part for part in parts)
        found[f"lorenz, values from {costs}"] = map(partial(lorenz, valued), weights)

    raw = [_RawScores(each={feature: part}, costs="scores") for part in parts]
    found["raw scores"] = map(judge.lists, raw)
    labels = [label for _, label in judge.catalogue.describe(judge.catalogue.values_of(feature))]

    def floors_within_reach(part: float) -> TopKLists:
        shares = part * view.within_reach * view.fair / len(judge.unchanged.item_keys)
        floors = {feature: dict(zip(labels, shares.tolist(), strict=True))}
        return judge.lists(_RawScores(floors=floors, costs="scores"))

    found["raw scores, floors within reach only"] = map(floors_within_reach, parts)
    show = judge.at_any_prices(raw[0])
    items = np.maximum(view.fair / view.fair[view.offered].min(), 1)

    def bounded_by_size(method: er.Targets) -> TopKLists:
        return show(np.minimum(judge.policy(method).select.prices_for(judge.k), 2 / items))

    found["raw scores, price at most 2 / items"] = map(bounded_by_size, raw)
    return found


def _print_sellers(title: str, work: Workload, test: pl.DataFrame, feature: str) -> None:
    """The guarantee at each mean loss and at 3% for the worst third; all the rest at a 2% mean."""
    start = er.Targets(each={feature: 0})
    judge = OfflineEvaluation.of(
        work.candidates, work.items, test, 10, 0, start, history=work.history
    )
    view = Sellers(judge, feature)
    rows = []
    for name, swept in _seller_sweeps(judge, view).items():
        points = []
        for shown in swept:
            accuracy = judge.accuracy(shown)
            loss = judge.loss(accuracy)[0]
            worst = judge.losses_by_third(accuracy)[:, 0].max()
            points.append(view.metrics(shown) | {"loss": loss, "worst_third_loss": worst})
            if loss > max(LOSSES):
                break
        curve = pl.DataFrame(points)
        row = {"method": name}
        for loss in LOSSES:
            row[f"{loss:.0%}"] = where_first(curve, "loss", loss)["guarantee"].item()
        row["3% of a third"] = where_first(curve, "worst_third_loss", 0.03)["guarantee"].item()
        others = where_first(curve, "loss", 0.02).drop("loss", "guarantee")
        rows.append(row | others.row(0, named=True))
    counts = f"{view.offered.sum()} with a candidate, {view.within_reach.sum()} within reach"
    print(f"{title}: {counts}", pl.DataFrame(rows), sep="\n", flush=True)


def sellers() -> None:
    """What production companies are guaranteed at each loss of nDCG."""
    companies = pl.read_csv(DATA / "movie-lists/companies.csv")
    for recommender in ("als", "nmf"):
        work = workloads.usual(recommender)
        work = work._replace(items=work.items.join(companies, "item_id", "left"))
        _print_sellers(recommender, work, held_out(), "company")


def budget() -> None:
    """The loss on all test users, where a budget of 2% is spent on a random half of them."""
    work, test = workloads.usual(), held_out()
    before = er.evaluate_lists(work.candidates, test=test, k=10).overall["ndcg"]
    users, losses = test["user_id"].unique().sort(), []
    for seed in range(20):
        half = test.filter(pl.col("user_id").is_in(users.sample(fraction=0.5, seed=seed).implode()))
        found = er.targets_for_loss(work.candidates, test=half, max_loss=0.02, **work.arguments())
        after = er.evaluate_lists(found.reranker.rerank(work.candidates), test=test).overall["ndcg"]
        losses.append(1 - after / before)
    over = sum(loss > 0.02 for loss in losses)
    print(f"mean {np.mean(losses):.2%}, most {max(losses):.2%}, over the budget {over} of 20")


def bent_scores() -> None:
    """The share that prices for 40% give once the scores have another shape."""
    score = pl.col("score").cast(pl.Float64)
    for recommender in ("nmf", "als"):
        work = workloads.usual(recommender)
        reranker = er.Reranker(**work.arguments(), method=er.Targets(share=0.4)).fit(
            work.candidates
        )
        for name, bent in {"exp(3s)": (3 * score).exp(), "log": score.log()}.items():
            with warnings.catch_warnings(action="ignore"):
                summary = reranker.rerank_with_summary(work.candidates.with_columns(bent)).summary
            print(f"{recommender}, {name}: {summary['share']['after']:.1%}")


if __name__ == "__main__":
    if DATA is None:
        raise SystemExit("Set EVENRANK_DATA to the folder of real data sets.")
    with pl.Config(
        tbl_rows=-1,
        tbl_cols=-1,
        fmt_str_lengths=40,
        tbl_width_chars=200,
        float_precision=3,
        tbl_formatting="MARKDOWN",
    ):
        for part in (gains, thirds, sparse_thirds, placebo, sellers, budget, bent_scores):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part()
