"""What a re-ranking method is: a rule that picks each list from its candidates."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from numpy.typing import ArrayLike

from evenrank.errors import InputError
from evenrank.options import Settings
from evenrank.reranking.methods.custom import CandidateList, pick_in_order
from evenrank.reranking.policy.catalogue import Catalogue, Protect
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.policy.profiles import HistoryTotals
from evenrank.reranking.selection.batch import Batch
from evenrank.reranking.selection.constants import Constants
from evenrank.reranking.selection.selector import Selector
from evenrank.shards import Shards


class Context(NamedTuple):
    """What a policy knows beyond its catalogue."""

    history: HistoryTotals | None
    learned: Learned | None
    constants: Constants


class RerankingMethod(Settings):
    """A way to pick each list. For one of your own, subclass it with a `name` and an `order`.

    It then runs in every call and on Spark, and pins, masks and caps hold as under any method. A
    policy with it cannot be saved.

    Attributes:
        name: What summaries and reasons call the method.
        needs_protected: Whether a policy with nothing protected is an error.

    Raises:
        InputError: From `Reranker`, if the subclass has no `name` or no `order`.

    Examples:
        >>> import evenrank as er, numpy as np, polars as pl
        >>> class ProtectedFirst(er.RerankingMethod):
        ...     name = "protected-first"
        ...     def order(self, candidates, k):
        ...         return np.flatnonzero(candidates.protected)[:1]
        >>> items = pl.DataFrame({"item_id": [1, 2, 3], "seller": ["big", "big", "small"]})
        >>> reranker = er.Reranker(items, protect={"seller": "small"}, method=ProtectedFirst())
        >>> reranker.rerank_one("ann", [1, 2, 3], [0.9, 0.8, 0.1], k=2)[0].tolist()
        [3, 1]
    """

    name: ClassVar[str]
    needs_protected: ClassVar[bool] = True
    uses_tolerance: ClassVar[bool] = False
    learns: ClassVar[bool] = False
    constants: ClassVar[Constants] = Constants()

    def order(self, candidates: CandidateList, k: int) -> ArrayLike:
        """Choose from the candidates of one list. Several threads may call it at once.

        Args:
            candidates: One list's candidates, best first, without its pins and masks.
            k: The length of the list.

        Returns:
            Distinct positions among those candidates, in the order in which to show them. Any that
            a cap refuses is skipped, and the rest follow in the recommender's order.

        Raises:
            NotImplementedError: Under evenrank's own methods, which pick whole batches in kernels.

        Examples:
            >>> import evenrank as er, numpy as np
            >>> class Bonus(er.RerankingMethod):
            ...     name = "bonus"
            ...     def order(self, candidates, k):
            ...         return np.argsort(-(candidates.relevance + 0.5 * candidates.protected))
            >>> relevance, protected = np.array([1.0, 0.7, 0.0]), np.array([False, True, False])
            >>> Bonus().order(er.CandidateList(relevance, protected), k=2).tolist()
            [1, 0, 2]
        """
        raise NotImplementedError

    def _selector(self, catalogue: Catalogue, context: Context) -> Selector:
        """Prepare whatever is the same for every list."""
        if type(self).order is RerankingMethod.order or not hasattr(self, "name"):
            raise InputError(
                f"{type(self).__name__} needs a `name` and a method `order(self, candidates, k)`. "
                "See help(er.RerankingMethod)."
            )
        return Selector(catalogue, lambda own: partial(pick_in_order, self.name, self.order, own))

    def _named_values(self) -> Protect:
        """The features and values that the settings refer to."""
        return {}

    def _favoured_values(self) -> Protect:
        """The values that count as protected where the user names none."""
        return {}

    def _uses_tastes(self) -> bool:
        """Whether profiles must keep each user's count of each value."""
        return False

    def _inserts(self) -> bool:
        """Whether lists may hold items that were no candidates."""
        return False

    def _learn(
        self, batches: Shards[Batch], catalogue: Catalogue, context: Context, lengths: Sequence[int]
    ) -> Learned | None:
        """Learn from a batch of candidates, if the method does."""
        return None
