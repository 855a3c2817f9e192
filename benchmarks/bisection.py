"""`Targets` beside a bisected bonus: `python -m benchmarks.bisection`. Needs real data."""

import polars as pl
from scipy.optimize import bisect

import evenrank as er
from benchmarks import workloads
from benchmarks.workloads import DATA, Workload

SHARE = 0.4


def bisected(work: Workload) -> pl.DataFrame:
    """The top tens under the one bonus that gives protected items the share."""
    flags = work.items.select("item_id", protected=work.is_protected())
    rows = work.candidates.join(flags, on="item_id", how="left").fill_null(False)

    def top(bonus: float) -> pl.DataFrame:
        value = pl.col("score") + bonus * pl.col("protected")
        return rows.filter(value.rank("ordinal", descending=True).over("user_id") <= 10)

    span = rows["score"].max() - rows["score"].min()
    return top(bisect(lambda bonus: top(bonus)["protected"].mean() - SHARE, 0, span, xtol=1e-5))


def compare(recommender: str) -> None:
    """Print each method's share and its loss of hits, which no order within a list can change."""
    work = workloads.usual(recommender)
    compared = {"bisection": bisected(work)}
    for name, history in {"Targets": None, "Targets, with a history": work.history}.items():
        method = er.Targets(share=SHARE)
        reranker = er.Reranker(work.items, protect=work.protect, history=history, method=method)
        compared[name] = reranker.fit(work.candidates).rerank(work.candidates)
    tables = {"items": work.items, "test": DATA / "movie-lists/test.parquet"}
    before = er.evaluate_lists(work.candidates, k=10, protect=work.protect, **tables).overall
    for name, lists in compared.items():
        after = er.evaluate_lists(lists, k=10, protect=work.protect, **tables).overall
        lost = 1 - after["precision"] / before["precision"]
        shares = f"share {before['share']:.1%} to {after['share']:.1%}"
        print(f"{recommender}, {name}: {shares}, hits lost {lost:.2%}")


if __name__ == "__main__":
    compare("als")
    compare("nmf")
