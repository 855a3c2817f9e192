"""The service marks inserts in its answer, its counts and its log."""

import asyncio

import polars as pl
from inserts import USERS, InsertJob

from evenrank.serve.messages import RerankRequest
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
