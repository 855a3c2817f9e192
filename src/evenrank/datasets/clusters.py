"""Pseudo-items: clusters of like items, for catalogues too sparse to recommend from."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl

from evenrank.arrays import Ints
from evenrank.errors import InputError, check_count
from evenrank.tables.columns import ITEM
from evenrank.tables.features.items import Feature, Items
from evenrank.tables.limits import check_limit
from evenrank.tables.reading import Reading, ReadOptions, names
from evenrank.tables.table import TableLike
from evenrank.tables.usage import checks_keywords

_MOST_PROFILES = 30_000  # Their distances, and SciPy's copy of those, take 7 GB.
_SILHOUETTE_SAMPLE = 4_000
_COUNTS_TRIED = 24


class PseudoItems(NamedTuple):
    """A clustering of items, as `pseudo_items` gives it.

    Attributes:
        items: Each pseudo-item's `item_id`, from 1, and its members' commonest features.
        members: Each real `item_id` and its `pseudo_item`.
        silhouette: The silhouette coefficient of this clustering.
        tried: The `silhouette` at each number of `clusters`.

    Examples:
        >>> import polars as pl
        >>> from evenrank.datasets import pseudo_items
        >>> items = pl.DataFrame(
        ...     {"item_id": [*"wxyz"], "sector": [*"aabb"], "land": [*"ccdd"], "size": [*"efgh"]}
        ... )
        >>> found = pseudo_items(items, features=["sector", "land", "size"])
        >>> sorted(found.items.select("sector", "land").rows()), round(found.silhouette, 2)
        ([('a', 'c'), ('b', 'd')], 0.67)
    """

    items: Any
    members: Any
    silhouette: float
    tried: Any


@checks_keywords
def pseudo_items(
    items: TableLike,
    *,
    features: str | Sequence[str] | None = None,
    clusters: Sequence[int] | None = None,
    seed: int = 0,
    **options: Unpack[ReadOptions],
) -> PseudoItems:
    """Cluster items by average linkage, and cut the tree where the silhouette is highest.

    The distance is the share of features that differ. Items with equal features count once:
    otherwise the best silhouette would nearly always be that of merging nothing else.

    Args:
        items: `item_id` and features with one value each. A missing value is a value of its own.
        features: The features to use; by default, every column that is not nearly unique.
        clusters: The most clusters of each cut to try; by default, from a tenth of the
            distinct combinations up. Two clusters may score better, but are no catalogue.
        seed: Picks the 4,000 combinations of features that a silhouette is taken on, at most.
        **options: The reading options, such as `columns`.

    Returns:
        The pseudo-`items` and their `members`, in tables of the kind given.

    Raises:
        InputError: An item has several values of a feature, there are over 30,000 combinations of
            features, or they fall into no clusters.

    Examples:
        >>> import polars as pl
        >>> from evenrank.datasets import pseudo_items
        >>> items = pl.DataFrame(
        ...     {"item_id": [*"wxyz"], "sector": [*"aabb"], "land": [*"ccdd"], "size": [*"efgh"]}
        ... )
        >>> found = pseudo_items(items, features=["sector", "land", "size"])
        >>> sorted(found.members.group_by("pseudo_item").agg("item_id")["item_id"].to_list())
        [['w', 'x'], ['y', 'z']]
    """
    check_count("seed", seed, 0)
    listed = Items(items, Reading(**options))
    chosen = [listed.feature(name) for name in names(features) or listed.telling_columns()]
    if not chosen:
        raise InputError("no feature is shared by items. Name some.", source=listed.table.source)
    codes = np.column_stack([_codes(each, len(listed.keys)) for each in chosen])
    profiles, profile_of_item = np.unique(codes, axis=0, return_inverse=True)
    check_limit("Combinations of features", len(profiles), _MOST_PROFILES, "Use fewer features.")
    cuts = _cuts(profiles, clusters, seed)
    silhouette, best = max(cuts.values(), key=lambda cut: cut[0])
    cluster = best[profile_of_item].astype(np.int64)

    commonest = (
        pl.DataFrame({ITEM: cluster} | {each.name: codes[:, at] for at, each in enumerate(chosen)})
        .group_by(ITEM)
        .agg(pl.all().mode().min())
        .sort(ITEM)
    )
    labelled = commonest.with_columns(
        pl.Series(each.name, [*each.labels, None])[commonest[each.name]] for each in chosen
    )
    members = pl.DataFrame({ITEM: listed.ids, "pseudo_item": cluster})
    tried = pl.DataFrame({"clusters": list(cuts), "silhouette": [cut[0] for cut in cuts.values()]})
    kind = listed.table.kind
    new_ids = kind._replace(id_types={})
    return PseudoItems(
        new_ids.give_back(labelled), kind.give_back(members), silhouette, kind.give_back(tried)
    )


def _codes(feature: Feature, count: int) -> Ints:
    if (np.diff(feature.items) == 0).any():
        raise InputError(
            f"Some items have several values of {feature.name!r}. Cluster on other features."
        )
    codes = np.full(count, len(feature.labels))
    codes[feature.items] = feature.values
    return codes


def _cuts(profiles: Ints, counts: Sequence[int] | None, seed: int) -> dict[int, tuple[float, Ints]]:
    """The silhouette and each profile's cluster, by the number of clusters."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import pdist, squareform
    from sklearn.metrics import silhouette_score

    cuts: dict[int, tuple[float, Ints]] = {}
    if len(profiles) > 2:
        tree = linkage(pdist(profiles, "hamming"), "average")
        sample = np.random.default_rng(seed).permutation(len(profiles))[:_SILHOUETTE_SAMPLE]
        distances = squareform(pdist(profiles[sample], "hamming"))
        spread = np.geomspace(max(2, len(profiles) // 10), len(profiles) - 1, _COUNTS_TRIED)
        for most in counts or np.unique(spread.round().astype(int)):
            check_count("A number of clusters", most, 2)
            # Merges at one height are made together, so a cut may have fewer clusters.
            labels = fcluster(tree, int(most), "maxclust")
            if 1 < len(np.unique(labels[sample])) < len(sample):
                score = silhouette_score(distances, labels[sample], metric="precomputed")
                cuts[int(labels.max())] = float(score), labels
    if not cuts:
        raise InputError(
            f"The items' {len(profiles):,} combinations of features fall into no clusters. "
            "Use more features, or other numbers of clusters."
        )
    return cuts
