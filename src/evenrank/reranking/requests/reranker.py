"""One request at a time, for `rerank_one` and the service alike."""

from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evenrank.arrays import Ints
from evenrank.reranking.methods.base import Selection
from evenrank.reranking.pacing.paced_policy import PacedPolicy
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.requests.plain import PlainRoute, Record
from evenrank.reranking.requests.request import Request, RequestOptions, read_request
from evenrank.tables.candidates.arrays import checked_arrays, score_array
from evenrank.tables.keys.ids import NOBODY, array_keys, listed_keys, one_key
from evenrank.tables.limits import CANDIDATES_PER_LIST
from evenrank.tables.reading import Reading


class RequestReranker:
    """Answers under one policy, through `paced` if that is given. Safe to share by threads.

    `reading` is how the policy's tables were read.
    """

    def __init__(self, policy: Policy, reading: Reading, paced: PacedPolicy | None = None) -> None:
        self.policy, self.paced, self._reading = policy, paced, reading
        self._guest = int(one_key(reading.guest)[0])
        self._route_for = cache(partial(PlainRoute.of, policy, paced))

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out the routes, which hold compiled code."""
        return RequestReranker, (self.policy, self._reading, self.paced)

    def rerank(
        self,
        user_id: object,
        item_ids: ArrayLike,
        scores: ArrayLike,
        k: int | None,
        options: RequestOptions,
    ) -> tuple[NDArray[Any], Ints]:
        """`Reranker.rerank_one`."""
        k = self.policy.length(k)
        if not options:
            ids, positions = self.plain(user_id, item_ids, scores, k)
            if positions is not None:
                if isinstance(ids, np.ndarray):
                    return ids.take(positions), positions
                shown = map(ids.__getitem__, positions.tolist())
                return np.fromiter(shown, object, len(positions)), positions
            item_ids = item_ids if hasattr(item_ids, "__len__") else ids  # An iterator is spent.
        request, selection = self.select(user_id, item_ids, scores, k, options)
        return request.answer(selection)

    def plain(
        self, user_id: object, ids: Any, scores: ArrayLike, k: int, record: Record | None = None
    ) -> tuple[Any, Ints | None]:
        """The ids, and the list's positions among them; None where only `select` can answer."""
        if (route := self._route_for(k)) is None:
            return ids, None
        as_text = type(ids) is list and 0 < len(ids) <= CANDIDATES_PER_LIST and type(ids[0]) is str
        if as_text and type(scores) in (list, np.ndarray):
            # One pass keys the user and the items, with no array of objects between.
            spelt = user_id if type(user_id) is str else str(one_key(user_id).item())
            keys, numbers = listed_keys([spelt, *ids]), score_array(scores)
            user_key, keys = keys.item(0), keys[1:]
            if numbers.shape != keys.shape:
                return ids, None
        else:
            ids, numbers = checked_arrays(ids, scores, 1)
            user_key, keys = one_key(user_id).item(), array_keys(ids)
        return ids, route.positions(self._unless_guest(user_key), keys, numbers, record)

    def select(
        self,
        user_id: object,
        item_ids: ArrayLike,
        scores: ArrayLike,
        k: int,
        options: RequestOptions,
    ) -> tuple[Request, Selection]:
        """Any request, as a shard of one."""
        user_key = self._unless_guest(one_key(user_id).item())
        request = read_request(self.policy, self._reading, user_key, item_ids, scores, options)
        rerank = (self.paced or self.policy).rerank
        return request, rerank(request.raw, k, request.profiles, request.catalogue)

    def _unless_guest(self, user_key: int) -> int:
        return NOBODY if user_key == self._guest else user_key
