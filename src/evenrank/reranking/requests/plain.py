"""The quick route for one request that has nothing but its candidates."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from evenrank.arrays import Floats, Ints
from evenrank.reranking.methods.greedy import GreedyPick
from evenrank.reranking.pacing.paced_policy import PacedPolicy
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.requests.kernels import PlainRequest, held, rerank_request
from evenrank.reranking.requests.prebound import entry_point
from evenrank.reranking.selection import scratch
from evenrank.reranking.selection.picking import PricedPick
from evenrank.tables.keys.ids import frozen


class Served(NamedTuple):
    """One list, for whoever counts what is served."""

    items: Ints
    """Each candidate's position in the catalogue, best first."""
    picks: Ints
    """One row of k places among those, padded with −1."""
    history_size: int
    own_catalogue: Catalogue | None = None


Record: TypeAlias = Callable[[Served], None]


class PlainRoute:
    """Gives the lists of k of `Policy.rerank`, or of `paced`, in one compiled call."""

    def __init__(
        self, policy: Policy, paced: PacedPolicy | None, pick: GreedyPick | PricedPick, k: int
    ) -> None:
        self._k, self._history_sizes = k, (users := policy.profiles).sizes
        self._pacer = paced.pacer_for(k) if paced else None
        pacing = greedy = by_score = by_history = None
        if isinstance(pick, GreedyPick):
            greedy = pick.penalty, pick.relevance_weight, pick.personal, users.tolerances, pick.caps
            self._zeros = pick.scratch_size
        else:
            priced, self._members = (pick.rules, pick.prices), pick.rules.members
            self._zeros = max(len(pick.rules.caps.limits), pick.valuation.scratch_size)
            if model := pick.valuation.model:
                by_history = priced, model, users.sizes, users.tastes, users.taste_counts
            else:
                by_score = priced
            if paced and not paced.fixed:
                pacing = paced.pacer_for(k).state, self._members, pick.prices
        lookups = policy.catalogue.index, users.lookup
        steps = lookups, policy.scales, pacing, greedy, by_score, by_history
        self._steps = tuple(step and held(step) for step in steps)
        nothing = 0, frozen(np.empty(0, np.int64)), frozen(np.empty(0))
        example = PlainRequest(*nothing, *self._room(0))
        self._kernel = entry_point(rerank_request, example, *self._steps)

    @classmethod
    def of(cls, policy: Policy, paced: PacedPolicy | None, k: int) -> "PlainRoute | None":
        """None where the method has no such route."""
        pick = paced.plain(k) if paced else policy.select.plain(k)
        return cls(policy, paced, pick, k) if isinstance(pick, GreedyPick | PricedPick) else None

    def _room(self, size: int) -> tuple[Floats, Ints, Ints, Ints]:
        items, picks = np.empty(size, np.uint32), np.empty((1, self._k), np.int32)
        return scratch.zeros(self._zeros), items, picks, np.empty(self._k, np.int64)

    def positions(
        self, user_key: int, keys: Ints, scores: Floats, record: Record | None = None
    ) -> Ints | None:
        """Where the list's items stand among the candidates; None if a score is not finite."""
        keys = np.ascontiguousarray(keys, np.int64)
        scores = np.ascontiguousarray(scores, np.float64)
        zeros, items, picks, positions = self._room(len(keys))
        request = user_key, keys, scores, zeros, items, picks, positions  # A bare tuple will do.
        length, candidates, row = self._kernel(request, *self._steps)
        if length < 0:
            return None
        if self._pacer:
            self._pacer.count(self._members, items, picks)
        if record:
            record(Served(items[:candidates], picks, self._history_sizes[row]))
        return positions if length == self._k else positions[:length]
