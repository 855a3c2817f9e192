"""Rules of the audits that only a case made for them shows."""

import numpy as np
import polars as pl
import pytest

import evenrank as er
from evenrank.audit.verdicts import verdicts


def test_single_groups_have_three_fifths_of_the_false_alarms_and_intersections_one():
    """Each has two tests, so Holm's method halves its part for the smaller p-value."""
    crossed = np.array([False, False, True, True])
    at_the_edge = np.array([0.05 * 3 / 5 / 2, 0.5, 0.05 / 5 / 2, 0.5])
    for factor, word in [(0.99, "lower"), (1.01, "no clear difference")]:
        _, found = verdicts(-np.ones(4), factor * at_the_edge, crossed)
        assert found.to_list() == [word, "no clear difference"] * 2


@pytest.mark.parametrize(("people", "named"), [(9, False), (10, True)])
def test_a_class_is_named_from_ten_people(market, people, named):
    user = pl.col("user_id")
    club = pl.when(user < people).then(pl.lit("few")).otherwise((user % 2).cast(pl.String))
    users = market.users.with_columns(club=club)
    audit = er.audit_ratings(market.ratings, users=users, by="club", attacks=False)
    assert ("few" in audit.classes["class"]) == named


def test_a_log_of_ranks_alone_is_cut_at_k(shop):
    """Small sellers' items have every third place, and nothing else."""
    ranks = np.tile([1, 2, 3], 200)
    items = np.where(ranks == 3, np.arange(600) % 10, 10 + np.arange(600) % 30)
    log = pl.DataFrame({"item_id": items, "rank": ranks})
    shares = [
        er.audit_lists(log, shop, k=k, protect={"size": "small"}).groups["share"][0] for k in (2, 3)
    ]
    assert shares == pytest.approx([0, 1 / 3])
