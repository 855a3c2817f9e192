"""The service marks inserts in its answer, its counts and its log."""

import asyncio

import polars as pl
import pytest
from inserts import USERS, InsertJob

import evenrank as er
from evenrank.serve.messages import RerankRequest
from evenrank.serve.metrics import Metrics
from evenrank.serve.service import Service
from evenrank.serve.settings import ServiceSettings


def test_inserts_are_marked_and_a_request_can_limit_them(tmp_path):
    job = InsertJob.random(1, text=True)
    job.fitted().save(path := tmp_path / "policy.evenrank")
    service = Service(ServiceSettings(path=path, log=tmp_path / "shown.jsonl", say=print))

    def ask(user, **more):
        _, ids, scores = job.request(user)
        body = {"item_ids": ids, "scores": scores, "history": job.had(user), **more}
        answer = asyncio.run(service.answer(None, RerankRequest(user_id=user, **body)))
        inserts = job.check(user, answer["item_ids"])
        assert [item in inserts for item in answer["item_ids"]] == answer["inserted"]
        return inserts

    inserts = [item for user in range(USERS) for item in ask(user)]
    assert inserts
    assert not any(ask(user, inserts=False) for user in range(USERS))
    assert not any(ask(user, within={"category": "none such"}) for user in range(USERS))
    assert service.counts()["policy", "", "inserts"] == len(inserts)
    logged = pl.read_ndjson(tmp_path / "shown.jsonl").filter("inserted")
    assert logged["item_id"].to_list() == inserts
    assert logged["original_rank"].count() == 0


def test_metrics_give_the_stated_floors_where_slots_are_too_few(tmp_path):
    """The last slots are half of all, and 18 of the 20 items ask for nine tenths.

    The only candidates that can move are worth 0, and so is the bound on any lists.
    """
    candidates = pl.DataFrame({"user_id": sorted([*range(200)] * 2), "item_id": [0, 1] * 200})
    method = er.Targets(each={"item_id": 1}, inserts=1)
    reranker = er.Reranker(pl.DataFrame({"item_id": range(20)}), method=method, keep_top=1)
    reranker.fit(candidates.with_columns(score=-pl.col("item_id")), k=2)
    assert reranker.policy.learned.ration < 1
    reranker.save(path := tmp_path / "policy.evenrank")
    families = Metrics(Service(ServiceSettings(path=path, say=print))).collect()
    [targets] = [each.samples for each in families if each.name == "evenrank_constraint_target"]
    assert [sample.value for sample in targets] == pytest.approx([0.05] * 20)
