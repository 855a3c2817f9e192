"""Ceilings, floors for every seller, exposure, several lengths, logs, and single requests."""

import numpy as np
import polars as pl
import pytest
from bounds import PROMISED_GAP, SOLVER_TOLERANCE, one_list, standard_error
from hypothesis import example, given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from reranking.cases import fitted_lists, memberships, random_batch, targets
from scipy import sparse
from scipy.optimize import linprog

import evenrank as er

SMALL = {"seller_size": "small"}
DISCOUNT = 1 / (pl.col("rank") + 1).log(2)


def shares_of(lists, catalogue, measure="slots"):
    weights = lists.select(DISCOUNT).to_series().to_numpy() if measure == "exposure" else None
    return np.average(memberships(lists, catalogue), axis=0, weights=weights)


@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 5, 30, 120]),
    st.sampled_from(["real", "ranks", "equal", "heavy"]),
    st.sampled_from([None, {"seller": 2}, {"seller": 2, "c": 4}]),
    st.sampled_from(["slots", "exposure"]),
    st.sampled_from([0.1, 1.0]),
)
@example(72723, 2, "ranks", None, "slots", 1.0)  # The best prices leave both lists exactly tied.
def test_floors_and_ceilings_from_real_lists_are_met(seed, users, scores, caps, measure, noise):
    catalogue, candidates = random_batch(seed, users, scores, width=16)
    random = np.random.default_rng(seed)
    tilt = memberships(candidates, catalogue) @ [0.3, 0.3, 0.2, -0.4]
    tilted = candidates.with_columns(score=tilt + noise * random.random(len(candidates)))
    proof = fitted_lists(catalogue, tilted, er.Boost(relevance_weight=1), caps=caps)
    any_, a, b, c = shares_of(proof, catalogue, measure)
    # A floor on exposure at the very edge may be refused, and the docs ask for a little slack.
    slack = 1e-5 * (measure == "exposure")
    method = er.Targets(
        share=max(any_ - slack, 0),
        at_least={"a": {"yes": max(a - slack, 0)}, "b": {"yes": max(b - slack, 0)}},
        at_most={"c": {"yes": min(c + slack, 1)}},
        measure=measure,
    )
    lists = fitted_lists(catalogue, candidates, method, caps=caps)
    got = shares_of(lists, catalogue, measure)
    assert (got[:3] >= np.array([any_, a, b]) - slack - 1e-12).all()
    assert got[3] <= c + slack + 1e-12
    for feature, most in (caps or {}).items():
        assert (
            lists.join(catalogue, "item_id").group_by("user_id", feature).len()["len"].max() <= most
        )


def linear_bound(candidates, weights, rows, least):
    """The most that any fractional lists are worth, with an unknown for each candidate and slot."""
    above_worst = pl.col("score") - pl.col("score").min()
    worth = candidates.select((above_worst / above_worst.max().sqrt()).over("user_id"))[:, 0]
    size, k, users = len(candidates), len(weights), candidates["user_id"].to_numpy()
    by_user = sparse.coo_array((np.ones(size), (users, np.arange(size))))
    once = sparse.kron(sparse.eye_array(size), np.ones((1, k)))
    result = linprog(
        -np.kron(worth, weights),
        sparse.vstack([-sparse.kron(sparse.coo_array(rows), weights[None]), once]),
        np.append(-least, np.ones(size)),
        sparse.kron(by_user, sparse.eye_array(k)),
        np.ones(by_user.shape[0] * k),
    )
    return -result.fun, candidates.with_columns(worth=worth)


@pytest.mark.parametrize("measure", ["slots", "exposure"])
def test_the_objective_is_within_a_thousandth_of_the_lp_bound(measure):
    catalogue, candidates = random_batch(1, 500, width=12)
    weights = 1 / np.log2(np.arange(3) + 2) if measure == "exposure" else np.ones(3)
    method = er.Targets(
        share=0.5, at_most={"c": {"yes": 0.15}}, each={"seller": 0.97}, measure=measure
    )
    sellers = catalogue["seller"].to_numpy()
    has = memberships(candidates, catalogue).T
    rows = np.vstack([has[0], -1.0 * has[3], np.eye(12)[sellers[candidates["item_id"]]].T])
    least = np.array([0.5, -0.15, *(0.97 * np.bincount(sellers) / 200)]) * 500 * weights.sum()
    bound, worth = linear_bound(candidates, weights, rows, least)
    lists = fitted_lists(catalogue, candidates, method, k=3)
    chosen = worth.join(lists, ["user_id", "item_id"], "left", maintain_order="left")
    weight = np.append(0, weights)[chosen["rank"].fill_null(0)]
    assert (rows @ weight >= least - 1e-9).all()
    reached = weight @ chosen["worth"].to_numpy()
    assert (1 - PROMISED_GAP) * bound <= reached <= bound + SOLVER_TOLERANCE


