"""The audits' false alarms, power and speed: `python -m benchmarks.audit [PART ...]`.

The parts are `alarms`, `headlines`, `say`, `reports`, `log` and `classes`. The first four need real
data, in the folder that EVENRANK_DATA names.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import evenrank as er
from benchmarks.boards import export
from benchmarks.timing import EVENRANK, best_times, best_usage
from benchmarks.workloads import DATA
from evenrank.audit.results import ListsAudit
from evenrank.experiments.published import MOVIES_PROTECTED as PROTECT

AUDITS = 200
FIRST_SEED = 10_000
"""The audit's constants were chosen on seeds under this."""
_FLOOR = 0.4


def _data() -> Path:
    return DATA or sys.exit("Set EVENRANK_DATA.")


def _top_ten(candidates: pl.DataFrame) -> pl.DataFrame:
    """The candidates are each user's best first."""
    ranked = candidates.select("user_id", "item_id", rank=pl.int_range(pl.len()).over("user_id"))
    return ranked.filter(pl.col("rank") < 10)


def _has_alarm(audit: ListsAudit) -> bool:
    """Whether any verdict in any table is clear."""
    rows = [row for table in audit.to_dict()["tables"].values() for row in table]
    return any(row[c] in ("lower", "higher") for row in rows for c in row if "verdict" in c)


