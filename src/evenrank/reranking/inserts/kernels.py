"""Compiled loops that find the few items of the pool which each list may take in."""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.compiled import Fields, Unboxed, inlined, kernel, subroutine, summing_kernel
from evenrank.reranking.selection.bundles import InsertOptions, entries, row_entries
from evenrank.reranking.selection.valuation_kernels import stable_hash
from evenrank.tables.candidates.cleaning_kernels import Lists
from evenrank.tables.keys.lookup_kernels import has_pair

_ROUNDING = 1e-12


class Ring(NamedTuple):
    """Items of the pool in a shuffled order, in which the last is followed by the first."""

    items: Ints
    keys: Ints
    rows: Ints
    """Each one's row of `vectors`."""
    vectors: Floats
    needs: Floats
    """Running totals of how much each must be shown."""
    drawn: int
    """How many of a list's options are drawn by need."""
    matched: int
    """How many are chosen to suit its user."""
    run: int
    """Each of those is the best of so many items."""


@kernel
def lots_of(keys: Ints) -> Floats:
    """A stable number in [0, 1) for each key."""
    lots = np.empty(len(keys))
    for at in range(len(keys)):
        lots[at] = stable_hash(1, keys[at])
    return lots


@kernel
def sum_vectors(offsets: Ints, rows: Ints, vectors: Floats, sums: Floats) -> None:
    """The direction of the sum of each user's rows. A row past the last adds nothing."""
    total = np.empty(vectors.shape[1])
    for user in range(len(offsets) - 1):
        for dimension in range(len(total)):
            total[dimension] = 0.0
        for at in row_entries(offsets, user):
            for dimension in range(len(total) if rows[at] < len(vectors) else 0):
                total[dimension] += vectors[rows[at], dimension]
        square = 0.0
        for dimension in range(len(total)):
            square += total[dimension] ** 2
        for dimension in range(len(total) if square > _ROUNDING else 0):
            sums[user, dimension] = total[dimension] / np.sqrt(square)


@inlined
def _affinities(
    rows: Ints, vectors: Floats, users: Floats, user: int, places: Ints, out: Floats
) -> None:
    """The products of a user's vector with those of the items at some places of a ring."""
    width = min(users.shape[1], vectors.shape[1])
    for at in entries(0, len(places)):
        row = rows[places[at]]
        total = np.float32(0)
        for dimension in entries(0, width):
            total += users[np.uint64(user), dimension] * vectors[row, dimension]
        out[at] = total


@inlined
def _first_above(totals: Floats, level: float) -> int:
    low = 0
    high = len(totals) - 1
    while low < high:
        middle = (low + high) // 2
        above = totals[middle] > level
        high = middle if above else high
        low = low if above else middle + 1
    return low


@inlined
def _best(values: Floats, start: int, end: int) -> int:
    best = np.uint64(start)
    most = values[best]
    for at in entries(start + 1, end):
        best = np.uint64(at) if values[at] > most else best
        most = max(most, values[at])
    return int(np.int64(best))


@subroutine
def _mark(items: Ints, start: int, end: int, mark: float, marks: Floats) -> None:
    for at in entries(start, end):
        marks[items[at]] = mark


@summing_kernel
def find_options(
    lists: Fields,
    items: Ints,
    profile_rows: Ints,
    user_vectors: Floats,
    had_slots: Ints,
    had_keys: Ints,
    barred: Ints,
    salt: int,
    pool: Unboxed[Ring],
    marks: Floats,
) -> Fields:
    """The offsets, items, keys, affinities and lots of `InsertOptions`.

    Some are drawn evenly by need, so that every item has its turn. The others are the best for the
    user in runs of the ring. The list's ids and the `salt` fix where both start. None is a
    candidate, `barred`, or in the user's history.
    """
    cleaned = Lists(*lists)
    ring = pool.value
    size = len(ring.items)
    users = len(profile_rows)
    room = users * min(ring.drawn + ring.matched, size)
    out = InsertOptions(
        offsets=np.zeros(users + 1, np.int64),
        items=np.empty(room, np.uint32),
        keys=np.empty(room, np.int64),
        affinities=np.empty(room),
        lots=np.empty(room),
        most=0,
    )
    window = min(ring.matched * ring.run, size)
    run = max(-(-window // ring.matched), 1)
    # Each drawn item is a run of one, and the runs of the window follow.
    places = np.empty(ring.drawn + window, np.uint32)
    affinities = np.empty(len(places), np.float32)
    found = 0
    _mark(barred, 0, len(barred), 1.0, marks)
    for user in range(users if size else 0):
        user_key = cleaned.user_keys[user]
        start, end = cleaned.offsets[user], cleaned.offsets[user + 1]
        _mark(items, start, end, 1.0, marks)
        seed = salt
        for at in entries(start, end):
            seed += int(stable_hash(user_key, cleaned.item_keys[at]) * 2**40)

        offset = stable_hash(seed, 0)
        for draw in range(ring.drawn):
            places[draw] = _first_above(ring.needs, (draw + offset) / ring.drawn * ring.needs[-1])
        first = int(stable_hash(seed, 1) * size)
        for step in range(window):
            places[ring.drawn + step] = first + step - size * (first + step >= size)
        _affinities(ring.rows, ring.vectors, user_vectors, profile_rows[user], places, affinities)

        # A list of inserts alone would hide a recommender that has failed.
        low = 0 if end > start else len(places)
        while low < len(places):
            high = low + 1 if low < ring.drawn else min(low + run, len(places))
            best = _best(affinities, low, high)
            item = ring.items[places[best]]
            key = ring.keys[places[best]]
            if affinities[best] == -np.inf:
                low = high
            elif marks[item] or has_pair(had_slots, had_keys, user_key, key):
                affinities[best] = -np.inf
            else:
                marks[item] = 1.0
                out.items[found] = item
                out.keys[found] = key
                out.affinities[found] = affinities[best]
                out.lots[found] = stable_hash(seed, 2 + found - out.offsets[user])
                found += 1
                low = high

        out.offsets[user + 1] = found
        _mark(items, start, end, 0.0, marks)
        _mark(out.items, out.offsets[user], found, 0.0, marks)
    _mark(barred, 0, len(barred), 0.0, marks)
    return out.offsets, out.items[:found], out.keys[:found], out.affinities, out.lots
