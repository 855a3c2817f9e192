"""The baseline recommender of the OFAiR paper: non-negative matrix factorisation."""

import warnings
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, Unpack

import numpy as np
import polars as pl

from evenrank.datasets.interactions import Interactions, read_interactions
from evenrank.datasets.splits import random_split
from evenrank.errors import InputError, check_count
from evenrank.evaluation import evaluate_lists
from evenrank.options import Option
from evenrank.progress import announce, track
from evenrank.recommender.top_items import best_unseen
from evenrank.tables.columns import ITEM, SCORE, USER
from evenrank.tables.frames import Frame, Source, keeps_kind
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import TableLike
from evenrank.tables.usage import checks_keywords

DEFAULT_FACTORS = 40
FACTORS_TRIED = (5, 10, 20, 40, 80)


class Tuned(NamedTuple, Generic[Frame]):
    """The best number of `factors`, and a table of the validation `ndcg` of each one `tried`."""

    factors: int
    tried: Frame


@keeps_kind
@checks_keywords
def recommend(
    ratings: TableLike,
    n: int = 200,
    *,
    factors: int = DEFAULT_FACTORS,
    iterations: int = 100,
    seed: int = 0,
    **options: Unpack[ReadOptions],
) -> Any:
    """Each user's n best unseen items under NMF. An item that a user lacks counts as a 0.

    Args:
        ratings: `user_id`, `item_id`, and perhaps `rating`; without it, every pair counts 1.
            Ratings that reach 0 or less are shifted to start at 1.
        n: The most candidates for each user.
        factors: The rank of the factorisation; no more than the users or the items are used.
        iterations: The most passes of coordinate descent.
        seed: The seed of the factorisation.
        **options: The reading options, such as `columns`.

    Returns:
        `user_id`, `item_id` and `score`, each user's best first, in a table of the kind given.

    Raises:
        InputError: The table is malformed, or every user has every item.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> ratings = pl.DataFrame({"user_id": [1, 1, 2, 3], "item_id": ["a", "b", "a", "c"]})
        >>> er.recommend(ratings, 1, factors=2).filter(user_id=2)["item_id"].to_list()
        ['b']
    """
    from sklearn.decomposition import NMF
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

    for name, value in {"n": n, "factors": factors, "iterations": iterations}.items():
        check_count(name, value)
    check_count("seed", seed, 0)
    read = read_interactions(ratings, Reading(**options))
    pairs = read.pairs
    matrix = _matrix(read)
    if matrix.nnz == matrix.shape[0] * matrix.shape[1]:
        raise InputError("every user has every item, so none is left.", source=read.table.source)
    model = NMF(min(factors, *matrix.shape), init="nndsvd", max_iter=iterations, random_state=seed)
    # How BLAS splits a product among threads changes its rounding, and with that the lists.
    with threadpool_limits(1, "blas"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")  # Lists settle long before factors.
        announce("Factorising")
        user_factors = model.fit_transform(matrix)
        announce("Scoring")
        users, items, scores = best_unseen(pairs, user_factors, model.components_, n)
    frame = pl.DataFrame({USER: pairs.user_ids[users], ITEM: pairs.item_ids[items], SCORE: scores})
    return read.table.kind.give_back(frame)


@checks_keywords
def tune_factors(
    ratings: Source[Frame],
    *,
    factors: Sequence[int] = FACTORS_TRIED,
    k: int = 10,
    iterations: int = 100,
    seed: int = 0,
    **options: Unpack[ReadOptions],
) -> Tuned[Frame]:
    """The number of factors with the best nDCG at k on a random fifth of each user's ratings.

    Args:
        ratings: As in `recommend`. Give training ratings only, so that the test ratings play no
            part in the choice.
        factors: The numbers of factors to try.
        k: The length of the lists that are scored.
        iterations: The most passes of coordinate descent.
        seed: The seed of the split and of the factorisations.
        **options: The reading options, such as `columns`.

    Returns:
        The best number of `factors`, and a table of the `ndcg` of each one `tried`.

    Raises:
        InputError: The table is malformed, or no user has enough ratings to hold one out.

    Examples:
        >>> import evenrank as er
        >>> from evenrank.datasets import Marketplace
        >>> ratings = Marketplace(n_users=100, n_items=80).ratings
        >>> tuned = er.tune_factors(ratings, factors=[2, 8])
        >>> tuned.factors == tuned.tried.sort("ndcg")["factors"].last()
        True
    """
    if not len(factors):
        raise InputError("Give at least one number of factors to try.")
    table = read_interactions(ratings, Reading(**options)).table
    check_count("seed", seed, 0)
    try:
        train, validation = random_split(table.frame, seed=seed)
    except InputError:
        raise InputError(
            "No user has enough ratings to tune on.", "Give {} instead.", Option("factors")
        ) from None
    ndcg = []
    for count in track(factors, "Tuning"):
        lists = recommend(train, k, factors=count, iterations=iterations, seed=seed)
        ndcg.append(evaluate_lists(lists, test=validation, k=k).overall["ndcg"])
    tried = pl.DataFrame({"factors": list(factors), "ndcg": ndcg})
    return Tuned(int(factors[int(np.argmax(ndcg))]), table.kind.give_back(tried))


def _matrix(read: Interactions) -> Any:
    from scipy.sparse import csr_array

    values = read.values.astype(np.float64)
    if values.min() <= 0:
        values += 1 - values.min()
    shape = len(read.pairs.user_ids), len(read.pairs.item_ids)
    return csr_array((values, read.pairs.items.astype(np.int64), read.pairs.offsets), shape)
