"""Which classes and groups of people may be shown, so that no number describes a handful of people.

Hiding small groups is not enough, since a class's total less its shown groups gives the rest away.
So larger groups are hidden with them, until every sum or difference of shown numbers still mixes
at least `FEWEST_PEOPLE` people.
"""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, offsets_of, sums_by
from evenrank.compiled import summing_kernel
from evenrank.tables.limits import check_limit
from evenrank.tables.ratings.groups import Groups

FEWEST_PEOPLE = 10
_MOST_CLASSES = 1_000
_NOISE = 1e-7


class Pooled(NamedTuple):
    """The groups once small classes are merged, and which of them go into one pool."""

    groups: Groups
    of_user: Ints
    hidden: Flags


def pool(groups: Groups, group_of_user: Ints) -> Pooled:
    """Merge small classes and hide small groups. There must be `FEWEST_PEOPLE` people in all."""
    sizes = np.bincount(group_of_user, minlength=groups.size)
    floors = [FEWEST_PEOPLE] * len(groups.attributes)
    while True:
        labels, columns = zip(
            *map(_merge_classes, groups.labels, groups.classes.T, [sizes] * len(floors), floors),
            strict=True,
        )
        classes, merged = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
        people = sums_by(merged, sizes, len(classes))
        hidden, exposed = _hide(classes, people)
        if exposed is None:
            return Pooled(Groups(groups.attributes, labels, classes), merged[group_of_user], hidden)
        # The classes alone give a group away, as when two of them differ by one person.
        its_classes = people @ (classes == classes[exposed])
        floors[int(its_classes.argmin())] = int(its_classes.min()) + 1


def _merge_classes(
    labels: list[str], codes: Ints, sizes: Ints, floor: int
) -> tuple[list[str], Ints]:
    """Merge the classes under the floor. Their names go, since a rare one can identify someone."""
    people = sums_by(codes, sizes, len(labels))
    kept, small = people >= floor, (people > 0) & (people < floor)
    name = "(small classes)"
    if 0 < people[small].sum() < floor and kept.any():
        host = int(np.where(kept, people, np.inf).argmin())
        kept[host], name = False, f"{labels[host]} (with small classes)"
    names = [label for label, keep in zip(labels, kept, strict=True) if keep]
    merged = np.where(kept, kept.cumsum() - 1, len(names))
    return names + [name] * bool(small.any()), merged[codes]


def _hide(classes: Ints, people: Floats) -> tuple[Flags, int | None]:
    """The groups to hide, and a small group that even hiding all the others would not cover.

    Write each group as the 0/1 vector of its classes. If some hidden groups' vectors span those of
    the small groups, any combination of class totals that involves a small group involves one of
    them too. Finding such a cover ten times, each time with other people, proves the bound.
    """
    starts = offsets_of(classes.max(axis=0) + 1)
    width, ones = int(starts[-1]), classes + starts[:-1]
    check_limit("Classes", width, _MOST_CLASSES, "Merge some, or bin.")
    small, random = people < FEWEST_PEOPLE, np.random.default_rng(0)
    # No sum of classes cancels these random numbers, short of a fluke in all three columns.
    mixed = np.zeros((width, 3))
    np.add.at(mixed, ones[small], random.standard_normal((int(small.sum()), 1, 3)))
    hidden, unused = small.copy(), people.copy()
    for _ in range(FEWEST_PEOPLE if small.any() else 0):
        # Hidden groups cost nothing more; of the others, the smallest are missed least.
        order = np.lexsort((np.where(hidden, -unused, people), ~hidden))
        coordinates, basis = np.eye(width), np.full(width, -1)
        probes = random.standard_normal((3, width))
        outside = _choose_basis(ones, order[unused[order] > 0], coordinates, basis, probes)
        uncovered = small & (np.abs(outside[ones].sum(axis=1)).max(axis=1) > _NOISE)
        if uncovered.any():
            return hidden, int(uncovered.argmax())
        cover = basis[(np.abs(mixed.T @ coordinates).max(axis=0) > _NOISE) & (basis >= 0)]
        hidden[cover] = True
        unused[cover] -= 1
    return hidden, None


@summing_kernel
def _choose_basis(
    ones: Ints, order: Ints, coordinates: Floats, basis: Ints, probes: Floats
) -> Floats:
    """Exchange unit vectors for the first independent groups in this order, by Gauss-Jordan.

    A group's vector has its `ones` at these classes. Row i of `coordinates` gives class i's unit
    vector in the current basis, of which `basis` names the groups. The result gives each class's
    random projections on the unit vectors that are left, which cancel only within the groups' span.
    """
    width, outside = len(basis), probes.T.copy()
    own = np.empty(width)
    for group in order:
        distance = 0.0
        for probe in range(len(probes)):
            total = 0.0
            for row in ones[group]:
                total += outside[row, probe]
            distance = max(distance, abs(total))
        if distance <= _NOISE:
            continue
        pivot, largest = 0, 0.0
        for column in range(width):
            own[column] = 0.0
            for row in ones[group]:
                own[column] += coordinates[row, column]
            if basis[column] < 0 and abs(own[column]) > largest:
                pivot, largest = column, abs(own[column])
        basis[pivot] = group
        for probe in range(len(probes)):
            probes[probe, pivot] = 0.0
        for row in range(width):
            factor = coordinates[row, pivot] / own[pivot]
            if factor != 0:
                for column in range(width):
                    coordinates[row, column] -= factor * own[column]
                coordinates[row, pivot] = factor
                for probe in range(len(probes)):
                    total = 0.0
                    for column in range(width):
                        total += coordinates[row, column] * probes[probe, column]
                    outside[row, probe] = total
    return outside
