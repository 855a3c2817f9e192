"""Lists that a policy keeps whole, since no prices give them. A fingerprint finds them again."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Ints
from evenrank.compiled import kernel
from evenrank.reranking.selection.batch import Batch
from evenrank.tables.candidates.cleaning import Lists
from evenrank.tables.keys.lookup_kernels import PAIRING
from evenrank.tables.keys.numbering import Index

SAVED_AS = "exceptions"
"""How the names of their arrays start in a saved policy."""


class KeptLists(NamedTuple):
    """Lists of one length by their fingerprint, as places among the candidates padded with −1."""

    fingerprints: Index
    places: Ints

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Ints], k: int) -> "KeptLists | None":
        """Those of length k among what a fit learned, if there are any."""
        if (places := arrays.get(f"{SAVED_AS}.{k}.places")) is None:
            return None
        return cls(Index.of(arrays[f"{SAVED_AS}.{k}.fingerprints"]), places)

    def arrays(self) -> dict[str, Ints]:
        """The form in which they are saved."""
        name = f"{SAVED_AS}.{self.places.shape[1]}"
        return {f"{name}.fingerprints": self.fingerprints.keys, f"{name}.places": self.places}

    def put_into(self, picks: Ints, batch: Batch) -> None:
        """Replace the picks of each list that is among these."""
        found = self.fingerprints.find(fingerprints(batch))
        for row in (found < len(self.places)).nonzero()[0].tolist():
            picks[row] = batch.positions_at(self.places[found[row]], row)


def fingerprints(batch: Batch) -> Ints:
    """A hash of each list's user, items and relevance, and of what may be inserted."""
    hashes = _hashes(batch.lists)
    if (options := batch.inserts) is not None:
        _mix_in(options.offsets, options.keys, options.most, hashes)
    return hashes


@kernel
def _hashes(lists: Lists) -> Ints:
    hashes = np.empty(len(lists.user_keys), np.int64)
    for user in range(len(hashes)):
        mixed = np.uint64(lists.user_keys[user])
        for at in range(lists.offsets[user], lists.offsets[user + 1]):
            level = np.uint64(lists.relevance[at] * 65_521.3)
            mixed = (mixed + np.uint64(lists.item_keys[at])) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(32)) ^ level) * np.uint64(0xD6E8FEB86659FD93)
        hashes[user] = np.int64(mixed ^ (mixed >> np.uint64(32)))
    return hashes


@kernel
def _mix_in(offsets: Ints, keys: Ints, most: int, hashes: Ints) -> None:
    for user in range(len(hashes)):
        for at in range(offsets[user], offsets[user + 1]):
            hashes[user] = hashes[user] * PAIRING + keys[at] + most
