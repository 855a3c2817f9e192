"""Each method's lists at a series of settings, from the weakest to the strongest."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np

from evenrank.arrays import Floats
from evenrank.evaluation.custom import CustomReranker, show_custom
from evenrank.evaluation.offline import OfflineEvaluation
from evenrank.evaluation.seller_baselines import fairrec, lorenz
from evenrank.evaluation.sellers import Sellers
from evenrank.evaluation.top_k_lists import TopKLists
from evenrank.reranking.batches.exposure import Exposure
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.policy.policy import METHODS

Sweep: TypeAlias = Iterator[tuple[float, TopKLists]]
_HIGHEST_PRICE = 1e3
LEAST_PROPORTION = 1e-6


def sweeps(
    evaluation: OfflineEvaluation,
    custom: Mapping[str, CustomReranker],
    sellers: Sellers | None,
    step: float,
) -> dict[str, Sweep]:
    """Every sweep by name. None does any work until it is iterated."""

    def varying(method: Any, keyword: str, settings: Floats) -> Sweep:
        return _sweep(lambda value: evaluation.lists(method(**{keyword: value})), settings)

    rising = np.minimum(np.arange(0, 1 + step / 2, step), 1)
    found = {name: varying(each, "relevance_weight", 1 - rising) for name, each in METHODS.items()}
    proportions = np.maximum(rising[rising < 1 - step / 2], LEAST_PROPORTION)
    found["fair-topk"] = varying(METHODS["fair-topk"], "proportion", proportions)
    found["targets"] = _sweep_shares(evaluation, step)
    if sellers is not None:
        start = cast(Targets, evaluation.reranker.method)
        found["targets"] = _sweep_floors(evaluation, start, rising)
        # An insert is matched by the history, which the baselines do not have.
        scores_alone = replace(start, costs="scores", inserts=0)
        found["targets-scores"] = _sweep_floors(evaluation, scores_alone, rising)
        found["fairrec"] = _sweep(partial(fairrec, sellers), rising)
        found["lorenz"] = _sweep(partial(lorenz, sellers), 1 - rising)
    for name, own in custom.items():
        found[name] = _sweep(partial(show_custom, evaluation, name, own), 1 - rising)
    return found


def _sweep(show: Callable[[float], TopKLists], settings: Floats) -> Sweep:
    return ((setting, show(setting)) for setting in settings.round(6).tolist())


def _sweep_floors(evaluation: OfflineEvaluation, start: Targets, parts: Floats) -> Sweep:
    """Rising parts of each fair share, until the slots run out."""
    for part in parts.round(6).tolist():
        policy = evaluation.policy(replace(start, each=dict.fromkeys(start.each, part)))
        yield part, evaluation.show(policy.select)
        if cast(Learned, policy.learned).ration < 1:
            return


def _sweep_shares(evaluation: OfflineEvaluation, step: float) -> Sweep:
    """The lists of `Targets` at rising prices, chosen so that shares are about a step apart.

    Any price gives the best lists for the share that it buys, so none needs a fit.
    """
    show = evaluation.at_any_prices(Targets(share=0))
    price = reached = 0.0
    rise = step / 10
    points = 0
    while price < _HIGHEST_PRICE:
        shown = show(np.array([price + rise * bool(points)]))
        share = float(Exposure.of(evaluation.catalogue, evaluation.positions(shown)).share())
        if not points:
            # Where protected items are rare, a whole step could be more than the budget buys.
            first_step = float(np.clip(share / 10, step / 10, step))
        else:
            wanted = first_step if points <= 20 else step
            factor = np.clip(wanted / max(share - reached, 1e-9), 0.3, 3)
            if share - reached > 2 * wanted and rise > 1e-9:  # It overshot: try a smaller rise.
                rise *= factor
                continue
            price += rise
            rise *= factor
        if not points or share > reached:
            yield float(np.floor(share * 1e4) / 1e4), shown
            reached = share
            points += 1