def test_every_seller_gets_its_floor_or_is_listed(market):
    rare = market.items["seller"].value_counts().sort("count", "seller")["seller"][-1]
    sold = market.candidates.join(market.items, "item_id", maintain_order="left")
    candidates = sold.filter((pl.col("seller") != rare) | (pl.col("user_id") < 3))
    reranker = er.Reranker(market.items, method=er.Targets(each={"seller": 0.5})).fit(candidates)
    got = dict(
        reranker.rerank(candidates).join(market.items, "item_id")["seller"].value_counts().rows()
    )
    offered = market.items.filter(pl.col("seller").is_in(candidates["seller"].implode()))
    short = {
        f"seller={seller}": got.get(seller, 0) / 6_000
        for seller, items in market.items["seller"].value_counts().rows()
        if got.get(seller, 0) < 0.5 * 6_000 * items / len(offered)
    }
    assert dict(reranker.shortfalls.select("value", "after").rows()) == pytest.approx(short)
    offers = candidates.filter(seller=rare)["user_id"].unique_counts()
    assert got[rare] == offers.clip(upper_bound=10).sum()
    assert f"seller={rare}" in short
    # A floor is given up only at the highest price.
    assert set(reranker.shortfalls["price"]) == {reranker.prices["price"].max()} == {3}


def test_best_effort_floors_respect_each_users_bound(market):
    def worst_loss(**settings):
        reranker = er.Reranker(market.items, method=er.Targets(each={"item_id": 0.6}, **settings))
        summary = reranker.fit(market.candidates).rerank_with_summary(market.candidates).summary
        best_effort = summary["fit"]["best_effort"]
        assert best_effort["never_shown_after"] < best_effort["never_shown_before"]
        return summary["user_loss"]["most"]

    assert worst_loss(max_user_loss=0.1) <= 0.1 < worst_loss()


def test_a_ceiling_out_of_reach_gives_a_proved_least():
    catalogue, candidates = random_batch(3, 100, width=6)
    others = 6 - memberships(candidates, catalogue)[:, 3].reshape(100, -1).sum(axis=1)
    least = np.maximum(5 - others, 0).sum() / 500
    with pytest.raises(er.InputError, match=f"ceiling of 1.00% .* at least {least:.2%}"):
        fitted_lists(catalogue, candidates, er.Targets(at_most={"c": {"yes": 0.01}}))
    with pytest.raises(er.InputError, match="floors and ceilings for a=yes, a=yes cannot"):
        fitted_lists(
            catalogue,
            candidates,
            er.Targets(at_least={"a": {"yes": 0.14}}, at_most={"a": {"yes": 0.1}}),
        )


def test_several_lengths_and_those_between(market):
    reranker = er.Reranker(market.items, protect=SMALL, method=er.Targets(share=0.3))
    reranker.fit(market.candidates, k=[5, 24])
    assert reranker.prices["k"].to_list() == [5, 24]
    shares = {
        k: reranker.rerank_with_summary(market.candidates, k).summary["share"]["after"]
        for k in (5, 10, 24)
    }
    for k in (5, 24):
        assert 0.3 <= shares[k] < 0.3 + one_list(market.n_users)
    # A length that was not fitted is to be as near as chance would leave a new batch.
    assert shares[10] == pytest.approx(0.3, abs=3 * standard_error(0.3, 10 * market.n_users))
    with pytest.raises(er.InputError, match="k=5 to 24, not 25"):
        reranker.rerank(market.candidates, 25)


@pytest.fixture(scope="module")
def log(market):
    """User u asks 1 + u % 4 times, each time among some of their candidates."""
    random = np.random.default_rng(0)
    parts = [
        market.candidates.filter(
            pl.col("user_id") % 4 >= turn, random.random(len(market.candidates)) < 0.8
        ).with_columns(request_id=pl.format("{}-{}", "user_id", pl.lit(turn)))
        for turn in range(4)
    ]
    return pl.concat(parts)


