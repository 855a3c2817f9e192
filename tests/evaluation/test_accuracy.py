import numpy as np
import polars as pl
import pytest
from sklearn.metrics import ndcg_score

import evenrank as er


def test_each_request_is_scored_and_a_user_with_no_list_counts_once():
    requests = [(1, [0, 1]), (None, [0, 1]), (2, [2, 3]), (1, [3, 0]), (9, [0, 1]), (1, [2, 3])]
    rows = [
        (user, request, item, rank)
        for request, (user, items) in enumerate(requests)
        for rank, item in enumerate(items, 1)
    ]
    log = pl.DataFrame(rows, ["user_id", "request_id", "item_id", "rank"], orient="row")
    wanted = {1: [0], 2: [1, 3], 3: [0]}
    test = pl.DataFrame({"user_id": [1, 2, 2, 3], "item_id": [0, 1, 3, 0]})
    metrics = er.evaluate_lists(log, test=test)

    def expected(user, items):
        scores = np.zeros(4)
        scores[items] = [2, 1]
        return ndcg_score([np.isin(range(4), wanted[user])], [scores], k=2)

    by_sklearn = [expected(*each) if each[0] in wanted else None for each in requests]
    assert metrics.per_user["ndcg"].to_list() == pytest.approx(by_sklearn)
    assert metrics.overall["ndcg"] == pytest.approx(sum(filter(None, by_sklearn)) / 5)
