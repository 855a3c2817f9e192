"""Planted disparities are found, and with none planted alarms are rare. `-rP` shows the counts."""

import numpy as np
import polars as pl
import pytest
from hypothesis import settings
from scipy import stats

from evenrank.audit.results import audit_lists, audit_ratings
from evenrank.datasets import Marketplace

RUNS = settings().max_examples // 3
MARKET = Marketplace(n_users=400, n_items=400, candidates_per_user=40, seed=3)
PROTECT = {"size": ["small"], "country": ["KE", "CA", "DE"]}


def labelled(random, owners):
    """Labels drawn by lot for each owner."""
    countries = random.choice(["KE", "CA", "DE", "US"], 400, p=[0.1, 0.1, 0.2, 0.6])
    sizes = np.where(random.permutation(400) < 120, "small", "large")
    return MARKET.items.select("item_id", "seller", size=sizes[owners], country=countries[owners])


def by_item(seed, planted, baseline="catalogue"):
    random = np.random.default_rng(seed)
    items = labelled(random, np.arange(400))
    small = (items["size"] == "small").to_numpy()[MARKET.candidates["item_id"]]
    kept = MARKET.candidates.filter(~small | (random.random(len(small)) >= planted))
    more = {"test": MARKET.test} if baseline == "demand" else {"candidates": MARKET.candidates}
    return audit_lists(kept, items, k=10, protect=PROTECT, baseline=baseline, **more).groups


def by_demand(seed, planted):
    return by_item(seed, planted, "demand")


def by_best_group(seed, planted):
    return by_item(seed, planted, "best-group")


def by_seller(seed, _):
    sellers = MARKET.items["seller"].rank("dense").to_numpy()
    items = labelled(np.random.default_rng(seed), sellers)
    protect = {name: list({*values} & {*items[name]}) for name, values in PROTECT.items()}
    return audit_lists(MARKET.candidates, items, k=10, protect=protect).groups


def against_a_policy(seed, planted):
    """Each user favours one kind of item at random, so their slots are not independent."""
    random, kinds = np.random.default_rng(seed), np.arange(200) % 4
    keys = 2 * (kinds == random.integers(4, size=(300, 1))) + random.gumbel(size=(300, 200))
    picks = np.argsort(-keys - np.log(1 - planted * (kinds == 0)))[:, :10].ravel()
    lists = pl.DataFrame(
        {"user_id": np.arange(3_000) // 10, "item_id": picks, "rank": np.arange(3_000) % 10}
    )
    items = pl.DataFrame({"item_id": np.arange(200), "size": np.array(["small", *"abc"])[kinds]})
    return audit_lists(lists, items, baseline={"size": {"small": 0.25, "a": 0.25}}).groups


def of_arms(seed, _):
    """One policy under two names, with few clicks, and labels drawn by lot."""
    random = np.random.default_rng(seed)
    arms = random.choice(["a", "b"], 400, p=[0.8, 0.2])[MARKET.candidates["user_id"]]
    log = MARKET.candidates.with_columns(policy=arms, click=random.random(len(arms)) < 0.005)
    items = labelled(random, np.arange(400))
    audit = audit_lists(log, items, k=10, protect=PROTECT, arm={"policy": "a"})
    both = pl.concat([audit.arms, audit.groups], how="diagonal_relaxed")
    return both.select(pl.selectors.ends_with("verdict")).unpivot().rename({"value": "verdict"})


def of_users(seed, _):
    users = MARKET.users.with_columns(pl.col("user_id").shuffle(seed))
    audit = audit_lists(
        MARKET.candidates,
        MARKET.items,
        k=10,
        protect={"seller_size": "small"},
        users=users,
        by=["gender", "age"],
        test=MARKET.test,
    )
    both = pl.concat([audit.user_classes, audit.user_groups], how="diagonal")
    return both.unpivot(["ndcg_verdict", "exposure_verdict"], value_name="verdict")


def of_say(seed, planted):
    """A platform's weights: most raters count fully, and a few hardly at all."""
    users = MARKET.users.with_columns(pl.col("user_id").shuffle(seed))
    muted = np.random.default_rng(seed).random(400) < 0.1
    weight = (1 - 0.9 * pl.lit(muted)) * (1 - planted * (pl.col("age") == "18-24"))
    audit = audit_ratings(
        MARKET.ratings,
        users=users,
        by=["gender", "age"],
        weights=users.select("user_id", weight=weight),
        attacks=False,
    )
    return pl.concat([audit.classes.rename({"class": "value"}), audit.groups], how="diagonal")


@pytest.mark.parametrize(
    "audit",
    [by_item, by_demand, by_best_group, by_seller, against_a_policy, of_arms, of_users, of_say],
)
def test_false_alarms_stay_at_the_stated_rate(audit):
    alarms = sum(audit(seed, 0)["verdict"].is_in(["lower", "higher"]).any() for seed in range(RUNS))
    print(f"{alarms} of {RUNS} audits raised a false alarm")
    # The audit promises at most 5%. One that used all of it would fail one set of seeds in 50.
    assert stats.binomtest(alarms, RUNS, 0.05, alternative="greater").pvalue > 0.02


@pytest.mark.parametrize(
    ("audit", "planted", "value"),
    [
        (by_item, 0.9, "small"),
        (by_demand, 0.9, "small"),
        (by_best_group, 0.9, "small"),
        (against_a_policy, 0.4, "small"),
        (of_say, 0.3, "18-24"),
    ],
)
def test_a_planted_disparity_is_found(audit, planted, value):
    runs = RUNS // 4
    found = sum(
        audit(seed, planted).filter(value=value)["verdict"].item() == "lower"
        for seed in range(runs)
    )
    print(f"found in {found} of {runs} audits")
    assert found >= 0.8 * runs  # The customary power of a test.
