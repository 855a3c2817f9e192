"""The audits' false alarms, power and speed: `python -m benchmarks.audit [PART ...]`.

The parts are `alarms`, `say`, `reports`, `log` and `classes`. The first three need real data, in
the folder that EVENRANK_DATA names.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import evenrank as er
from benchmarks.boards import export
from benchmarks.timing import EVENRANK, best_times, best_usage
from benchmarks.workloads import DATA
from evenrank.experiments.published import MOVIES_PROTECTED as PROTECT

AUDITS = 200


def _data() -> Path:
    return DATA or sys.exit("Set EVENRANK_DATA.")


def _top_ten(candidates: pl.DataFrame) -> pl.DataFrame:
    """The candidates are each user's best first."""
    ranked = candidates.select("user_id", "item_id", rank=pl.int_range(pl.len()).over("user_id"))
    return ranked.filter(pl.col("rank") < 10)


def alarms(_: Path) -> None:
    """Audits of movie-lists under labels drawn by lot, with and without a planted disparity."""
    folder = _data() / "movie-lists"
    films = pl.read_csv(folder / "items.csv").join(pl.read_csv(folder / "companies.csv"), "item_id")
    company = films["company"].rank("dense").to_numpy() - 1
    test, users = pl.read_parquet(folder / "test.parquet"), _data() / "ml-1m/users.dat"
    people = pl.read_csv(users, separator=":", has_header=False, columns=[0, 2, 4])
    people.columns = ["user_id", "gender", "age"]
    for name in ("als", "nmf"):
        candidates = pl.read_parquet(folder / f"candidates-{name}.parquet")
        candidates = candidates.sort("user_id", -pl.col("score"))
        lists = _top_ten(candidates)
        film_of = films["item_id"].to_numpy().searchsorted(candidates["item_id"].to_numpy())

        def placebo(seed: int, owners: np.ndarray, lists: pl.DataFrame = lists, **options) -> bool:
            """Each owner's films get the genres and countries of one film drawn by lot."""
            random, labels = np.random.default_rng(seed), films.select(*PROTECT)
            items = films.select("item_id", "company").hstack(
                labels[random.permutation(len(films))[owners]]
            )
            if "by" in options:
                options["users"] = people.with_columns(pl.col("user_id").shuffle(seed))
            present = {
                f: [v for v in PROTECT[f] if items[f].str.contains(v).any()] for f in PROTECT
            }
            tables = er.audit_lists(lists, items, protect=present, **options).to_dict()["tables"]
            rows = [row for table in tables.values() for row in table]
            return any(row[c] in ("lower", "higher") for row in rows for c in row if "verdict" in c)

        def planted(seed: int, candidates=candidates, film_of=film_of, **options) -> bool:
            random = np.random.default_rng(seed)
            marked = random.permutation(len(films)) < len(films) / 5
            kept = candidates.filter(~marked[film_of] | (random.random(len(film_of)) < 0.25))
            items = films.select("item_id", "company", marked=marked)
            audit = er.audit_lists(_top_ten(kept), items, protect={"marked": "true"}, **options)
            return audit.groups["verdict"][1] == "lower"

        by_film = partial(placebo, owners=np.arange(len(films)))
        cases: dict[str, Callable[[int], bool]] = {
            "labels by film": by_film,
            "labels by company": partial(placebo, owners=company, provider="company"),
            "labels by film, against demand, and users' labels too": partial(
                by_film, baseline="demand", test=test, by=["gender", "age"]
            ),
            "planted": planted,
            "planted, with providers": partial(planted, provider="company"),
        }
        for case, audit in cases.items():
            runs = AUDITS // 2 if case.startswith("planted") else AUDITS
            print(f"| {name} | {case} | {sum(map(audit, range(runs)))} of {runs} |", flush=True)


