"""Random jobs with guards, and a plain statement of what each guard promises."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

USERS, ITEMS, UNKNOWN, WIDTH, K = 12, 40, 4, 16, 6


class GuardedJob(NamedTuple):
    items: pl.DataFrame
    history: pl.DataFrame
    ids: np.ndarray
    scores: np.ndarray
    guards: dict
    cap: int | None

    @classmethod
    def random(cls, seed, **guards):
        random = np.random.default_rng(seed)
        items = pl.DataFrame(
            {
                "item_id": range(ITEMS),
                "size": np.where(np.arange(ITEMS) % 3, "big", "small"),
                "seller": random.integers(6, size=ITEMS),
                "in_stock": random.random(ITEMS) < 0.8,
            }
        )
        had = [(user, item) for user in range(1, USERS) for item in random.choice(ITEMS + 1, 8)]
        ids = [random.choice(ITEMS + UNKNOWN, WIDTH, replace=False) for _ in range(USERS)]
        drawn = {
            "keep_top": int(random.choice([0, 1, 3, K + 1])),
            "min_relevance": float(random.choice([0, 0.2, 0.6])),
            "available": [None, "in_stock"][random.integers(2)],
            "unseen": bool(random.integers(2)),
        }
        history = pl.DataFrame(had, ["user_id", "item_id"], orient="row")
        # Evenly spread, so that none is taken for a pin or a mask.
        scores = 1 + random.permuted(np.tile(np.arange(WIDTH), (USERS, 1)), axis=1) * 0.37
        cap = [None, 2][random.integers(2)]
        return cls(items, history, np.array(ids), scores, drawn | guards, cap)

    def settings(self):
        caps = {"seller": self.cap} if self.cap else None
        return {"protect": {"size": "small"}, "history": self.history, "caps": caps, **self.guards}

    def table(self):
        users = np.arange(USERS).repeat(WIDTH)
        columns = {"user_id": users, "item_id": self.ids.ravel(), "score": self.scores.ravel()}
        return pl.DataFrame(columns)

    def had(self, user):
        return self.history.filter(user_id=user)["item_id"].to_list()

    def allowed(self, user):
        """The user's scores by item, best first, without what the guards remove."""
        in_stock = set(self.items.filter("in_stock")["item_id"])
        seen = self.had(user) if self.guards["unseen"] else []
        return {
            item: score
            for score, item in sorted(zip(self.scores[user], self.ids[user], strict=True))[::-1]
            if item not in seen and (item in in_stock or not self.guards["available"])
        }

    def check(self, lists):
        """`lists` has the items of each user in turn."""
        seller = dict(self.items.select("item_id", "seller").rows())
        for user, shown in zip(range(USERS), lists, strict=True):
            scores = self.allowed(user)
            order = list(scores)
            kept = min(self.guards["keep_top"], K)
            assert set(shown) <= set(order)
            assert shown[:kept] == order[:kept]

            def fits(item, before):
                used = Counter(map(seller.get, before))
                return self.cap is None or used[seller.get(item)] < self.cap

            assert all(fits(shown[at], shown[:at]) for at in range(kept, len(shown)))
            assert len(shown) == K or not any(fits(each, shown) for each in {*order} - {*shown})
            least, best = min(scores.values()), max(scores.values())
            for at, item in enumerate(shown):
                if scores[item] - least < self.guards["min_relevance"] * (best - least) - 1e-9:
                    # It may pass only those that a cap refused.
                    passed = set(order[: order.index(item)]) - set(shown[:at])
                    assert not any(fits(each, shown[:at]) for each in passed)


def by_user(lists):
    return [lists.filter(user_id=user).sort("rank")["item_id"].to_list() for user in range(USERS)]
