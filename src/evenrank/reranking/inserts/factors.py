"""Vectors for users and items whose product says how well an item suits a user.

They come from a truncated SVD of the history, as in PureSVD (Cremonesi, Koren and Turrin 2010).
"""

from typing import Any, NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, take_rows
from evenrank.reranking.inserts.kernels import lots_of, sum_vectors
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.tables.keys.ids import column_keys
from evenrank.tables.keys.numbering import Index, number_sorted
from evenrank.tables.pairs import Pairs

DIMENSIONS = 64
_PASSES = 6
_PSEUDO_COUNT = 3.0
_MOST_PAIRS = 5_000_000  # A longer history is sampled by user, which bounds time and memory.
_ROUNDING = 1e-10
_ROWS_AT_ONCE = 512


class HistorySample(NamedTuple):
    """The keys of the pairs that are factorised."""

    users: Ints
    items: Ints

    @classmethod
    def of(cls, history: Pairs, all_pairs: float) -> "HistorySample":
        """Some users' part of the sample of a history with so many pairs, however it is split."""
        users = column_keys(history.user_ids)
        chosen = np.flatnonzero(lots_of(np.array(users)) * all_pairs <= _MOST_PAIRS)
        offsets, entries = take_rows(history.offsets, chosen)
        items = column_keys(history.item_ids)[history.items[entries]]
        return cls(users[chosen].repeat(np.diff(offsets)), items)


class ItemFactors(NamedTuple):
    """What everyone's histories say of the items that anyone has had."""

    lookup: Index
    vectors: Floats
    """A row for each item. A user's vector points along the sum of the rows of their history."""
    singular_values: Floats

    @classmethod
    def of(cls, sample: HistorySample) -> "ItemFactors":
        """Factorise X[u, i] / √(size of u's history · (times i was had + 3))."""
        from scipy.sparse import csr_array
        from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

        users = number_sorted(sample.users)
        items = number_sorted(sample.items)
        shape = len(users.keys), len(items.keys)
        had = csr_array((np.ones(len(users.codes)), (users.codes, items.codes)), shape)
        had.sort_indices()  # So that the order of the rows does not change any sum.
        popularity: Floats = had.sum(axis=0)
        item_weights = 1 / np.sqrt(popularity + _PSEUDO_COUNT)
        scaled = csr_array(had / np.sqrt(had.sum(axis=1))[:, None] * item_weights)
        with threadpool_limits(1, "blas"):  # Threads would add in an order of their own.
            basis, singular_values = _leading_directions(scaled, popularity * item_weights)
        return cls(Index.of(items.keys), np.ascontiguousarray(basis, np.float32), singular_values)

    def of_users(self, offsets: Ints, item_keys: Ints) -> Floats:
        """A unit vector for each history, and then zeros, for any other user."""
        vectors = np.zeros((len(offsets), len(self.singular_values)), np.float32)
        sum_vectors(offsets, self.lookup.find(item_keys), self.vectors, vectors)
        return vectors

    def of_items(self, catalogue: Catalogue, items: Ints) -> Floats:
        """Unit vectors. An item that nobody has had gets that of the items which it is like."""
        from scipy.sparse import csr_array

        rows = self.lookup.find(catalogue.index.keys)
        known = np.flatnonzero(rows < len(self.vectors))
        vectors = np.zeros((catalogue.unknown, len(self.singular_values)), np.float32)
        vectors[known] = _unit(self.vectors[rows[known]] * self.singular_values.astype(np.float32))
        new = items[rows[items] == len(self.vectors)]
        if len(new) and len(known):
            offsets, values = catalogue.values
            shape = len(offsets) - 1, len(catalogue.value_features)
            has = csr_array((np.ones(len(values), np.float32), values, offsets), shape)
            alike = has[known].T
            counts: Floats = alike.sum(axis=1)[:, None]
            sums = alike @ (vectors[known] - vectors[known].mean(axis=0, dtype=np.float64))
            vectors[new] = _unit(has[new] @ (sums / (counts + _PSEUDO_COUNT)).astype(np.float32))
        return np.asarray(vectors[items])


def _leading_directions(matrix: Any, popular: Floats) -> tuple[Floats, Floats]:
    """Right singular vectors and values by subspace iteration, but for the `popular` direction.

    That one says only what everybody likes, which the recommender knows.
    """
    popular = popular / (np.linalg.norm(popular) or 1.0)
    if matrix.shape[0] < matrix.shape[1]:  # Products then jump about in the smaller array alone.
        matrix = matrix.tocsc()
    basis = np.random.default_rng(0).standard_normal((len(popular), DIMENSIONS))
    _project_out(popular, basis)
    squares = np.zeros(0)
    for _ in range(_PASSES):
        basis = matrix @ basis  # In two steps, so that the old basis is freed before the new.
        basis = matrix.T @ basis
        _project_out(popular, basis)
        squares, rotation = np.linalg.eigh(basis.T @ basis)
        kept = squares > _ROUNDING * squares.max(initial=1.0)
        squares = squares[kept]
        rotation = rotation[:, kept] / np.sqrt(squares)
        for rows in _blocks(len(basis)):
            basis[rows, : len(squares)] = basis[rows] @ rotation
        basis = basis[:, : len(squares)]
    return basis, squares**0.25


def _project_out(direction: Floats, basis: Floats) -> None:
    """Make each column orthogonal to a unit vector, in place."""
    along = direction @ basis
    for rows in _blocks(len(basis)):
        basis[rows] -= np.outer(direction[rows], along)


def _blocks(rows: int) -> list[slice]:
    """Few enough rows at a time that what is made of them stays in the processor's cache."""
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, rows, _ROWS_AT_ONCE)]


def _unit(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 1e-6, lengths, np.inf))