class MovieLists:
    """One recommender's top tens. Each method runs one audit, and none names a provider."""

    def __init__(self, recommender: str, scratch: Path) -> None:
        folder = _data() / "movie-lists"
        companies = pl.read_csv(folder / "companies.csv")
        self.films = pl.read_csv(folder / "items.csv").join(companies, "item_id").sort("item_id")
        self.test = pl.read_parquet(folder / "test.parquet")
        people = pl.read_csv(
            _data() / "ml-1m/users.dat", separator=":", has_header=False, columns=[0, 2, 4]
        )
        self.people = people.select(user_id=pl.nth(0), gender=pl.nth(1), age=pl.nth(2))
        candidates = pl.read_parquet(folder / f"candidates-{recommender}.parquet")
        self.candidates = candidates.sort("user_id", -pl.col("score"))
        self.lists = _top_ten(self.candidates)
        self._film_of = self.films["item_id"].to_numpy().searchsorted(self.candidates["item_id"])
        self._company = self.films["company"].rank("dense").to_numpy() - 1
        self._policy = scratch / "policy.toml"
        protect = [f"{feature} = {json.dumps(values)}" for feature, values in PROTECT.items()]
        self._policy.write_text("\n".join(["[protect]", *protect, "[method]", f"share = {_FLOOR}"]))

    def by_film(self, seed: int, **options: Any) -> bool:
        return _has_alarm(self._placebo(seed, np.arange(len(self.films)), self.lists, **options))

    def by_company(self, seed: int) -> bool:
        return _has_alarm(self._placebo(seed, self._company, self.lists))

    def by_company_unknown(self, seed: int) -> bool:
        """As where the items table does not say whose an item is."""
        return _has_alarm(self._placebo(seed, self._company, self.lists, hidden=["company"]))

    def by_film_and_user(self, seed: int) -> bool:
        users = self.people.with_columns(pl.col("user_id").shuffle(seed))
        by = ["gender", "age"]
        return self.by_film(seed, baseline="demand", test=self.test, users=users, by=by)

    def two_arms(self, seed: int) -> bool:
        """Users are split by lot, a test item is a click, and each film has a skewed margin."""
        random = np.random.default_rng([seed, 1])
        names = random.choice(["control", "same"], len(self.people))
        log = self.lists.join(self.people.select("user_id", policy=names), "user_id")
        clicks = self.test.select("user_id", "item_id", click=True)
        log = log.join(clicks, ["user_id", "item_id"], how="left", maintain_order="left")
        margins = self.films.select("item_id", margin=random.lognormal(size=len(self.films)))
        options = {"arm": {"policy": "control"}, "test": self.test, "value": "margin"}
        log = log.join(margins, "item_id", maintain_order="left")
        return _has_alarm(self._placebo(seed, np.arange(len(self.films)), log, **options))

    def _placebo(
        self, seed: int, owners: np.ndarray, lists: pl.DataFrame, hidden=(), **options: Any
    ) -> ListsAudit:
        """Each owner's films get the genres and countries of one film drawn by lot."""
        drawn = np.random.default_rng(seed).permutation(len(self.films))[owners]
        items = self.films.drop(*PROTECT, *hidden).hstack(self.films.select(*PROTECT)[drawn])
        present = {
            feature: [value for value in values if items[feature].str.contains(value).any()]
            for feature, values in PROTECT.items()
        }
        return er.audit_lists(lists, items, protect=present, **options)

    def lowered(self, seed: int) -> bool:
        """A fifth of the films lose three quarters of their candidates."""
        random = np.random.default_rng(seed)
        marked = random.permutation(len(self.films)) < len(self.films) / 5
        kept = ~marked[self._film_of] | (random.random(len(self._film_of)) < 0.25)
        items = self.films.with_columns(marked=marked)
        lists = _top_ten(self.candidates.filter(kept))
        audit = er.audit_lists(lists, items, protect={"marked": "true"})
        return audit.groups["verdict"][1] == "lower"

    def favourite(self, seed: int, *, slots: int, one_company: bool) -> bool:
        """2% of the films take the first slots of every list."""
        random = np.random.default_rng(seed)
        marked = random.permutation(len(self.films)) < 0.02 * len(self.films)
        films = self.films.with_columns(marked=marked)
        if one_company:
            films = films.with_columns(
                company=pl.when("marked").then(pl.lit("house")).otherwise("company")
            )
        own = films.filter("marked")["item_id"]
        users = self.lists["user_id"].unique(maintain_order=True)
        picks = random.random((len(users), len(own))).argsort()[:, :slots].ravel()
        first = pl.DataFrame(
            {"user_id": users.gather(np.arange(len(picks)) // slots), "item_id": own[picks]}
        )
        both = pl.concat([first, self.lists.drop("rank")], how="vertical_relaxed")
        return self._in_headline(_top_ten(both.unique(maintain_order=True)), films)

    def ban(self, seed: int) -> bool:
        """41 films are taken out of the candidates."""
        marked = np.random.default_rng(seed).permutation(len(self.films)) < 41
        lists = _top_ten(self.candidates.filter(~marked[self._film_of]))
        return self._in_headline(lists, self.films.with_columns(marked=marked), before=self.lists)

    def _in_headline(self, lists: pl.DataFrame, films: pl.DataFrame, **options: Any) -> bool:
        """The eight real groups are audited too, and their own gaps compete for the headline."""
        audit = er.audit_lists(lists, films, protect=PROTECT | {"marked": ["true"]}, **options)
        return audit.findings[0].startswith("“marked: true”")

    def floor(self, seed: int, *, delivered: float) -> bool:
        """A thousand users' lists, from prices that were fitted on all users for this share."""
        users = self.people.select("user_id").sample(1_000, seed=seed)
        lists = self._reranked(delivered).join(users, "user_id", how="semi")
        audit = er.audit_lists(lists, self.films, policy=self._policy)
        return bool(audit.failed) and "was missed" in audit.findings[0]

    @cache  # noqa: B019  There are two objects, which last as long as the program.
    def _reranked(self, share: float) -> pl.DataFrame:
        reranker = er.Reranker(self.films, protect=PROTECT, method=er.Targets(share=share))
        return reranker.fit(self.candidates).rerank(self.candidates)


def _count(cases: Mapping[str, Callable[..., bool]], runs: int, scratch: Path) -> None:
    """A row for each case, with a column for each recommender."""
    workloads = [MovieLists(name, scratch) for name in ("als", "nmf")]
    seeds = range(FIRST_SEED, FIRST_SEED + runs)
    print(f"| of {runs} audits | ALS | NMF |")
    for case, audit in cases.items():
        counts = [sum(audit(workload, seed) for seed in seeds) for workload in workloads]
        print(f"| {case} | {counts[0]} | {counts[1]} |", flush=True)


def alarms(scratch: Path) -> None:
    """Audits of movie-lists in which every clear verdict is a false one."""
    cases = {
        "labels by film": MovieLists.by_film,
        "labels by company": MovieLists.by_company,
        "labels by film, and two arms of one policy": MovieLists.two_arms,
        "labels by film and by user, against demand": MovieLists.by_film_and_user,
        "a floor that is kept": partial(MovieLists.floor, delivered=_FLOOR),
        "labels by company, with no such column": MovieLists.by_company_unknown,
    }
    _count(cases, AUDITS, scratch)


def headlines(scratch: Path) -> None:
    """Audits of movie-lists with something planted, which the first sentence must name."""
    cases = {
        "a house brand in five slots": partial(MovieLists.favourite, slots=5, one_company=True),
        "a house brand in one slot": partial(MovieLists.favourite, slots=1, one_company=True),
        "many companies' films in one slot": partial(
            MovieLists.favourite, slots=1, one_company=False
        ),
        "a ban, with the lists before": MovieLists.ban,
        "a floor of 40% that gets 34%": partial(MovieLists.floor, delivered=0.34),
        "a fifth of the films lowered (by verdict)": MovieLists.lowered,
    }
    _count(cases, AUDITS // 2, scratch)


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
    parts = {part.__name__: part for part in (alarms, headlines, say, reports, log, classes)}
    with tempfile.TemporaryDirectory() as scratch:
        for wanted in sys.argv[1:] or parts:
            parts[wanted](Path(scratch))