WHOLE_POLICY = er.Targets(
    share=0.25, at_most={"country": {"US": 0.36}}, each={"seller": 0.25}, measure="exposure"
)


@pytest.mark.parametrize("with_users", [True, False])
def test_a_log_one_request_and_a_saved_policy_agree(market, log, with_users, tmp_path):
    log = log if with_users else log.drop("user_id")
    reranker = er.Reranker(
        market.items, protect=SMALL, history=market.ratings, caps={"seller": 2}, method=WHOLE_POLICY
    )
    lists = reranker.fit(log, k=[5, 24]).rerank(log)
    assert lists.columns == ["user_id"] * with_users + [
        "request_id",
        "item_id",
        "rank",
        "original_score",
    ]
    assert len(lists) == 5 * 1_500
    metrics = er.evaluate_lists(lists, items=market.items, protect=SMALL)
    # Exposure past the floor costs its price, and the fit may lose only so much of its objective.
    fit = reranker.rerank_with_summary(log).summary["fit"]
    spare = PROMISED_GAP * fit["objective"] / (fit["floors"][0]["price"] * fit["total"])
    assert 0.25 <= metrics.overall["exposure"] < 0.25 + spare
    assert len(metrics.per_user) == 1_500
    reranker.save(tmp_path / "policy")
    loaded = er.Reranker.load(tmp_path / "policy")
    assert loaded.method == WHOLE_POLICY
    assert_frame_equal(loaded.prices, reranker.prices)
    assert_frame_equal(loaded.with_items(market.items.reverse()).rerank(log), lists)
    singles = [
        loaded.rerank_one(own["user_id"][0] if with_users else None, own["item_id"], own["score"])[
            0
        ]
        for own in log.partition_by("request_id")
    ]
    assert np.ravel(singles).tolist() == lists["item_id"].to_list()


def test_lists_that_no_prices_give_are_saved_with_the_policy(tmp_path):
    """One slot for each of two values takes the middling item, which no prices can favour."""
    items = pl.DataFrame({"item_id": range(4), "a": list("yynn"), "b": list("ynyn")})
    candidates = pl.DataFrame({"user_id": 1, "item_id": range(4), "score": [0.9, 0.1, 0.2, 1.0]})
    method = er.Targets(at_least={"a": {"y": 0.5}, "b": {"y": 0.5}}, at_most={"a": {"y": 0.5}})
    twice = pl.concat(
        [candidates, candidates.with_columns(user_id=pl.lit(2, pl.Int32))], how="vertical_relaxed"
    )
    reranker = er.Reranker(items, method=method).fit(twice, k=1)
    reranker.save(tmp_path / "policy")
    lists = er.Reranker.load(tmp_path / "policy").rerank(twice)
    assert sorted(lists["item_id"]) == [0, 3]


@pytest.fixture(
    scope="module",
    params=[er.Boost(), er.OFAiR(), er.FairTopK(), WHOLE_POLICY],
    ids=lambda method: method.name,
)
def capped(request, market):
    arguments = {"protect": SMALL, "history": market.ratings, "caps": {"seller": 2}}
    return er.Reranker(market.items, method=request.param, **arguments).fit(market.candidates)


def requests(market, count=25):
    for own in market.candidates.partition_by("user_id")[:count]:
        yield own["user_id"][0], own["item_id"].to_list(), own["score"].to_list()


def test_page_two_repeats_nothing_and_keeps_the_caps(market, capped):
    seller = dict(market.items.select("item_id", "seller").rows())
    for user, ids, scores in requests(market):
        first = capped.rerank_one(user, ids, scores)[0].tolist()
        second, positions = capped.rerank_one(user, ids, scores, shown=first)
        both = [*first, *second.tolist()]
        assert len(set(both)) == 20
        assert second.tolist() == [ids[at] for at in positions]
        assert np.unique([seller[item] for item in both], return_counts=True)[1].max() <= 2
        rest = [each for each in zip(ids, scores, strict=True) if each[0] not in first]
        without = capped.rerank_one(user, *zip(*rest, strict=True))[0]
        assert capped.rerank_one(user, ids, scores, exclude=first)[0].tolist() == without.tolist()


