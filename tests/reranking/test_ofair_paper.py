"""Figures from an independent implementation of OFAiR, on the movie-lists workload."""

import polars as pl
import pytest

import evenrank as er

ROWS = [
    (er.MMR, [0.3198, 0.3284, 0.3077], "364 593 2081 318 1148 2096 1282 34 2078 3000"),
    (er.MMRTolerance, [0.3287, 0.3363, 0.3146], "364 593 2081 318 2096 2716 1148 2078 1307 1282"),
    (er.MMRFairness, [0.3136, 0.6578, 0.5731], "364 593 2081 1282 318 2087 1148 110 1704 3157"),
    (er.OFAiR, [0.3228, 0.5934, 0.5220], "364 593 2081 1282 318 2087 2096 110 2716 457"),
]
LAST_DIGIT = 1e-4
"""Of the reference's figures."""


def figures(lists, data, movie_lists):
    tables = {"items": movie_lists["items"], "test": data / "movie-lists/test.parquet"}
    overall = er.evaluate_lists(lists, protect=movie_lists["protect"], k=10, **tables).overall
    return [overall[name] for name in ("ndcg", "share", "exposure")]


def test_unchanged(data, movie_lists):
    found = figures(data / "movie-lists/candidates-nmf.parquet", data, movie_lists)
    assert found == pytest.approx([0.3601, 0.2617, 0.2587], abs=LAST_DIGIT / 2)


@pytest.mark.parametrize(("kind", "expected", "first_list"), ROWS)
def test_at_a_relevance_weight_of_0_8(kind, expected, first_list, data, movie_lists):
    # The reference took an empty cell for a value; here it has none, which moves the last digit.
    filled = pl.read_csv(movie_lists["items"]).fill_null("(empty)")
    for items, tolerance in [(filled, LAST_DIGIT), (movie_lists["items"], 10 * LAST_DIGIT)]:
        reranker = er.Reranker(**movie_lists | {"items": items}, method=kind(relevance_weight=0.8))
        lists = reranker.rerank(data / "movie-lists/candidates-nmf.parquet")
        assert figures(lists, data, movie_lists) == pytest.approx(expected, abs=tolerance)
        assert " ".join(map(str, lists["item_id"][:10])) == first_list


@pytest.mark.parametrize(
    ("candidates", "share", "exposure"),
    [("nmf", [8.3, 12.8, 16.3], [6.2, 9.7, 12.5]), ("als", [9.8, 14.1, 17.5], [7.6, 11.0, 13.8])],
)
def test_gains_at_1_2_and_3_percent_and_far_more_with_targets_at_an_even_cost(
    candidates, share, exposure, data, movie_lists
):
    result = er.tradeoff(
        data / f"movie-lists/candidates-{candidates}.parquet",
        test=data / "movie-lists/test.parquet",
        methods=["ofair", "targets"],
        until_loss=0.03,
        **movie_lists,
    )
    for name, expected in {"share": share, "exposure": exposure}.items():
        gains = 100 * (result.at_loss[name] - result.summary["before"][name])
        # Gains are read off a jagged curve. Half a point is under a fifth of their least step.
        assert gains[:3].to_list() == pytest.approx(expected, abs=0.5)
        assert gains[3:].sum() >= 1.75 * sum(expected)
    # At a mean of 2%, the worst of three thirds drawn by lot loses up to about 2.8%.
    assert result.at_loss.filter(method="targets", loss=0.02)["worst_third_loss"].item() < 0.032
