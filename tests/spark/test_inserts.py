"""Spark inserts what one machine does."""

from inserts import InsertJob, K, by_user
from spark.checks import down

from evenrank.spark import fit, rerank


def test_the_lists_are_those_of_one_machine(up):
    job = InsertJob.random(3, text=True, measure="slots", max_user_loss=None)
    local = job.fitted()
    expected = local.rerank(job.candidates).sort("user_id", "rank")
    assert expected["inserted"].any()
    candidates = up(job.candidates)
    assert down(rerank(candidates, local, partitions=2)).sort("user_id", "rank").equals(expected)
    settings = job.settings() | {"history": up(job.history)}
    fitted = fit(candidates, job.items, k=K, partitions=2, **settings)
    lists = down(rerank(candidates, fitted, history=up(job.history), partitions=2))
    assert by_user(lists) == by_user(expected)