def test_pins_lead_in_their_order_and_a_cap_can_be_lifted(market, capped):
    seller = market.items["seller"].mode()[0]
    own = market.items.filter(seller=seller)["item_id"].to_list()[:6]
    scores = [6, 5, 4, 3, 2, 1]
    assert len(capped.rerank_one(0, own, scores)[0]) == 2
    assert sorted(capped.rerank_one(0, own, scores, lift_caps="Seller")[0]) == sorted(own)
    ids, positions = capped.rerank_one(0, own, scores, pin=[own[5], "ad", own[2], own[4]])
    assert (ids.tolist(), positions.tolist()) == ([own[5], "ad", own[2], own[4]], [5, -1, 2, 4])
    assert own[5] not in capped.rerank_one(0, own, scores, pin=own[5:], exclude=own[5:])[0]
    with pytest.raises(er.InputError, match=r"no cap on 'seler'. Did you mean 'seller'"):
        capped.rerank_one(0, own, scores, lift_caps=["seler"])
    with pytest.raises(TypeError, match="Did you mean 'pin'"):
        capped.rerank_one(0, own, scores, pins=own)


@pytest.mark.parametrize(
    "method", [er.Boost(), er.OFAiR(), WHOLE_POLICY], ids=lambda method: method.name
)
def test_new_items_act_as_they_would_after_a_refresh(market, method):
    reranker = er.Reranker(market.items, protect=SMALL, caps={"seller": 2}, method=method)
    reranker.fit(market.candidates)
    twins = market.items.with_columns(pl.col("item_id") + 1_000)
    described = {row.pop("item_id"): row for row in twins.to_dicts()}
    # Fair shares stay as they were, since every seller's items double.
    refreshed = reranker.with_items(pl.concat([market.items, twins]))
    for user, ids, scores in requests(market):
        ids = [item + 1_000 * (item % 2) for item in ids]
        new = {item: described[item] for item in ids if item >= 1_000}
        found = reranker.rerank_one(user, ids, scores, new_items=new)[0]
        assert found.tolist() == refreshed.rerank_one(user, ids, scores)[0].tolist()


def test_a_new_seller_has_a_cap_of_its_own_and_numbers_fall_in_bins():
    items = pl.DataFrame({"item_id": [1, 2], "seller": ["a", "b"], "price": [5, 50]})
    reranker = er.Reranker(
        items, protect={"price": "<10"}, caps={"seller": 1}, bins={"price": [10]}
    )
    new = {7: {"seller": "x"}, 8: {"Seller": " X"}, 9: {"seller": "y", "price": 3}}
    found = reranker.rerank_one(0, [7, 8, 2, 9, 1], [10, 9.9, 9.8, 9.7, 1], 3, new_items=new)[0]
    assert found.tolist() == [9, 7, 2]
    with pytest.raises(er.InputError, match="no feature 'seler'"):
        reranker.rerank_one(0, [7], [1], new_items={7: {"seler": "x"}})


def test_explanations_name_what_moved_each_item(market):
    method = er.Targets(share=0.3, at_most={"country": {"US": 0.2}})
    reranker = er.Reranker(market.items, protect=SMALL, caps={"seller": 2}, method=method)
    lists = reranker.fit(market.candidates).rerank(market.candidates, explain=True)
    ranked = market.candidates.with_columns(was=pl.int_range(1, pl.len() + 1).over("user_id"))
    rows = lists.join(ranked, ["user_id", "item_id"]).join(market.items, "item_id")
    assert (rows["original_rank"] == rows["was"]).all()
    assert (rows["reason"].is_null() == (rows["rank"] == rows["was"])).all()
    up, down = (
        rows.filter(pl.col("rank") < pl.col("was")),
        rows.filter(pl.col("rank") > pl.col("was")),
    )
    assert set(up.filter(seller_size="small")["reason"]) == {"up: any protected value"}
    assert set(up.filter(pl.col("seller_size") != "small")["reason"]) == {
        "up: ceiling on country=US"
    }
    assert set(down.filter(country="US")["reason"]) == {"down: ceiling on country=US"}
    assert "down: made way for any protected value" in down["reason"]
    assert down["reason"].str.starts_with("down: ").all()
    capped = er.Reranker(market.items, caps={"seller": 1}).rerank(market.candidates, explain=True)
    assert set(capped["reason"]) == {None, "up: cap on seller"}


