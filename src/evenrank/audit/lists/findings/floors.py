"""What the report opens with about the cost of a fix."""

import polars as pl

from evenrank.audit.wording import THIRDS_OF_USERS, percent, quoted, several, times, whole_percent

_NO_LOSS = 0.00005


def floors_finding(tradeoff: pl.DataFrame, groups: pl.DataFrame, max_loss: float | None) -> str:
    """What the chosen floors give, and what they cost. `groups` has the `judged` columns."""
    chosen = tradeoff.row(by_predicate=pl.col("chosen"), named=True)
    beyond = groups.filter(pl.col("within_reach").not_())
    out_of_reach = ""
    if len(beyond):
        are = several(len(beyond), "is", "are")
        out_of_reach = (
            f" With these candidates, {quoted(beyond['group'].to_list())} {are} out of reach."
        )
    if not groups["floor"].count():
        if len(beyond):
            return f"No floor would help.{out_of_reach}"
        return "No floor is needed: no group is under its baseline."
    cost = f"for about {percent(chosen['loss'])} of the accuracy"
    if chosen["loss"] < _NO_LOSS:
        cost = "at no measured cost in accuracy"
    if chosen.get("worst_third_loss", 0) >= _NO_LOSS:
        third = THIRDS_OF_USERS[chosen["worst_third"]]
        cost += f" on average ({percent(chosen['worst_third_loss'])} for {third})"
    if max_loss is not None and chosen["loss"] > max_loss:
        cost += f"; no level that was tried costs under {whole_percent(max_loss)}"
    goal = "its baseline" if chosen["level"] == 1 else f"{times(chosen['level'])} of its baseline"
    if len(beyond) == groups["within_reach"].count() and chosen["level"] == 1:
        ratio = beyond["ratio_reranked"].sort()[0]
        return f"Floors would lift the lowest group to {times(ratio)}, {cost}.{out_of_reach}"
    each = "each low group" + " within reach" * bool(len(beyond))
    return f"Floors would bring {each} to {goal}, {cost}.{out_of_reach}"