def say(_: Path) -> None:
    """Audits of Book-Crossing under a platform's own weights, with raters' classes drawn by lot."""
    rows = pl.read_csv(
        _data() / "book-crossing/BX-Book-Ratings.csv",
        separator=";",
        encoding="utf8-lossy",
        infer_schema=False,
    )
    ids = (pl.nth(0).cast(pl.Int64).alias("user_id"), pl.nth(1).rank("dense").alias("item_id"))
    ratings = rows.select(*ids, rating=pl.nth(2).cast(pl.Int64)).filter(pl.col("rating") > 0)
    raters = ratings.group_by("user_id").len().sort("user_id")
    for planted, runs in ((1.0, AUDITS), (0.8, AUDITS // 4)):
        clear = covered = 0
        for seed in range(runs):
            random = np.random.default_rng(seed)
            lots = random.choice(list("abcde"), len(raters), p=[0.1, 0.001, 0.01, 0.289, 0.6])
            # Most raters count fully, and a tenth hardly at all.
            weights = np.where(random.random(len(raters)) < 0.1, 0.1, 1) * np.where(
                lots == "a", planted, 1
            )
            users = raters.select("user_id", lot=lots, weight=weights)
            found = er.audit_ratings(
                ratings, users=users, by="lot", weights=users, attacks=False
            ).classes
            verdicts = found["verdict"].is_in(["lower", "higher"])
            clear += verdicts.any() if planted == 1 else found["verdict"][0] == "lower"
            covered += ((found["say_before_low"] <= 1) & (found["say_before_high"] >= 1)).mean()
        note = f"; {covered / runs:.0%} of the intervals hold 1" if planted == 1 else ""
        print(f"| a tenth of the raters at {planted:g}× | {clear} of {runs}{note} |", flush=True)


def reports(folder: Path) -> None:
    """The time of whole commands, and the size of their reports."""
    data, report = _data(), folder / "report.html"
    protect = [f"--protect={feature}={','.join(values)}" for feature, values in PROTECT.items()]
    users = ["--users", data / "ml-1m/users.dat", "--by", "gender,age,job"]
    films, candidates = data / "movie-lists", data / "movie-lists/candidates-als.parquet"
    lists = ["lists", candidates, "-k", 10, "--items", films / "items.csv", *protect]
    priced = ["--candidates", candidates, "--test", films / "test.parquet"]
    for name, arguments in {
        "ML-1M ratings, with attacks": ["ratings", data / "ml-1m/ratings.dat", *users],
        "movie-lists": lists,
        "movie-lists, with users and floors": [*lists, *users, *priced],
    }.items():
        (usage,) = best_usage([*EVENRANK, "audit", *arguments, "-o", report], rounds=2)
        print(f"| {name} | {usage.seconds:.1f} s | {report.stat().st_size / 1e6:.2f} MB |")


def generated_log(rows: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A month of requests for ten items, in order of time, with text ids and text times."""
    random, requests, size = np.random.default_rng(0), rows // 10, rows // 40
    seconds = np.sort(random.integers(30 * 86_400, size=requests)) + 1_735_689_600
    lists = pl.DataFrame(
        {
            "timestamp": pl.from_epoch(pl.Series(seconds)).dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
            "request_id": "r-" + pl.Series(random.permutation(requests)).cast(pl.String),
            "user_id": "u-"
            + pl.Series(requests // 5 * random.random(requests) ** 2)
            .cast(pl.Int64)
            .cast(pl.String),
        }
    )
    ids = "sku-" + pl.Series(random.permutation(size)).cast(pl.String)
    items = pl.DataFrame({"item_id": ids}).with_columns(
        seller="s" + pl.Series(random.integers(size // 10, size=size)).cast(pl.String),
        genre=pl.Series([*PROTECT["genre"], *"abcdef"])[random.integers(10, size=size)],
        country=pl.Series([*PROTECT["country"], *"abcdef"])[random.integers(10, size=size)],
    )
    slots = np.arange(rows)
    shown = (size // 10 * random.random(rows) ** 3).astype(np.int64) * 10 + slots % 10
    return lists[slots // 10].with_columns(item_id=ids[shown], rank=slots % 10 + 1), items


def log(folder: Path) -> None:
    """A generated log, file to report, against Polars reading the file."""
    for rows in (1_000_000, 10_000_000):
        table, items = generated_log(rows)
        items.write_parquet(catalogue := folder / "items.parquet")
        for kind, write, read in [
            ("csv", table.write_csv, pl.read_csv),
            ("parquet", table.write_parquet, pl.read_parquet),
        ]:
            write(path := folder / f"log.{kind}")
            audit = partial(er.audit_lists, path, catalogue, protect=PROTECT)
            ours, theirs = best_times(lambda a=audit: a().html, partial(read, path), rounds=2)
            protect = "--protect", "genre=Horror,Music"
            command = [*EVENRANK, "audit", "lists", path, "--items", catalogue, *protect]
            (usage,) = best_usage(command, rounds=1)
            print(
                f"| {rows:,} rows of {kind} | {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.1f}× "
                f"| {usage.peak_bytes / 1e6:,.0f} MB |"
            )


def classes(folder: Path) -> None:
    """A generated export whose raters are in 900 towns of uneven sizes, and of two genders."""
    for size in (200_000, 2_000_000):
        ratings, random = export(size), np.random.default_rng(0)
        ratings.write_csv(folder / "ratings.csv")
        users = ratings.select("user_id").unique(maintain_order=True)
        towns = (898 * random.random(len(users)) ** 2).astype(np.int64)
        users = users.with_columns(town=towns, gender=random.choice(["f", "m"], len(users)))
        users.write_csv(folder / "users.csv")
        files = folder / "ratings.csv", "--users", folder / "users.csv", "-o", folder / "r.html"
        (usage,) = best_usage([*EVENRANK, "audit", "ratings", *files, "--by=town,gender"], rounds=1)
        print(f"| {size:,} ratings | {usage.seconds:.1f} s | {usage.peak_bytes / 1e6:,.0f} MB |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (alarms, say, reports, log, classes)}
    with tempfile.TemporaryDirectory() as scratch:
        for wanted in sys.argv[1:] or parts:
            parts[wanted](Path(scratch))
