"""`evenrank demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import evenrank as er
from evenrank.cli import rank, terminal
from evenrank.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from evenrank.datasets.marketplace import Marketplace

_POLICY = """\
# Small sellers get 30% of the exposure, and no list has over two items of one seller.
k = 10
protect = { seller_size = ["small"] }
caps = { seller = 2 }

[method]
name = "targets"
share = 0.3
measure = "exposure"
"""
_ALSO_AUDITED = {"country": ["CA", "IN", "KE"]}
_MARK = "GENERATED.txt"


def demo(
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])] = Path("evenrank-demo"),
    seed: int = 0,
) -> None:
    """Run both jobs on a generated marketplace, and write its tables, policy and audit reports.

    For example:
      evenrank demo

    Args:
        output: The folder to write to.
        seed: The seed of the generator.
    """
    import polars as pl

    from evenrank.datasets.marketplace import Marketplace
    from evenrank.report.live_plot import live_plot
    from evenrank.report.plots import save_plot
    from evenrank.tables.files.writing import make_folder, write_table, write_text

    market = Marketplace(seed=seed, one_time_reviewers=6_000)
    folder = make_folder(output)
    # The demo's file names are those that real exports have too.
    if any(folder.iterdir()) and not (folder / _MARK).exists():
        raise InputError(f"{folder} holds other files. Name a new or empty folder with -o.")
    write_text("evenrank demo generated the data here, and may overwrite it.\n", folder / _MARK)
    items = write_inputs(market, folder)
    terminal.say(
        f"All the data here is generated: a marketplace of {len(market.users):,} users and "
        f"{market.n_items:,} items.",
        "",
        "1. A leaderboard that gives no gender or age less say",
    )
    board = er.rank(
        market.ratings, users=market.users, by=["gender", "age"], scale=(1, 5), items=items
    )
    top = board.items.select("rank", "title", "score", "mean", "count", "low", "high").head(5)
    terminal.show_table(top, err=True)
    terminal.say(*rank.describe(board.summary))

    terminal.say("", f"2. Lists that show small sellers more, by {folder / 'policy.toml'}")
    terminal.say(*(f"  {line}".rstrip() for line in _POLICY.splitlines()))
    reranker = er.Reranker.from_file(folder / "policy.toml", items, history=market.ratings)
    lists = reranker.fit(market.candidates).rerank(market.candidates)
    compared = {"before": market.candidates}
    protect = reranker.protect
    for name, method in {"Boost (default)": er.Boost(), "OFAiR": er.OFAiR()}.items():
        other = er.Reranker(items, protect=protect, history=market.ratings, method=method)
        compared[name] = other.rerank(market.candidates)
    compared["the policy"] = lists
    rows = []
    for name, shown in compared.items():
        metrics = er.evaluate_lists(shown, k=10, items=items, protect=protect, test=market.test)
        rows.append({"lists": name, **metrics.overall})
    terminal.show_table(pl.DataFrame(rows).select("lists", "share", "exposure", "ndcg"), err=True)
    write_table(board.items, folder / "board.csv")
    write_table(lists, folder / "lists.csv")

    terminal.say("", "3. That policy on live traffic, where a new recommender sinks small sellers")
    replayed = reranker.live().replay(_drifting_log(market.candidates, market.items))
    save_plot(live_plot(replayed.shares), folder / "live.png")
    terminal.say(*replayed.summary["remarks"], f"  Open {folder / 'live.png'}")

    terminal.say("", "4. Audits of the recommender's own top ten, and of the ratings")
    of_lists = er.audit_lists(
        folder / "candidates.csv",
        folder / "items.csv",
        k=10,
        protect=protect | _ALSO_AUDITED,
        baseline="catalogue",
        provider="seller",
        history=folder / "ratings.csv",
        candidates=folder / "candidates.csv",
        test=folder / "test.csv",
        users=folder / "users.csv",
        by=["gender", "age"],
    )
    of_ratings = er.audit_ratings(
        folder / "ratings.csv", users=folder / "users.csv", by=["gender", "age"], scale=(1, 5)
    )
    for name, audit in {"lists": of_lists, "ratings": of_ratings}.items():
        report = folder / f"audit-{name}.html"
        audit.write(report)
        terminal.say(audit.findings[0], f"  Open {report}")
    terminal.say("", f"The tables are in {folder}, for you to try the other commands on.")


def write_inputs(market: "Marketplace", folder: Path) -> "pl.DataFrame":
    """Write the tables and the policy that the docs' examples read, and give the items."""
    import numpy as np
    import polars as pl

    from evenrank.tables.files.writing import write_table, write_text

    margins = np.random.default_rng(0).lognormal(1.5, 0.6, market.n_items).round(2)
    items = market.items.with_columns(title=pl.format("Item {}", "item_id"), margin=margins)
    write_table(items, folder / "items.csv")
    for name in ("ratings", "users", "candidates", "test"):
        write_table(getattr(market, name), folder / f"{name}.csv")
    write_text(_POLICY, folder / "policy.toml")
    return items


def _drifting_log(candidates: "pl.DataFrame", items: "pl.DataFrame") -> "pl.DataFrame":
    """Four visits by every user. Halfway through, small sellers' scores fall."""
    import polars as pl

    users = candidates["user_id"].unique(maintain_order=True)
    request = pl.col("request_id")
    visits = pl.concat([users] * 4).to_frame().with_row_index("request_id")
    small = items.filter(seller_size="small")["item_id"].to_list()
    sunk = (request >= len(visits) // 2) & pl.col("item_id").is_in(small)
    log = visits.join(candidates, on="user_id", maintain_order="left_right")
    return log.with_columns(pl.col("score") - sunk * pl.col("score").std().over(request) / 2)
