"""The default and `Targets` beside Polars, and how a fit grows with its constraints."""

import time
from collections.abc import Iterator

import numpy as np
import polars as pl

import evenrank as er
from benchmarks import workloads
from benchmarks.timing import Row, best_times, require


def _boost_in_polars(candidates: pl.DataFrame, protected: pl.Series) -> pl.DataFrame:
    """The default's rule at 0.9, with no history and no checks."""
    score, bonus = pl.col("score"), 0.1 * pl.col("item_id").is_in(protected.implode())
    relevance = ((score - score.min()) / (score.max() - score.min())).over("user_id")
    return (
        candidates.lazy()
        .with_columns(relevance=0.9 * relevance, bonus=bonus)
        .filter(
            (pl.col("relevance") + pl.col("bonus")).rank("ordinal", descending=True).over("user_id")
            <= 10
        )
        .select(
            "user_id",
            "item_id",
            rank=(pl.col("relevance") + 0.4 * pl.col("bonus"))
            .rank("ordinal", descending=True)
            .over("user_id"),
        )
        .collect()
    )


def _with_text_ids(frame: pl.DataFrame) -> pl.DataFrame:
    forms = {"user_id": "user-{}", "item_id": "SKU-{}"}
    return frame.with_columns(
        pl.format(form, name).alias(name) for name, form in forms.items() if name in frame.columns
    )


def default_and_targets() -> Iterator[Row]:
    work = workloads.usual()
    candidates, items, history = map(_with_text_ids, (work.candidates, work.items, work.history))
    protected = items.filter(work.is_protected())["item_id"]

    def theirs() -> pl.DataFrame:
        return _boost_in_polars(candidates, protected)

    ours = er.Reranker(items, protect=work.protect).rerank(candidates)
    alike = len(ours.join(theirs().cast({"rank": pl.Int64}), ["user_id", "item_id", "rank"]))
    require(alike > 0.999 * len(ours), "Polars gives other lists")
    for name, method in {"the default": er.Boost(), "`Targets`": er.Targets(share=0.4)}.items():
        for had, words in [(None, "text ids, frame to frame"), (history, "with a history too")]:
            reranker = er.Reranker(items, protect=work.protect, history=had, method=method)
            reranker.fit(candidates)
            mine, peer = best_times(lambda r=reranker: r.rerank(candidates), theirs, rounds=7)
            with_history = 2.5 if isinstance(method, er.Boost) else None
            target = 4 if had is None else with_history
            yield Row(f"{name}, {words}", "`Boost` in Polars", mine, peer, target)
    targets = er.Reranker(items, protect=work.protect, method=er.Targets(share=0.4))
    times = best_times(lambda: targets.fit(candidates).rerank(candidates), theirs, rounds=7)
    yield Row("`Targets` with no history, and its fit", "`Boost` in Polars", *times)


def many_floors() -> Iterator[Row]:
    """The worst of five seeds, since a search can stall on one."""
    yield max(map(_many_floors, range(5)), key=lambda row: row.ratio)


def _many_floors(seed: int) -> Row:
    """Each item has five of 200 generated tags, and each floor is a tenth above where it began."""
    work, random = workloads.usual("als"), np.random.default_rng(seed)
    tags = [random.choice(200, 5, replace=False).tolist() for _ in range(len(work.items))]
    items = work.items.with_columns(tag=pl.Series(tags))
    top = work.candidates.group_by("user_id").head(10).join(items, "item_id")
    counts = top["tag"].explode().value_counts().sort("tag")
    floors = {tag: 1.1 * min(count / len(top), 0.025) for tag, count in counts.rows()}
    few, many = (
        er.Reranker(items, history=work.history, method=er.Targets(at_least={"tag": dict(some)}))
        for some in (list(floors.items())[:8], floors.items())
    )
    times = best_times(
        lambda: many.fit(work.candidates), lambda: few.fit(work.candidates), rounds=3
    )
    return Row(f"fitting {len(floors)} overlapping floors", "8 of them", *times, 20, at_most=True)


def many_sellers() -> Iterator[Row]:
    """Generated: three items a seller, and 100 candidates for each of as many users as sellers."""
    seconds = []
    for sellers in (10_000, 100_000):
        random = np.random.default_rng(0)
        appeal = random.normal(size=3 * sellers)
        ids = random.choice(len(appeal), (sellers, 100), p=np.exp(appeal) / np.exp(appeal).sum())
        scores = np.exp(0.3 * (appeal[ids] + random.normal(size=ids.shape)))
        rows = {"user_id": np.arange(sellers).repeat(100), "item_id": ids.ravel()}
        candidates = pl.DataFrame({**rows, "score": scores.ravel()})
        owners = np.append(np.arange(sellers), random.integers(sellers, size=2 * sellers))
        items = pl.DataFrame({"item_id": range(len(appeal)), "seller": owners})
        reranker = er.Reranker(items, method=er.Targets(each={"seller": 0.25}))
        reranker.fit(candidates.head(1_000))  # Compiles.
        start = time.process_time()
        reranker.fit(candidates)
        seconds.append(time.process_time() - start)
    job = "fitting 100,000 sellers' floors over 10 million candidates, CPU time"
    yield Row(job, "a tenth of them", seconds[1], seconds[0], 12, at_most=True)


def sweep() -> Iterator[Row]:
    work = workloads.usual()
    test = work.candidates.sample(fraction=0.05, seed=0)[:, :2]
    if workloads.DATA:
        test = pl.read_parquet(workloads.DATA / "movie-lists/test.parquet")

    def run(method: str) -> object:
        return er.tradeoff(work.candidates, test=test, methods=method, **work.arguments())

    times = best_times(lambda: run("targets"), lambda: run("ofair"), rounds=2)
    yield Row("`tradeoff` of `Targets`", "that of OFAiR", *times, at_most=True)
