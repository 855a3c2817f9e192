"""The seller's view of a trade-off, against plain joins, a plain FairRec and a linear programme."""

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.optimize import linprog

import evenrank as er
from evenrank.datasets import Marketplace
from evenrank.evaluation.offline import OfflineEvaluation
from evenrank.evaluation.seller_baselines import draw_evenly, lorenz
from evenrank.evaluation.sellers import Sellers


@pytest.fixture(scope="module")
def swept(market):
    arguments = {"test": market.test, "each": "seller", "step": 0.25, "until_loss": 0.9}
    return er.tradeoff(market.candidates, market.items, **arguments)


def sellers_of(market):
    sold = market.candidates.join(market.items, "item_id", maintain_order="left")
    most = (
        sold.group_by("seller", "user_id")
        .len()
        .group_by("seller")
        .agg(most=pl.col("len").clip(0, 10).sum())
    )
    sellers = market.items["seller"].value_counts().join(most, "seller")
    return sold, sellers.with_columns(fair=6_000 * pl.col("count") / pl.col("count").sum())


def assert_point(swept, method, setting, lists, market):
    got = lists.join(market.items, "item_id").group_by("seller").len()
    rows = sellers_of(market)[1].join(got, "seller", "left").fill_null(0)
    parts = (rows["len"] / rows["fair"]).to_numpy()
    point = swept.curve.filter(method=method, setting=setting).row(0, named=True)
    assert point["guarantee"] == pytest.approx(
        np.quantile(parts[rows["most"] >= rows["fair"]], 0.05)
    )
    assert point["worst_off"] == pytest.approx(parts[rows["most"] >= rows["fair"]].min())
    assert point["never_shown"] == (parts == 0).sum()
    assert point["gini"] == pytest.approx(
        np.abs(parts[:, None] - parts).mean() / (2 * parts.mean())
    )
    assert point["ndcg"] == pytest.approx(
        er.evaluate_lists(lists, test=market.test).overall["ndcg"]
    )


def test_the_view_of_targets_is_that_of_its_lists(swept, market):
    reranker = er.Reranker(market.items, method=er.Targets(each={"seller": 0.5}))
    assert_point(
        swept, "targets", 0.5, reranker.fit(market.candidates).rerank(market.candidates), market
    )


def test_fairrec_is_a_round_robin_and_then_the_best(swept, market):
    sold, sellers = sellers_of(market)
    left = {seller: int(0.5 * fair) for seller, fair in sellers.select("seller", "fair").rows()}
    users = [own.select("item_id", "seller").rows() for own in sold.partition_by("user_id")]
    taken = [set() for _ in users]
    for _ in range(10):
        for own, has in zip(users, taken, strict=True):
            for item, seller in own:
                if item not in has and left[seller]:
                    has.add(item)
                    left[seller] -= 1
                    break
    rows = []
    for user, (own, has) in enumerate(zip(users, taken, strict=True)):
        chosen = sorted(range(len(own)), key=lambda at, o=own, h=has: o[at][0] not in h)[:10]
        rows += [(user, own[at][0], rank) for rank, at in enumerate(sorted(chosen), 1)]
    lists = pl.DataFrame(rows, ["user_id", "item_id", "rank"], orient="row")
    assert_point(swept, "fairrec", 0.5, lists, market)


def test_lorenz_evens_sellers_out_as_its_weight_falls(swept):
    curve = swept.curve.filter(method="lorenz")
    assert curve["loss"][0] == 0
    assert (np.diff(curve["gini"][:3]) < 0).all()


def view_of(candidates, market):
    start = er.Targets(each={"seller": 0})
    return Sellers(
        OfflineEvaluation.of(candidates, market.items, market.test, 10, 0, start), "seller"
    )


@pytest.mark.parametrize("weight", [0.7, 0.5])
def test_lorenz_lists_come_near_the_best_welfare_of_any_mixture(market, weight):
    sold, sellers = sellers_of(market)
    sold = sold.join(sellers.with_row_index("row"), "seller", maintain_order="left")
    spreads = sold.group_by("user_id").agg(pl.col("score").max() - pl.col("score").min())
    utility = sold["score"].to_numpy() / spreads["score"].mean() / 600
    size = len(sold)
    rows, users, fair = (sold[name].to_numpy() for name in ("row", "user_id", "fair"))
    to_parts = sparse.csr_array((1 / fair, (rows, np.arange(size))))
    to_lengths = sparse.csr_array((np.ones(size), (users, np.arange(size))))
    worst = int(np.ceil(len(sellers) - 0.8 * (sellers["most"] >= sellers["fair"]).sum()))

    def welfare(shown):
        return weight * utility @ shown + (1 - weight) * np.sort(to_parts @ shown)[:worst].mean()

    # The mean of the w least parts is the most, over t, of t − Σ max(t − part, 0) / w.
    ones = np.ones((len(sellers), 1))
    best = -linprog(
        -np.r_[weight * utility, 1 - weight, -(1 - weight) / worst * ones[:, 0]],
        A_ub=sparse.hstack([-to_parts, ones, -sparse.eye(len(sellers))]),
        b_ub=0 * ones,
        A_eq=sparse.hstack([to_lengths, np.zeros((600, len(sellers) + 1))]),
        b_eq=np.full(600, 10),
        bounds=[(0, 1)] * size + [(0, None)] * (len(sellers) + 1),
    ).fun

    def welfare_at(weight):
        lists = lorenz(view_of(market.candidates, market), weight)
        shown = set(zip(lists.user_keys[lists.owners], lists.item_keys, strict=True))
        return welfare(np.array([pair in shown for pair in sold["user_id", "item_id"].rows()]))

    # Whole lists fall short of a mixture by rounding, about a slot for each seller.
    assert 0.95 < (welfare_at(weight) - welfare_at(1)) / (best - welfare_at(1)) <= 1


