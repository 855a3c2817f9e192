"""Accuracy, diversity, exposure and concentration of anybody's lists."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, Unpack

import numpy as np
import polars as pl

from evenrank.arrays import Floats, Ints, Sparse, owners, ratio
from evenrank.errors import InputError
from evenrank.evaluation.accuracy import Relevant
from evenrank.evaluation.read_lists import first_k
from evenrank.evaluation.top_k_lists import TopKLists
from evenrank.reranking.batches.exposure import Exposure
from evenrank.reranking.policy.catalogue import Catalogue, Protect, build_catalogue
from evenrank.reranking.policy.profiles import profile
from evenrank.reranking.selection.measures import Measure
from evenrank.tables.candidates.chunks import read_candidates
from evenrank.tables.columns import LISTS, REQUEST, USER
from evenrank.tables.features.items import Items
from evenrank.tables.frames import Frame, Source
from evenrank.tables.reading import Reading, ReadOptions
from evenrank.tables.table import TableLike
from evenrank.tables.usage import checks_keywords


class ListMetrics(NamedTuple, Generic[Frame]):
    """Metrics of a set of lists, as `evaluate_lists` gives them.

    Attributes:
        overall: With a test table, `precision`, `recall` and `ndcg`. With items,
            `intra_list_distance`, `entropy_<feature>`, `coverage` and `gini`. With protected
            values, `share` and `exposure`.
        by_value: Each protected value's `share` and `exposure`.
        per_user: The per-list metrics for each list, by its user and request; null where undefined.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> lists = pl.DataFrame({"user_id": [1, 1], "item_id": ["a", "b"], "rank": [1, 2]})
        >>> test = pl.DataFrame({"user_id": [1], "item_id": ["a"]})
        >>> er.evaluate_lists(lists, test=test).per_user.to_dicts()
        [{'user_id': 1, 'precision': 0.5, 'recall': 1.0, 'ndcg': 1.0}]
    """

    overall: dict[str, float]
    by_value: Frame
    per_user: Frame


@checks_keywords
def evaluate_lists(
    lists: Source[Frame],
    *,
    test: TableLike | None = None,
    items: TableLike | None = None,
    protect: Protect | None = None,
    features: str | Sequence[str] | None = None,
    k: int | None = None,
    **options: Unpack[ReadOptions],
) -> ListMetrics[Frame]:
    """Measure the accuracy, diversity, exposure and concentration of anybody's lists.

    Args:
        lists: `user_id`, `item_id`, and `rank` or `score`.
        test: The held-out `item_id` by `user_id` or `request_id`, with any graded `relevance`.
            Lists are judged by request where both tables share those ids, and else by user.
        items: `item_id` and features.
        protect: The protected values by feature.
        features: The features of diversity; by default, as in `Reranker`.
        k: Where to cut the lists; by default, at the longest.
        **options: The reading options, such as `columns`.

    Returns:
        The metrics `overall`, `by_value` and `per_user`.

    Raises:
        InputError: There is neither `test` nor `items`, `protect` comes without `items`, or most
            of the lists' ids are not in those tables.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> lists = pl.DataFrame({"user_id": [1, 1], "item_id": ["a", "b"], "rank": [1, 2]})
        >>> items = pl.DataFrame({"item_id": ["a", "b"], "seller": ["large", "small"]})
        >>> test = pl.DataFrame({"user_id": [1], "item_id": ["b"]})
        >>> metrics = er.evaluate_lists(lists, test=test, items=items, protect={"seller": "small"})
        >>> {name: round(metrics.overall[name], 2) for name in ("ndcg", "share", "exposure")}
        {'ndcg': 0.63, 'share': 0.5, 'exposure': 0.39}
    """
    if items is None and (test is None or protect):
        raise InputError("Give items to measure diversity and exposure, or test for accuracy.")
    reading = Reading(**options)
    read = read_candidates(lists, reading, LISTS)
    given = first_k(read, k)
    shown = given.shown
    by_value = pl.DataFrame()
    overall: dict[str, float] = {}
    per_user: dict[str, Floats] = {}
    if test is not None:
        relevant = Relevant(test, reading)
        scored = relevant.coverage(shown, given.table.source).scored
        per_user = relevant.accuracy(shown)._asdict()
        overall = {name: float(np.nansum(each) / scored) for name, each in per_user.items()}
    if items is not None:
        catalogue = build_catalogue(Items(items, reading), protect=protect, features=features)
        positions = given.positions_in(catalogue, given.table.source)
        for name, values in _diversity(catalogue, shown, positions).items():
            per_user[name] = values
            overall[name] = float(ratio(np.nansum(values), np.isfinite(values).sum()))
        counts = np.bincount(positions, minlength=catalogue.unknown + 1)[:-1]
        overall |= {"coverage": float((counts > 0).mean()), "gini": gini(counts)}
        if len(catalogue.protected):
            for name, seen in shown.exposures(catalogue, positions).items():
                overall[name] = float(ratio(seen.protected.sum(), seen.total.sum()))
                per_user[name] = seen.share()
            by_value = value_table(catalogue, shown, positions)
    frame = given.table.frame
    ids = {name: frame[name][given.first_rows] for name in (USER, REQUEST) if name in frame.columns}
    users = pl.DataFrame({**ids, **per_user}, nan_to_null=True).select(pl.exclude(pl.Null))
    return ListMetrics(overall, read.kind.give_back(by_value), read.kind.give_back(users))


def value_table(
    catalogue: Catalogue, shown: TopKLists, items: Ints, measure: Measure = "exposure"
) -> pl.DataFrame:
    """Each protected value's share of the slots, and of their discounted worth."""
    columns = {
        name: Exposure.by_value(catalogue, items, weights).share()
        for name, weights in shown.weightings(measure).items()
    }
    schema = {"feature": pl.String, "value": pl.String}
    names = pl.DataFrame(catalogue.describe(catalogue.protected), schema, orient="row")
    return names.with_columns(**columns)


def gini(amounts: Floats | Ints) -> float:
    """0 where all amounts are equal, and near 1 where one has everything."""
    count = len(amounts)
    weights = 2 * np.arange(1, count + 1) - count - 1
    return float(ratio(weights @ np.sort(amounts).astype(np.float64), count * amounts.sum()))


def _diversity(catalogue: Catalogue, shown: TopKLists, items: Ints) -> dict[str, Floats]:
    """Each list's mean cosine distance between its items, and its entropy in each feature."""
    from scipy.sparse import csr_array

    offsets, values = catalogue.values
    widths = np.diff(offsets)
    lengths = np.diff(shown.offsets)
    shape = len(widths), len(catalogue.value_features)
    unit_rows = csr_array((1 / np.sqrt(widths[owners(offsets)]), values, offsets), shape)
    chosen = csr_array((np.ones(len(items)), items, shown.offsets), (len(lengths), len(widths)))
    # The squared length of a sum of unit vectors holds each pair's cosine twice.
    cosines: Floats = (chosen @ unit_rows).power(2).sum(axis=1) - shown.per_list(widths[items] > 0)
    no_tastes = catalogue.flags([])
    lists = profile(catalogue, shown.user_keys, Sparse(shown.offsets, items), no_tastes)
    entropies = zip(catalogue.labels, lists.tolerances[:-1].T, strict=True)
    return {"intra_list_distance": 1 - ratio(cosines, lengths * (lengths - 1))} | {
        f"entropy_{feature}": entropy for feature, entropy in entropies
    }
