"""The groups of items that an audit looks at: protected values and their intersections."""

import math
from functools import cached_property, reduce
from itertools import chain, combinations, groupby, product
from operator import mul
from typing import Any

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Sparse
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.tables.features.items import Feature
from evenrank.tables.keys.numbering import number

ANY = "any"
VALUE = "value"
INTERSECTION = "intersection"
_MOST_INTERSECTIONS = 500
_MOST_COMBINATIONS = 256  # Their sums, for every block of the bootstrap, stay in the cache.


class ItemSets:
    """Sets of items, given as the columns of a sparse 0/1 matrix."""

    def __init__(self, columns: list[Any]) -> None:
        from scipy import sparse

        self.matrix: Any = sparse.hstack(columns, format="csr")
        self.count: int = self.matrix.shape[1]

    @cached_property
    def factors(self) -> tuple[Sparse, Any]:
        """Two factors of the matrix, with a last column that every item is in.

        Where few combinations of sets occur, the first gives each item's combination. A sum over
        slots then takes one step for each, and not one for each of its sets.
        """
        from scipy import sparse

        whole = sparse.hstack([self.matrix, column_of(np.ones(self.matrix.shape[0]))], format="csr")
        fingerprints = whole @ np.random.default_rng(0).random(self.count + 1)
        codes, _, examples = number(fingerprints.view(np.int64))
        if len(examples) <= _MOST_COMBINATIONS:
            return Sparse(np.arange(len(codes) + 1), codes), whole[examples]
        by_item = Sparse(whole.indptr.astype(np.int64), whole.indices.astype(np.uint32))
        return by_item, sparse.identity(self.count + 1, format="csr")


def value_columns(catalogue: Catalogue) -> Any:
    """A sparse 0/1 matrix of the items by all values."""
    from scipy.sparse import csr_array

    offsets, values = catalogue.values
    shape = catalogue.unknown + 1, len(catalogue.value_features)
    return csr_array((np.ones(len(values)), values, offsets), shape).tocsc()


def feature_columns(feature: Feature, height: int) -> Any:
    """A sparse 0/1 matrix of so many items by one feature's values."""
    from scipy.sparse import csc_array

    ones = np.ones(len(feature.items))
    return csc_array((ones, (feature.items, feature.values)), (height, len(feature.labels)))


def column_of(flags: Any) -> Any:
    """One set of items as a column."""
    from scipy.sparse import csc_array

    return csc_array(flags[:, None] * 1.0)


class ItemGroups(ItemSets):
    """All protected items, then each protected value, then intersections across features.

    Intersections of two features come first, and then of more, while they are few enough.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        protected = catalogue.protected.tolist()
        feature_of = catalogue.value_features.__getitem__
        features = [list(its) for _, its in groupby(sorted(protected, key=feature_of), feature_of)]
        crossed: list[tuple[int, ...]] = []
        for size in range(2, len(features) + 1):
            sets = list(combinations(features, size))
            if len(crossed) + sum(math.prod(map(len, each)) for each in sets) > _MOST_INTERSECTIONS:
                break
            crossed += [
                tuple(sorted(values, key=protected.index))
                for each in sets
                for values in product(*each)
            ]
        pairs = dict(zip(protected, catalogue.describe(protected), strict=True))
        labels = {value: f"{feature}: {label}" for value, (feature, label) in pairs.items()}
        rows = [
            (ANY, "All protected items", None, None),
            *((VALUE, labels[value], *pairs[value]) for value in protected),
            *((INTERSECTION, " & ".join(labels[v] for v in each), None, None) for each in crossed),
        ]
        by_value = value_columns(catalogue)
        columns = [column_of(catalogue.protected_items), by_value[:, protected]]
        own = {value: by_value[:, [value]] for value in set(chain(*crossed))}
        columns += [reduce(mul, (own[value] for value in each)) for each in crossed]
        super().__init__(columns)
        schema = dict.fromkeys(["kind", "group", "feature", "value"], pl.String)
        self.names = pl.DataFrame(rows, schema, orient="row")
        self.crossed: Flags = (self.names["kind"] == INTERSECTION).to_numpy()
        self.values: list[tuple[int, ...]] = [(), *zip(protected), *crossed]
        """The values that each group's items all have."""
        self.single = slice(1, 1 + len(protected))
        """Where the single protected values are."""
        possible = math.prod(len(values) + 1 for values in features) - 1 - len(protected)
        self.intersections_left_out = possible - len(crossed)
