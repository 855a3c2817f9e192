"""Re-rank the output of `implicit`'s ALS, on generated data. Needs `pip install implicit`."""

import numpy as np
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import evenrank as er
from evenrank.datasets import Marketplace

market = Marketplace()  # Its ids are 0, 1, 2 and so on, as implicit's rows and columns are.
users, items = market.ratings["user_id"].to_numpy(), market.ratings["item_id"].to_numpy()
seen = csr_matrix((np.ones(len(users), np.float32), (users, items)))

with threadpool_limits(1, "blas"):
    model = AlternatingLeastSquares(factors=16, random_state=0)
    model.fit(seen, show_progress=False)
user_ids = np.arange(seen.shape[0])
item_ids, scores = model.recommend(user_ids, seen, N=200)

reranker = er.Reranker(
    market.items,
    protect={"seller_size": ["small"]},
    history=market.ratings,
    method=er.OFAiR(relevance_weight=0.8),
)
lists, _ = reranker.rerank_arrays(user_ids, item_ids, scores, k=10)

small = (market.items["seller_size"] == "small").to_numpy()
before, after = small[item_ids[:, :10]].mean(), small[lists].mean()
print(f"Small sellers' share: {before:.1%} before, {after:.1%} after")
