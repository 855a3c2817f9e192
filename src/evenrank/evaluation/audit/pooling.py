"""Which classes and groups of raters may be shown, so that no figure describes a handful of people.

Hiding small groups is not enough, since a class's total less its shown groups gives the rest away.
So larger groups are hidden with them, until every sum or difference of shown figures still mixes
at least `FEWEST_PEOPLE` people.
"""

from typing import NamedTuple

import numpy as np

from evenrank.arrays import Flags, Floats, Ints, sums_by
from evenrank.tables.groups import Groups

FEWEST_PEOPLE = 10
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
    vectors = np.hstack([np.eye(codes.max() + 1)[codes] for codes in classes.T])
    small = people < FEWEST_PEOPLE
    hidden, unused = small.copy(), people.copy()
    for _ in range(FEWEST_PEOPLE if small.any() else 0):
        # Hidden groups cost nothing more; of the others, the smallest are missed least.
        order = np.lexsort((np.where(hidden, -unused, people), ~hidden))
        basis, uncovered = _basis(vectors, order[unused[order] > 0], small)
        if uncovered.any():
            return hidden, int(uncovered.argmax())
        parts = np.linalg.lstsq(vectors[basis].T, vectors[small].T)[0]
        cover = basis[np.abs(parts).max(axis=1) > _NOISE]
        hidden[cover] = True
        unused[cover] -= 1
    return hidden, None


def _basis(vectors: Floats, order: Ints, wanted: Flags) -> tuple[Ints, Flags]:
    """The first independent vectors in this order, and the wanted ones that they do not span."""
    rest = vectors.copy()
    basis: list[int] = []
    while True:
        outside = np.einsum("ij,ij->i", rest, rest) > _NOISE**2
        if not (outside & wanted).any() or not outside[order].any():
            return np.array(basis, np.int64), outside & wanted
        basis.append(order[outside[order].argmax()])
        direction = rest[basis[-1]] / np.linalg.norm(rest[basis[-1]])
        rest -= np.outer(rest @ direction, direction)
