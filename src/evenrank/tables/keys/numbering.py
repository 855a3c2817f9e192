"""Keys as positions: hash tables, numberings and groups of rows."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints, frozen
from evenrank.tables.keys import lookup_kernels


class Index(NamedTuple):
    """A hash table from distinct keys to their positions."""

    keys: Ints
    slots: Ints

    @classmethod
    def of(cls, keys: Ints) -> "Index":
        """Index keys by their order of first appearance."""
        index, _, _ = _number(keys, len(keys))
        return index

    def find(self, keys: Ints) -> Ints:
        """The position of each key; an unknown one gets the position after the last."""
        positions = np.empty(len(keys), np.uint32)
        lookup_kernels.find_keys(frozen(keys), self.slots, self.keys, positions)
        return positions


class Numbered(NamedTuple):
    """Each row's position among the distinct keys, and a row where each of those stands."""

    codes: Ints
    keys: Ints
    first_rows: Ints


def number(keys: Ints) -> Numbered:
    """Number distinct keys in order of first appearance."""
    index, codes, first_rows = _number(keys, min(len(keys), 1 << 16))
    return Numbered(codes, index.keys, first_rows)


def number_sorted(keys: Ints) -> Numbered:
    """Number distinct keys in their own order, so that the order of the rows does not matter."""
    codes, distinct, first_rows = number(keys)
    if (distinct[1:] > distinct[:-1]).all():
        return Numbered(codes, distinct, first_rows)
    order = np.argsort(distinct)
    places = np.empty(len(order), np.uint32)
    places[order] = np.arange(len(order))
    return Numbered(places[codes], distinct[order], first_rows[order])


def narrowed(codes: Ints, count: int) -> Ints:
    """Codes of `count` distinct keys, in 16 bits where they fit, to save memory."""
    return codes.astype(np.uint16) if count < 2**16 else codes


def _number(keys: Ints, room: int) -> tuple[Index, Ints, Ints]:
    """The index, each row's code and each key's first row. The table starts with `room` keys."""
    keys = frozen(keys)
    codes = np.empty(len(keys), np.uint32)
    known = np.empty(room, np.int64)
    first_rows = np.empty(room, np.int64)
    row = count = 0
    while True:
        # A small table can afford to be emptier, which spares collisions.
        size = 1 << (room - 1).bit_length()
        slots = np.full(max(4 * size, min(16 * size, 1 << 17)), -1, np.int32)
        if count:  # The keys so far go into the larger table.
            lookup_kernels.number_keys(
                frozen(known[:count]),
                slots,
                known,
                np.empty_like(known),
                codes[:count].copy(),
                0,
                0,
            )
        row, count = lookup_kernels.number_keys(keys, slots, known, first_rows, codes, row, count)
        if row == len(keys):
            return Index(known[:count], slots), codes, first_rows[:count]
        room = min(4 * room, len(keys))
        known = np.resize(known, room)
        first_rows = np.resize(first_rows, room)


def group_rows(codes: Ints, groups: int) -> tuple[Ints, Ints]:
    """Offsets and row order that bring equal codes together, stably."""
    offsets = np.zeros(groups + 2, np.int64)
    order = np.empty(len(codes), np.uint32)
    lookup_kernels.counting_sort(codes, offsets, order)
    return offsets[:-1], order


class ByKey(NamedTuple):
    """A number for each known key."""

    lookup: Index
    values: Floats
    """One more than the keys: the last is for any other key."""

    @classmethod
    def of(cls, keys: Ints, values: Floats, otherwise: float) -> "ByKey":
        """Pair distinct keys with their values."""
        return cls(Index.of(keys), np.append(values, otherwise))

    def get(self, keys: Ints) -> Floats:
        """The value of each key."""
        return self.values[self.lookup.find(keys)]