@pytest.mark.parametrize(
    "text",
    ["Seller;Share\n{0};2%\n{1};0,03\n", "feature,value,share\nseller,{0},0.02\nseller,{1},0.03\n"],
)
def test_the_command_takes_a_whole_policy(market, market_folder, cli, text):
    sellers = market.items["seller"].value_counts().sort("count", "seller")["seller"][-12:-10]
    (market_folder / "floors.csv").write_text(text.format(*sellers))
    ran = cli(
        *("rerank", "candidates.csv", "--items", "items.csv", "--at-most", "country=US:30%"),
        *("--each", "seller=0.25", "--floors", "floors.csv", "-k", "10,5", "--explain"),
        *("--shortfalls-out", "short.csv", "-o", "lists.csv"),
    )
    assert ran.status == 0, ran.err
    assert "for a ceiling of 30.00%" in ran.err
    lists = pl.read_csv("lists.csv").join(market.items, "item_id")
    assert (lists["rank"].max(), "reason" in lists.columns) == (10, True)
    assert (lists["country"] == "US").mean() <= 0.3
    assert (lists["seller"] == sellers[0]).mean() >= 0.02
    assert (lists["seller"] == sellers[1]).mean() >= 0.03
    assert pl.read_csv("short.csv").columns == ["k", "value", "floor", "before", "after", "price"]


def test_prices_alone_meet_many_overlapping_floors():
    random, users = np.random.default_rng(0), 4_000
    tags = [random.choice(200, 5, replace=False).tolist() for _ in range(2_000)]
    items = pl.DataFrame({"item_id": range(len(tags)), "tag": tags})
    ids = np.concatenate([random.choice(len(tags), 60, replace=False) for _ in range(users)])
    scores = random.normal(size=len(tags))[ids] + random.normal(size=len(ids))
    batch = pl.DataFrame({"user_id": np.arange(users).repeat(60), "item_id": ids, "score": scores})

    def shares(lists):
        slots = lists.join(items, "item_id")["tag"].explode().to_numpy()
        return np.bincount(slots, minlength=200) / len(lists)

    top = batch.sort("score", descending=True).group_by("user_id").head(10)
    floors = 1.1 * np.minimum(shares(top), 0.022)
    method = er.Targets(at_least={"tag": dict(enumerate(floors.tolist()))})
    reranker = er.Reranker(items, method=method).fit(batch)
    assert (shares(reranker.rerank(batch)) >= floors - 1e-9).all()
    assert reranker.policy.learned.reports[0]["lists_kept_whole"] == 0


def test_floors_in_exposure_with_no_slack_at_the_edge_of_reach():
    catalogue, candidates = random_batch(42, 120, "ranks", width=16)
    tilted = candidates.with_columns(
        score=memberships(candidates, catalogue) @ [3, 3, 2, 1]
        + pl.Series(np.random.default_rng(0).random(len(candidates)))
    )
    proof = fitted_lists(catalogue, tilted, er.Boost(relevance_weight=1))
    floors = shares_of(proof, catalogue, "exposure")
    lists = fitted_lists(catalogue, candidates, targets(floors.tolist(), measure="exposure"))
    assert (shares_of(lists, catalogue, "exposure") >= floors - 1e-11).all()


def test_sellers_that_compete_for_few_lists_end_near_the_bound():
    random, sellers = np.random.default_rng(1), 3_000
    appeal = np.exp(random.normal(size=3 * sellers))
    ids = random.choice(len(appeal), (sellers, 100), p=appeal / appeal.sum()).ravel()
    scores = (appeal[ids] * random.lognormal(size=len(ids))) ** 0.3
    batch = pl.DataFrame(
        {"user_id": np.arange(sellers).repeat(100), "item_id": ids, "score": scores}
    )
    owners = np.append(np.arange(sellers), random.integers(sellers, size=2 * sellers))
    items = pl.DataFrame({"item_id": range(len(owners)), "seller": owners})
    reranker = er.Reranker(items, method=er.Targets(each={"seller": 0.6})).fit(batch)
    report = reranker.policy.learned.reports[0]
    assert report["gap_to_bound"] < PROMISED_GAP
    assert report["lists_kept_whole"] == 0


def test_a_refusal_counts_the_floors_that_it_does_not_name():
    catalogue, candidates = random_batch(3, 100, width=60)
    catalogue = catalogue.with_columns(tag=pl.col("item_id") % 20)
    method = er.Targets(at_least={"tag": dict.fromkeys(range(20), 0.06)})
    with pytest.raises(er.InputError, match=r"cannot all be met together.* and 8 more\. Lower"):
        fitted_lists(catalogue, candidates, method)
