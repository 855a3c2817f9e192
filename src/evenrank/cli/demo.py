"""`evenrank demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import evenrank as er
from evenrank.cli import rank, terminal
from evenrank.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_PROTECT = {"seller_size": ["small"]}
_AUDITED = _PROTECT | {"country": ["CA", "IN", "KE"]}
_SHARE = 0.3
_MARK = "GENERATED.txt"


def demo(
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])] = Path("evenrank-demo"),
    seed: int = 0,
) -> None:
    """Run both jobs on a generated marketplace, and write its tables and audit reports.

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
    items = market.items.with_columns(title=pl.format("Item {}", "item_id"))
    write_table(items, folder / "items.csv")
    for name in ("ratings", "users", "candidates", "test"):
        write_table(getattr(market, name), folder / f"{name}.csv")
    terminal.say(
        f"All the data here is generated: a marketplace of {len(market.users):,} users and "
        f"{market.n_items:,} items.",
        "",
        "1. A leaderboard that gives no gender or age less say",
    )
    board = er.rank(
        market.ratings, users=market.users, by=["gender", "age"], scale=(1, 5), items=items
    )
    terminal.show_table(board.items.head(5), err=True)
    terminal.say(*rank.describe(board.summary))

    terminal.say(
        "", f"2. Lists that show small sellers more: a bonus, OFAiR, and a target of {_SHARE:.0%}"
    )
    methods = {
        "before": er.Boost(relevance_weight=1),
        "Boost (default)": er.Boost(),
        "OFAiR": er.OFAiR(),
        "Targets": er.Targets(share=_SHARE),
    }
    rows = []
    for name, method in methods.items():
        reranker = er.Reranker(
            market.items, protect=_PROTECT, history=market.ratings, method=method
        )
        lists = reranker.fit(market.candidates).rerank(market.candidates)
        metrics = er.evaluate_lists(lists, items=market.items, protect=_PROTECT, test=market.test)
        rows.append({"lists": name, **metrics.overall})
    terminal.show_table(pl.DataFrame(rows).select("lists", "share", "exposure", "ndcg"), err=True)
    write_table(board.items, folder / "board.csv")
    write_table(lists, folder / "lists.csv")

    terminal.say("", "3. That target on live traffic, where a new recommender sinks small sellers")
    replayed = reranker.live().replay(_drifting_log(market.candidates, market.items))
    save_plot(live_plot(replayed.shares), folder / "live.png")
    terminal.say(*replayed.summary["remarks"], f"  Open {folder / 'live.png'}")

    terminal.say("", "4. Audits of the recommender's own top ten, and of the ratings")
    of_lists = er.audit_lists(
        folder / "candidates.csv",
        folder / "items.csv",
        k=10,
        protect=_AUDITED,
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
