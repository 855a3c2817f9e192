"""One stated policy's lists at growing strength, from its caps alone to all that it says."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from evenrank.evaluation.offline import OfflineEvaluation
from evenrank.evaluation.sweeps import LEAST_PROPORTION, Sweep
from evenrank.reranking.fitting.refusals import OutOfReachError
from evenrank.reranking.methods.base import RerankingMethod
from evenrank.reranking.methods.fair_topk import FairTopK
from evenrank.reranking.methods.targets import Shares, Targets
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.policy.stated import StatedPolicy


def sweep_policy(evaluation: OfflineEvaluation, stated: StatedPolicy, step: float) -> Sweep:
    """The last lists are those of `rerank`, and so come from a fit of all the stated lengths."""
    whole = evaluation.policy(stated.method, stated.lengths)
    for part in np.arange(0, 1 - step / 2, step).round(6).tolist():
        # Lists are whole, so a point between two that can be met may be just out of reach.
        with suppress(OutOfReachError):
            yield part, evaluation.lists(_weakened(whole, evaluation.k, part))
    yield 1.0, evaluation.show(whole.select)


def _weakened(whole: Policy, k: int, part: float) -> RerankingMethod:
    """The policy's method, gone a part of the way from no change."""
    method: Any = whole.method
    if isinstance(method, Targets):
        return _weakened_targets(method, cast(Learned, whole.learned), k, part)
    if isinstance(method, FairTopK):
        return replace(method, proportion=max(part * method.proportion, LEAST_PROPORTION))
    weight = 1 - part * (1 - method.relevance_weight)
    return cast(RerankingMethod, replace(method, relevance_weight=weight))


def _weakened_targets(method: Targets, learned: Learned, k: int, part: float) -> Targets:
    """A strict share moves from where it stands with no prices, and a best-effort one from 0."""
    # The strict constraints come first, in the order of `share`, `at_least` and `at_most`.
    unpriced = iter(learned.arrays["before"][learned.nearest(k)].tolist())

    def moved(share: float, sign: int) -> float:
        lacking = max(sign * (share - next(unpriced)), 0)
        return float(np.clip(share - sign * (1 - part) * lacking, 0, 1))

    def all_moved(given: Shares, sign: int) -> Shares:
        return {
            feature: {value: moved(share, sign) for value, share in shares.items()}
            for feature, shares in given.items()
        }

    return replace(
        method,
        share=None if method.share is None else moved(method.share, 1),
        at_least=all_moved(method.at_least, 1),
        at_most=all_moved(method.at_most, -1),
        each={feature: part * share for feature, share in method.each.items()},
        floors={
            feature: {value: part * share for value, share in shares.items()}
            for feature, shares in method.floors.items()
        },
    )
