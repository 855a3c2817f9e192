"""FA*IR (Zehlike, Bonchi, Castillo, Hajian, Megahed and Baeza-Yates 2017)."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from evenrank.arrays import Flags, Ints
from evenrank.errors import check_number
from evenrank.reranking.methods.base import Context, RerankingMethod
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.selection import scratch
from evenrank.reranking.selection.batch import Batch, Pick, Selection
from evenrank.reranking.selection.bundles import Caps
from evenrank.reranking.selection.quota_kernels import quota_top_k
from evenrank.reranking.selection.selector import Remarks, Selector


@dataclass(frozen=True, kw_only=True)
class FairTopK(RerankingMethod):
    """Every prefix of a list has as many protected items as a binomial test requires.

    Attributes:
        proportion: The share of protected items that a fair list would have on average.
        significance: The chance that a list drawn at that proportion fails the test.
        adjust: Hold that chance over all the prefixes together, not for each alone.

    Raises:
        InputError: If `proportion` or `significance` is not strictly between 0 and 1.

    Examples:
        >>> import evenrank as er, polars as pl
        >>> genres = ["Drama", "Drama", "Comedy", "Horror"]
        >>> items = pl.DataFrame({"item_id": [1, 2, 3, 4], "genre": genres})
        >>> method = er.FairTopK(proportion=0.7, adjust=False)
        >>> reranker = er.Reranker(items, protect={"genre": "Horror"}, method=method)
        >>> reranker.rerank_one("ann", [1, 2, 3, 4], [1.0, 0.9, 0.8, 0.0], k=2)[0].tolist()
        [1, 4]
    """

    name = "fair-topk"
    proportion: float = 0.5
    significance: float = 0.1
    adjust: bool = True

    def __post_init__(self) -> None:
        check_number("proportion", self.proportion, 0, 1, ends=False)
        check_number("significance", self.significance, 0, 1, ends=False)

    def quotas(self, k: int) -> Ints:
        """What the test requires.

        Args:
            k: The length of a list.

        Returns:
            The fewest protected items in each prefix of the list.

        Examples:
            >>> import evenrank as er
            >>> er.FairTopK(proportion=0.5, adjust=False).quotas(7).tolist()
            [0, 0, 0, 1, 1, 1, 2]
        """
        return _quotas(k, self.proportion, self.significance, self.adjust)

    def _selector(self, catalogue: Catalogue, context: Context) -> Selector:
        return _QuotaSelector(self, catalogue)


class _QuotaSelector(Selector):
    def __init__(self, method: FairTopK, catalogue: Catalogue) -> None:
        self._method = method
        super().__init__(catalogue, self._for_catalogue)

    def _for_catalogue(self, catalogue: Catalogue) -> Pick:
        return partial(self._top_k, catalogue.protected_items, catalogue.cap_arrays)

    def _top_k(self, protected: Flags, caps: Caps, batch: Batch, k: int) -> Ints:
        picks = np.empty((len(batch.rows), k), np.int64)
        used = scratch.zeros(len(caps.limits))
        quota_top_k(batch.candidates(), protected, self._method.quotas(k), caps, used, picks)
        return picks

    def delivered(self, selection: Selection) -> int:
        """How many lists are below their quota somewhere."""
        filled = selection.picks >= 0
        protected = self.catalogue.protected_items[selection.item_rows()] & filled
        short = protected.cumsum(axis=1) < self._method.quotas(filled.shape[1])
        short &= np.arange(filled.shape[1]) >= selection.batch.lists.movable["kept"][:, None]
        return int((short & filled).any(axis=1).sum())

    def remarks(self, k: int, delivered: int) -> Remarks:
        if not self._method.quotas(k).any():
            note = (
                f"fair-topk demands nothing of {k} items at proportion "
                f"{self._method.proportion:g}. Raise its proportion or significance, "
                "or state the share that you want."
            )
            return Remarks((note,))
        note = f"fair-topk ran out of protected candidates in {delivered:,} lists."
        return Remarks((note,) if delivered else ())


@lru_cache(maxsize=64)
def _quotas(k: int, proportion: float, significance: float, adjust: bool) -> Ints:
    from scipy.special import bdtr

    lengths = np.arange(1, k + 1)[:, None]
    at_most = bdtr(np.minimum(np.arange(k + 1), lengths), lengths, proportion)

    def quotas_at(level: float) -> Ints:
        return np.asarray((at_most <= level).sum(axis=1))

    if not adjust or _chance_of_failing(quotas_at(significance), proportion) <= significance:
        return quotas_at(significance)
    # The table changes only at these levels: find the highest that fails rarely enough.
    levels = np.unique(np.append(at_most[at_most <= significance], 0.0))
    passes, fails = 0, len(levels) - 1
    while fails - passes > 1:
        middle = (passes + fails) // 2
        rare = _chance_of_failing(quotas_at(levels[middle]), proportion) <= significance
        passes, fails = (middle, fails) if rare else (passes, middle)
    return quotas_at(levels[passes])


def _chance_of_failing(quotas: Ints, proportion: float) -> float:
    surviving = np.ones(1)  # The chance of each count of protected items, with no failure so far.
    for quota in quotas:
        surviving = np.convolve(surviving, [1 - proportion, proportion])
        surviving[:quota] = 0
    return float(1 - surviving.sum())