def test_an_even_draw_keeps_every_running_total_within_a_slot():
    """Each of 90 users shows one of three sellers, with chances of a half, a third and a sixth."""
    offsets = np.arange(91) * 3
    choices = np.arange(270).reshape(90, 3, 1)
    sellers = np.tile(np.arange(3, dtype=np.uint32), 90)
    chances = np.tile([1 / 2, 1 / 3, 1 / 6], 90)
    drawn = draw_evenly(choices, offsets, sellers, chances, np.ones(3))
    assert (drawn[:, 0] // 3 == np.arange(90)).all()
    surplus = np.eye(3)[sellers[drawn[:, 0]]] - chances.reshape(90, 3)
    assert np.abs(surplus.cumsum(axis=0)).max() < 1


def test_the_baselines_see_the_scores_of_guests(market):
    user = pl.col("user_id")
    candidates = market.candidates.with_columns(
        request_id=user, user_id=pl.when(user > 99).then(user)
    )
    view = view_of(candidates, market)
    assert view.candidates.values[view.candidates.lists.offsets[:-1]].min() > 0


def test_with_a_history_targets_is_also_swept_on_the_baselines_inputs(swept, market):
    arguments = {"test": market.test, "each": "seller", "step": 0.5, "until_loss": 0.9}
    curve = er.tradeoff(market.candidates, market.items, history=market.ratings, **arguments).curve
    ndcg = dict(curve.filter(setting=0.5).select("method", "ndcg").rows())
    without = dict(swept.curve.filter(setting=0.5).select("method", "ndcg").rows())
    assert ndcg["targets"] != pytest.approx(without["targets"])
    ndcg["targets"] = ndcg.pop("targets-scores")
    assert ndcg == pytest.approx(without)


def test_the_command_draws_the_view(cli, market_folder):
    tables = "candidates.csv", "--items", "items.csv", "--test", "test.csv"
    ran = cli("tradeoff", *tables, "--each", "seller", "--methods", "fairrec", "-o", "out")
    assert ran.status == 0, ran.err
    assert "guarantee" in pl.read_csv("out/at_loss.csv").columns
    assert (market_folder / "out/tradeoff.png").stat().st_size


@pytest.mark.filterwarnings("ignore:Inserts are unmatched")
def test_figures_over_all_sellers_and_inserts_equal_plain_joins():
    market = Marketplace(n_users=300, n_items=200, candidates_per_user=15, seed=1)
    tables = {"history": market.ratings, "keep_top": 5}
    sweep = {"test": market.test, "each": "item_id", "inserts": 2, "step": 0.4, "losses": 0.001}
    curve = er.tradeoff(market.candidates, market.items, methods="targets", **sweep, **tables).curve
    found = curve.filter(setting=0.4).row(0, named=True)

    method = er.Targets(each={"item_id": 0.4}, inserts=2)
    reranker = er.Reranker(market.items, method=method, **tables).fit(market.candidates)
    lists = reranker.rerank(market.candidates)
    slots = market.items.join(lists["item_id"].value_counts(), "item_id", "left")["count"]
    parts = slots.fill_null(0).to_numpy() * len(market.items) / len(lists)
    assert found["guarantee_of_all"] == pytest.approx(np.quantile(parts, 0.05))
    assert curve["never_shown_of_all"][0] > curve["never_shown"][0]

    test = market.test.select("user_id", "item_id").unique()
    inserts = lists.filter("inserted")
    by_chance = inserts.join(test, "user_id").join(test, "item_id").height / len(test)
    assert found["inserts"] == len(inserts) > 0
    assert found["insert_hits"] == len(inserts.join(test, ["user_id", "item_id"]))
    assert found["insert_hits_by_chance"] == pytest.approx(by_chance)
