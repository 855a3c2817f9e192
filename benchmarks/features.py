"""What each feature adds to a call, at two sizes: `python -m benchmarks.features [PART ...]`.

The data are generated. Python takes frames; the command runs in this process, on Parquet files.
"""

import io
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import evenrank as er
from benchmarks.audit import generated_log
from benchmarks.boards import export
from benchmarks.timing import best_times
from evenrank.cli import run
from evenrank.datasets import Marketplace

SCALES = (1, 10)
SLOT_WEIGHTS = (1, 1, 1, 0.4, 0.4, 0.4, 0.1, 0.1, 0.1, 0.1)


class Job(NamedTuple):
    """The same work through each interface that has it."""

    python: Callable[[], object] | None
    command: str | None


class Feature(NamedTuple):
    name: str
    job: Job
    plain: Job


def _write(**tables: pl.DataFrame) -> None:
    for name, table in tables.items():
        table.write_parquet(f"{name}.parquet")


def _market(users: int) -> Marketplace:
    return Marketplace(n_users=users, n_items=users, ratings_per_user=20, candidates_per_user=50)


def boards(scale: int) -> Iterator[Feature]:
    ratings = export(50_000 * scale)
    items = ratings.select(pl.col("item_id").unique(maintain_order=True))
    items = items.with_columns(seller=pl.format("s{}", pl.int_range(pl.len()) // 8))
    accounts = ratings.select(pl.col("user_id").unique(maintain_order=True)).gather_every(100)
    periods = items.select("item_id", start=pl.date(2000, 1, 1), end=pl.date(2040, 1, 1))
    periods = periods.gather_every(100)
    _write(ratings=ratings, items=items, accounts=accounts, periods=periods)

    def rank(flags: str = "", **options: Any) -> Job:
        command = f"rank ratings.parquet -o out.parquet {flags}"
        return Job(partial(er.rank, ratings, **options), command)

    plain = rank()
    decisions = "--exclude accounts.parquet --accept periods.parquet"
    for name, job in {
        "`--where`": rank("--where rating>1", where="rating>1"),
        "`--bombings-out`": rank("--bombings-out queue.parquet", bombings=True),
        "`--hold-bursts`": rank("--hold-bursts", hold_bursts=True),
        "`--rings-out`": rank("--rings-out queue.parquet", rings=True),
        "`--exclude` and `--accept`": rank(decisions, exclude=accounts, accept=periods),
        "`--rollup`": rank("--items items.parquet --rollup seller", items=items, rollup="seller"),
        "`--recent`": rank("--recent 30", recent=30),
    }.items():
        yield Feature(name, job, plain)


def lists(scale: int) -> Iterator[Feature]:
    market = _market(2_000 * scale)
    items = market.items.with_columns(in_stock=pl.col("item_id") % 10 > 0)
    candidates = market.candidates
    history = market.ratings
    _write(items=items, candidates=candidates, history=history)
    Path("policy.toml").write_text('protect = {seller_size = ["small"]}\n[method]\nshare = 0.3')
    command = "rerank candidates.parquet --items items.parquet --history history.parquet"
    command += " -o out.parquet"

    def build(**options: Any) -> er.Reranker:
        return er.Reranker(items, history=history, **options).fit(candidates)

    def rerank(flags: str, **options: Any) -> Job:
        return Job(lambda: build(**options).rerank(candidates), f"{command} {flags}")

    def floor(flags: str = "", measure: Any = "slots", **options: Any) -> Job:
        flags = f"--protect seller_size=small --share 0.3 {flags}"
        method = er.Targets(share=0.3, measure=measure)
        return rerank(flags, protect={"seller_size": ["small"]}, method=method, **options)

    def from_file() -> object:
        reranker = er.Reranker.from_file("policy.toml", items, history=history)
        return reranker.fit(candidates).rerank(candidates)

    plain = floor()
    guards = {"keep_top": 2, "min_relevance": 0.05, "available": "in_stock", "unseen": True}
    flags = "--keep-top 2 --min-relevance 0.05 --available in_stock --unseen"
    yield Feature("all four guards", floor(flags, **guards), plain)
    yield Feature("`--policy`", Job(from_file, f"{command} --policy policy.toml"), plain)
    weighted = floor(f"--measure {','.join(map(str, SLOT_WEIGHTS))}", measure=SLOT_WEIGHTS)
    yield Feature("slot weights", weighted, plain)

    def refresh() -> None:
        er.Reranker.load("saved.evenrank").with_items(items).save("saved.evenrank")

    _run(f"{plain.command} --save saved.evenrank")
    yield Feature("`policy show`", Job(None, "policy show saved.evenrank"), plain)
    refreshed = Job(refresh, "policy refresh saved.evenrank --items items.parquet")
    yield Feature("`policy refresh`", refreshed, plain)

    methods = {most: er.Targets(each={"seller": 0.2}, inserts=most) for most in (0, 3)}
    inserts = rerank("--each seller=0.2 --inserts 3", method=methods[3])
    no_inserts = rerank("--each seller=0.2", method=methods[0])
    yield Feature("`--inserts`, with the fit", inserts, no_inserts)

    rows = candidates.group_by("user_id").agg("item_id", "score")
    rows = rows.filter(pl.col("score").list.len() == market.candidates_per_user)
    ids = rows["item_id"].list.to_array(market.candidates_per_user).to_numpy()
    scores = rows["score"].list.to_array(market.candidates_per_user).to_numpy()
    applied = {}
    arrays = {}
    for most, method in methods.items():
        fitted = build(method=method)
        fitted.save(f"{most}.evenrank")
        load = f"rerank candidates.parquet --load {most}.evenrank -o out.parquet"
        applied[most] = Job(partial(fitted.rerank, candidates), load)
        arrays[most] = Job(partial(fitted.rerank_arrays, rows["user_id"], ids, scores), None)
    yield Feature("`--inserts`, fitted before", applied[3], applied[0])
    yield Feature("the same by `rerank_arrays`", arrays[3], arrays[0])


def tradeoffs(scale: int) -> Iterator[Feature]:
    market = _market(500 * scale)
    items = market.items.with_columns(margin=pl.col("item_id") % 97 + 0.5)
    _write(items=items, candidates=market.candidates, test=market.test)
    Path("policy.toml").write_text('protect = {seller_size = ["small"]}\n[method]\nshare = 0.3')

    def sweep(flags: str, **options: Any) -> Job:
        command = f"tradeoff candidates.parquet --items items.parquet --test test.parquet {flags}"
        call = partial(er.tradeoff, market.candidates, items, test=market.test, **options)
        return Job(call, command)

    flags = "--protect seller_size=small --method targets --step 0.1"
    plain = sweep(flags, protect={"seller_size": ["small"]}, methods="targets", step=0.1)
    swept = sweep("--policy policy.toml", policy="policy.toml")
    valued = sweep("--policy policy.toml --value margin", policy="policy.toml", value="margin")
    yield Feature("`tradeoff --policy`", swept, plain)
    yield Feature("`--value` added to that", valued, swept)


def audits(scale: int) -> Iterator[Feature]:
    log, items = generated_log(50_000 * scale)
    is_control = pl.col("user_id").str.contains("[02468]$")
    log = log.with_columns(
        variant=pl.when(is_control).then(pl.lit("control")).otherwise(pl.lit("fair")),
        click=np.random.default_rng(0).random(len(log)) < 0.05,
    )
    _write(log=log, items=items)
    Path("policy.toml").write_text(
        'protect = {genre = ["Horror", "Music"]}\ncaps = {seller = 10}\n[method]\nshare = 0.1'
    )

    def audit(flags: str, table: str = "summary", **options: Any) -> Job:
        command = f"audit lists log.parquet --items items.parquet --provider seller {flags}"
        call = partial(er.audit_lists, log, items, provider="seller", **options)
        return Job(lambda: getattr(call(), table), command)

    flags = "--protect genre=Horror,Music"
    protect = {"genre": ["Horror", "Music"]}
    plain = audit(flags, protect=protect)
    for name, job in {
        "`audit lists --policy`": audit("--policy policy.toml", policy="policy.toml"),
        "`--arm`": audit(
            f"{flags} --arm variant=control", protect=protect, arm={"variant": "control"}
        ),
        "`--providers-out`": audit(
            f"{flags} --providers-out out.parquet", "providers", protect=protect
        ),
    }.items():
        yield Feature(name, job, plain)


def _run(command: str) -> None:
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with redirect_stdout(output), redirect_stderr(io.StringIO()) as errors:
        status = run(command.split())
    if status:
        raise SystemExit(f"evenrank {command} failed:\n{errors.getvalue()}")


def _times(feature: Feature) -> Iterator[tuple[str, list[float]]]:
    """For each interface, the seconds with the feature and without."""
    jobs = feature.job, feature.plain
    if feature.job.python:
        yield "Python", best_times(*(job.python for job in jobs), rounds=2)
    if feature.job.command:
        yield "command", best_times(*(partial(_run, job.command) for job in jobs), rounds=2)


def report(part: Callable[[int], Iterator[Feature]]) -> None:
    cells: dict[tuple[str, str], list[str]] = {}
    for scale in SCALES:
        with TemporaryDirectory() as folder, chdir(folder):
            for feature in part(scale):
                for interface, (ours, plain) in _times(feature):
                    row = cells.setdefault((feature.name, interface), [])
                    row += f"{ours * 1e3:,.0f} ms", f"{plain * 1e3:,.0f} ms"

    for (name, interface), row in cells.items():
        print("|", " | ".join([name, interface, *row]), "|", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (boards, lists, tradeoffs, audits)}
    print("| feature | through | small | small, without | large | large, without |")
    print("|---|---|--:|--:|--:|--:|")
    for wanted in sys.argv[1:] or parts:
        report(parts[wanted])
