"""The guards hold on Spark, for its own fits and for a policy from one machine."""

import pytest
from guards import GuardedJob, K, by_user
from spark.checks import down

import evenrank as er
from evenrank.spark import fit, rerank

ALL = {"keep_top": 2, "min_relevance": 0.2, "available": "in_stock", "unseen": True}
FLOORS = er.Targets(floors={"size": {"small": 0.9}})


@pytest.mark.parametrize(
    ("seed", "guards", "method"),
    [(0, ALL, FLOORS), (1, ALL, er.OFAiR(relevance_weight=0.2)), (2, {}, FLOORS), (3, {}, None)],
)
def test_each_guard_holds(up, seed, guards, method):
    job = GuardedJob.random(seed, **guards)
    settings = job.settings() | {"method": method}
    lists = by_user(down(rerank(up(job.table()), job.items, k=K, partitions=2, **settings)))
    job.check(lists)
    local = er.Reranker(job.items, **settings).fit(job.table(), K)
    assert lists == by_user(local.rerank(job.table()))


def test_a_policy_without_the_raw_history_takes_it_or_refuses(up):
    job = GuardedJob.random(4, **ALL)
    candidates = up(job.table())
    fitted = fit(candidates, job.items, method=FLOORS, k=K, **job.settings())
    with pytest.raises(er.InputError, match="Give history"):
        rerank(candidates, fitted)
    job.check(by_user(down(rerank(candidates, fitted, history=up(job.history), partitions=2))))
    job.check(by_user(down(rerank(candidates, er.Reranker(job.items, **job.settings()), k=K))))
