"""One request as a batch of one list, with its own options. Nothing here needs Polars."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evenrank.arrays import Floats, Ints, Sparse
from evenrank.errors import check_count, check_mapping
from evenrank.reranking.policy.catalogue import Catalogue, Protect
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.policy.profiles import Profiles, profile
from evenrank.reranking.requests.catalogue import (
    for_items,
    values_within,
    with_availability,
    with_limits,
)
from evenrank.reranking.selection.batch import ANY_INSERTS, InsertLimits
from evenrank.tables.candidates.arrays import Ids, checked_list, without_guest
from evenrank.tables.candidates.cleaning import RawLists
from evenrank.tables.candidates.cleaning_kernels import PADDING_KEY, PIN_SCORE
from evenrank.tables.keys.ids import array_keys, id_array, one_key, paired_keys
from evenrank.tables.keys.numbering import Index
from evenrank.tables.reading import Reading, names

_NO_KEYS = np.empty(0, np.int64)


class RequestOptions(TypedDict, total=False):
    """What one request may say besides its candidates. See `Reranker.rerank_one`."""

    history: ArrayLike | None
    shown: ArrayLike | None
    exclude: ArrayLike | None
    pin: ArrayLike | None
    new_items: Mapping[Any, Mapping[str, Any]] | None
    lift_caps: str | Sequence[str] | None
    inserts: bool | int | None
    within: Protect | None


class Request(NamedTuple):
    """A request, ready for `Policy.rerank`."""

    ids: Ids
    """The candidates' ids, followed by those of any pins that are not among them."""
    supplied: int
    """How many of the ids are candidates."""
    raw: RawLists
    profiles: Profiles | None = None
    catalogue: Catalogue | None = None
    insert_limits: InsertLimits = ANY_INSERTS


def read_request(
    policy: Policy,
    reading: Reading,
    user_id: object,
    item_ids: ArrayLike,
    scores: ArrayLike,
    options: RequestOptions,
) -> Request:
    """Check a request. `reading` is how the catalogue was read."""
    ids, keys, numbers = checked_list(item_ids, scores)
    user_keys = without_guest(one_key(user_id), reading.guest)
    supplied = len(ids)
    if not options:
        return Request(ids, supplied, RawLists(user_keys, np.array((0, supplied)), keys, numbers))
    catalogue = policy.catalogue
    profiles = own = None
    had = _NO_KEYS
    if (history := options.get("history")) is not None:
        had = _distinct_keys(history)
        items = Sparse(np.array([0, len(had)]), catalogue.index.find(had))
        profiles = profile(catalogue, user_keys, items, policy.tastes_kept)
        if factors := policy.factors:
            profiles = profiles._replace(vectors=factors.of_users(items.offsets, had))
        if policy.guards.unseen:
            profiles = profiles._replace(had=Index.of(paired_keys(user_keys, had)))
    shown = _distinct_keys(options.get("shown"))
    pin_ids = _ids(options.get("pin"))
    pins = array_keys(pin_ids)
    if len(pins):
        ids, keys, numbers = _with_pins(id_array(ids), keys, numbers, pin_ids, pins)
    if len(left_out := np.append(shown, _keys(options.get("exclude")))):
        keys = np.where(np.isin(keys, left_out), PADDING_KEY, keys)
    raw = RawLists(user_keys, np.array((0, len(ids))), keys, numbers)
    new_items = options.get("new_items") or {}
    lifted = names(options.get("lift_caps"))
    check_mapping("new_items", new_items, "{901: {'seller': 's7'}}")
    if new_items or lifted or (catalogue.caps and len(shown) + len(pins)):
        own = for_items(catalogue, np.append(keys, shown), new_items, lifted, reading)
        if column := policy.guards.available:
            own = with_availability(own, catalogue, column, new_items, reading)
        own = with_limits(own, shown, _pins_left(policy, raw, pins, own, profiles))
    return Request(
        ids, supplied, raw, profiles, own, _insert_limits(policy, options, had, left_out)
    )


def _insert_limits(
    policy: Policy, options: RequestOptions, had: Ints, left_out: Ints
) -> InsertLimits:
    limits = ANY_INSERTS
    most = options.get("inserts")
    if most is not None and most is not True:
        most = 0 if most is False else most
        check_count("inserts", most, 0)
        limits = limits._replace(most=int(most))
    if not (limits.most and policy.method._inserts()):
        return limits
    barred = policy.catalogue.index.find(np.concatenate((had, left_out)))
    return InsertLimits(limits.most, barred, values_within(policy.catalogue, options.get("within")))


def _pins_left(
    policy: Policy, raw: RawLists, pins: Ints, own: Catalogue, profiles: Profiles | None
) -> Ints:
    """The pins that neither the request nor a guard removes. Only they may go over a cap."""
    removals = policy.guards.removals(raw, own, profiles or policy.profiles)
    return np.intersect1d(pins, raw.item_keys if removals is None else raw.item_keys[removals == 0])


def _ids(given: ArrayLike | None) -> NDArray[Any]:
    one = isinstance(given, str | int | np.generic)
    return id_array([] if given is None else [given] if one else given).ravel()


def _keys(given: ArrayLike | None) -> Ints:
    return _NO_KEYS if given is None else array_keys(_ids(given))


def _distinct_keys(given: ArrayLike | None) -> Ints:
    return _NO_KEYS if given is None else np.unique(_keys(given))


def _with_pins(
    ids: NDArray[Any], keys: Ints, scores: Floats, pin_ids: NDArray[Any], pins: Ints
) -> tuple[NDArray[Any], Ints, Floats]:
    """Give pins the highest scores, in their own order, adding those that are no candidates."""
    absent = ~np.isin(pins, keys)
    if absent.any():
        both = ids, pin_ids[absent]
        ids = np.concatenate(both, dtype=ids.dtype if ids.dtype == pin_ids.dtype else object)
        keys = np.append(keys, pins[absent])
    index = Index.of(pins)
    places = index.find(keys).astype(np.float64)
    count = len(index.keys)
    scores = np.append(scores.astype(np.float64), np.zeros(absent.sum()))
    return ids, keys, np.where(places < count, PIN_SCORE * (count - places), scores)
