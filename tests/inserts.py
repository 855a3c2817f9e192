"""Random jobs in which many sellers have no candidate, and what every insert must obey."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

import evenrank as er

USERS, ITEMS, OFFERED, SELLERS, K = 30, 90, 30, 24, 6


class InsertJob(NamedTuple):
    items: pl.DataFrame
    history: pl.DataFrame
    candidates: pl.DataFrame
    method: er.Targets
    guards: dict

    @classmethod
    def random(cls, seed, *, text=False, **method):
        random = np.random.default_rng(seed)

        def one_of(*choices):
            return choices[random.integers(len(choices))]

        items = pl.DataFrame(
            {
                "item_id": range(ITEMS),
                "seller": np.arange(ITEMS) * SELLERS // ITEMS,
                "category": random.choice(["book", "toy", "tool"], ITEMS),
                "in_stock": random.random(ITEMS) < 0.8,
            }
        )
        had = [(user, item) for user in range(1, USERS) for item in random.choice(ITEMS - 5, 15)]
        rows = [
            (user, int(item), 1 + 0.37 * place)
            for user in range(USERS)
            for place, item in enumerate(random.choice(OFFERED, one_of(3, K, 14, 14), False))
        ]
        tables = [
            items,
            pl.DataFrame(had, ["user_id", "item_id"], orient="row"),
            pl.DataFrame(rows, ["user_id", "item_id", "score"], orient="row"),
        ]
        if text:
            tables = [each.with_columns(item_id=pl.format("sku-{}", "item_id")) for each in tables]
        drawn = {
            "each": {"seller": one_of(0.2, 0.5, 1)},
            "inserts": one_of(1, 2, 3),
            "measure": one_of("slots", "exposure"),
            "max_user_loss": one_of(None, None, 0.3),
        }
        guards = {
            "keep_top": one_of(0, 2, 4),
            "min_relevance": one_of(0, 0.4),
            "available": "in_stock",
            "caps": one_of(None, {"seller": 1}, {"seller": 2, "category": 3}),
        }
        return cls(*tables, er.Targets(**drawn | method), guards)

    def settings(self):
        return {"history": self.history, "method": self.method, **self.guards}

    def fitted(self):
        return er.Reranker(self.items, **self.settings()).fit(self.candidates, K)

    def had(self, user):
        return self.history.filter(user_id=user)["item_id"].to_list()

    def request(self, user):
        rows = self.candidates.filter(user_id=user)
        return user, rows["item_id"].to_list(), rows["score"].to_list()

    def check(self, user, listed, *, shown=(), exclude=()):
        """Gives the list's inserts."""
        features = self.items.rows_by_key("item_id", named=True, unique=True)
        offered = self.request(user)[1]
        inserts = [item for item in listed if item not in offered]
        assert len(set(listed)) == len(listed) <= K
        assert len(inserts) <= self.method.inserts
        assert listed[len(listed) - len(inserts) :] == inserts
        assert all(features[item]["in_stock"] for item in inserts)
        assert not {*inserts} & {*self.had(user), *shown, *exclude}
        for feature, most in (self.guards["caps"] or {}).items():
            used = Counter(features[item][feature] for item in {*listed, *shown})
            assert all(used[features[item][feature]] <= most for item in inserts)
        best = [
            item
            for item in reversed(offered)
            if features[item]["in_stock"] and item not in (*shown, *exclude)
        ][: self.guards["keep_top"]]
        assert listed[: len(best)] == best
        return inserts


def by_user(lists):
    return [lists.filter(user_id=user).sort("rank")["item_id"].to_list() for user in range(USERS)]
