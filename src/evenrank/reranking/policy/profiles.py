"""What each user's history says: their tolerance for variety (Eq. 1 of OFAiR), and their tastes."""

from functools import partial
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, Sparse, offsets_of, owners, ratio, sums_by
from evenrank.reranking.inserts.factors import ItemFactors
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.profile_kernels import profile_users
from evenrank.reranking.selection import scratch
from evenrank.shards import LocalShards, user_ranges
from evenrank.tables.keys.ids import column_keys, paired_keys
from evenrank.tables.keys.numbering import ByKey, Index
from evenrank.tables.pairs import Pairs

_ROWS_PER_SHARD = 1 << 17
# A count of a value that only a few items have would give the history itself away.
_FEWEST_ITEMS_OF_A_TASTE = 5


class Profiles(NamedTuple):
    """Users are positions in `lookup`; one more position, with no history, is any other user."""

    lookup: Index
    sizes: Ints
    tolerances: Floats
    """The entropy of each feature's values in the user's history."""
    protected_shares: Floats
    """The share of the user's history that is protected."""
    tastes: Sparse
    """The values in the user's history, where the method uses them."""
    taste_counts: Ints
    had: Index | None = None
    """The raw history as `paired_keys` of user and item, for `unseen` and inserts. Never saved."""
    vectors: Floats | None = None
    """Each user's place among `ItemFactors`, for inserts."""

    def with_raw_history(self, history: Pairs) -> "Profiles":
        """The same profiles, with what each user has had."""
        users = column_keys(history.user_ids).repeat(np.diff(history.offsets))
        items = column_keys(history.item_ids)[history.items]
        return self._replace(had=Index.of(paired_keys(users, items)))

    def for_catalogue(self, old: Catalogue, new: Catalogue) -> "Profiles":
        """The same profiles, with values numbered as in a refreshed catalogue."""
        found = [place for name, labels in old.labels.items() for place in new.find(name, labels)]
        values = np.array(found, np.int64)[self.tastes.entries]
        kept = values >= 0
        tastes = Sparse.from_pairs(owners(self.tastes.offsets)[kept], values[kept], len(self.sizes))
        return self._replace(tastes=tastes, taste_counts=self.taste_counts[kept])


class HistoryTotals(NamedTuple):
    """Sums over everyone's history."""

    users: float
    log_sizes: float
    """Σ ln(1 + the size of a user's history)."""
    popularity: ByKey
    factors: ItemFactors | None = None
    """Only for a method that inserts items."""

    @classmethod
    def of(cls, history: Pairs) -> "HistoryTotals":
        """Add up a history."""
        counts = np.bincount(history.items).astype(np.float64)
        popularity = ByKey.of(column_keys(history.item_ids), counts, 0.0)
        return cls(len(history.user_ids), np.log1p(np.diff(history.offsets)).sum(), popularity)


def taste_values(catalogue: Catalogue) -> Flags:
    """The values that enough items share for a taste in them to be kept."""
    return catalogue.items_per_value >= _FEWEST_ITEMS_OF_A_TASTE


def profile_history(catalogue: Catalogue, history: Pairs | None, telling: Flags) -> Profiles:
    """Profile every user of a history table."""
    if history is None:
        nobody = np.empty(0, np.int64)
        return profile(
            catalogue, nobody, Sparse(offsets_of(nobody), np.empty(0, np.uint32)), telling
        )
    items = catalogue.index.find(column_keys(history.item_ids))[history.items]
    keys = column_keys(history.user_ids)
    return profile(catalogue, keys, Sparse(history.offsets, items), telling)


def profile(catalogue: Catalogue, user_keys: Ints, histories: Sparse, telling: Flags) -> Profiles:
    """Profile users from the distinct items that each had, keeping tastes in `telling` values."""
    histories = histories._replace(offsets=np.append(histories.offsets, histories.offsets[-1]))
    ranges: LocalShards[tuple[int, int]] = LocalShards(
        user_ranges(histories.offsets, _ROWS_PER_SHARD)
    )
    parts = ranges.then(partial(_profile_range, catalogue, histories, telling))
    tolerances, protected, lengths, values, counts = map(np.concatenate, zip(*parts, strict=True))
    sizes = np.diff(histories.offsets)
    tastes = Sparse(offsets_of(lengths), values)
    shares = ratio(protected, sizes, 0.0)
    return Profiles(Index.of(user_keys), sizes, tolerances, shares, tastes, counts)


def _profile_range(
    catalogue: Catalogue, histories: Sparse, telling: Flags, users: tuple[int, int]
) -> tuple[Floats, Floats, Ints, Ints, Ints]:
    offsets = histories.offsets[users[0] : users[1] + 1]
    own = Sparse(offsets - offsets[0], histories.entries[offsets[0] : offsets[-1]])
    tolerances = np.zeros((len(offsets) - 1, len(catalogue.labels)))
    zeros = scratch.zeros(len(telling) + len(catalogue.labels))
    lengths, values, counts = profile_users(
        own, catalogue.values, catalogue.value_features, telling, zeros, tolerances
    )
    protected = sums_by(owners(own.offsets), catalogue.protected_items[own.entries], len(lengths))
    # Copies, so that the kernel's far larger working arrays are freed.
    return tolerances, protected, lengths, values.copy(), counts.copy()
