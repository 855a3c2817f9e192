"""What re-ranking did, as sums over shards and then as a summary."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple, TypedDict

import numpy as np

from evenrank.arrays import Floats, Ints, ratio
from evenrank.errors import described, listed
from evenrank.reranking.batches.coverage import Coverage
from evenrank.reranking.batches.exposure import Exposure
from evenrank.reranking.fitting.results import fit_summary
from evenrank.reranking.policy.catalogue import Catalogue
from evenrank.reranking.policy.guards import Removal
from evenrank.reranking.policy.policy import Policy
from evenrank.reranking.selection.batch import Batch, Selection
from evenrank.reranking.selection.measures import exposure_weights, slot_weights
from evenrank.tables.table import Notes

_LOSS_STEPS = 1_000
_NOTABLE = 0.01  # Of all slots.


class Change(TypedDict):
    """A share in the recommender's own top k, and in the re-ranked lists."""

    before: float
    after: float


class ValueChange(Change):
    """The same for one protected value."""

    feature: str
    value: str


class RerankSummary(TypedDict, total=False):
    """What `rerank --json` prints. Shares are there where anything is protected."""

    inputs: dict[str, Notes]
    method: str
    k: int
    users: int
    features: list[str]
    columns_left_out: list[str]
    caps: dict[str, int]
    guards: dict[str, Any]
    counts: dict[str, int]
    user_loss: dict[str, float]
    share: Change
    exposure: Change
    by_value: list[ValueChange]
    fit: dict[str, Any]
    remarks: list[str]
    missed: list[str]
    """The floors and ceilings that these lists are further from than chance explains."""


class _Shares(NamedTuple):
    slots: Exposure
    discounted: Exposure
    by_value: Exposure

    @classmethod
    def of(cls, policy: Policy, selection: Selection) -> "_Shares":
        catalogue = policy.catalogue
        weights = exposure_weights(policy.select.measure, selection.picks.shape[1])
        items = selection.items()
        places = np.nonzero(selection.picks >= 0)[1]
        return cls(
            Exposure.of(catalogue, items),
            Exposure.of(catalogue, items, weights[places]),
            Exposure.by_value(catalogue, items),
        )


class RerankTotals(NamedTuple):
    """Sums over lists."""

    users: int
    supplied: int
    candidates: int
    featureless: int
    short_lists: int
    flat_users: int
    inserts: int
    inserts_without_history: int
    before: _Shares
    after: _Shares
    users_by_loss: Ints


def measure(policy: Policy, batch: Batch, picks: Ints, supplied: int) -> RerankTotals:
    """Compare one shard's picks with the recommender's own."""
    catalogue = policy.catalogue
    k = picks.shape[1]
    own = batch.top(k)
    inserted = Selection(batch, picks).inserted()
    candidates = np.where(inserted, -1, picks)
    relevance = np.append(batch.lists.relevance, 0.0)[np.stack([own, candidates])]
    kept = (relevance * slot_weights(policy.select.measure, k)).sum(axis=2)
    losses = np.clip(1 - ratio(kept[1], kept[0], 1.0), 0, 1)
    steps = np.ceil(losses * _LOSS_STEPS - 1e-6).astype(np.int64)
    widths = catalogue.values.offsets[batch.items + 1] - catalogue.values.offsets[batch.items]
    return RerankTotals(
        users=len(picks),
        supplied=supplied,
        candidates=len(batch.items),
        featureless=int((widths == 0).sum()),
        short_lists=int((picks[:, -1] < 0).sum()),
        flat_users=int((~batch.profiles.tolerances[batch.rows].any(axis=1)).sum()),
        inserts=int(inserted.sum()),
        inserts_without_history=int(inserted[batch.profiles.sizes[batch.rows] == 0].sum()),
        before=_Shares.of(policy, Selection(batch, own)),
        after=_Shares.of(policy, Selection(batch, picks)),
        users_by_loss=np.bincount(steps, minlength=_LOSS_STEPS + 1),
    )


def summarise(policy: Policy, k: int, totals: RerankTotals, coverage: Coverage) -> RerankSummary:
    """The outcome in Python numbers, ready for JSON."""
    catalogue = policy.catalogue
    removed = coverage.removed
    summary: RerankSummary = {
        "method": described(policy.method),
        "k": k,
        "users": totals.users,
        "features": list(catalogue.labels),
        "columns_left_out": catalogue.left_out,
        "caps": catalogue.caps,
        "guards": asdict(policy.guards),
        "counts": {
            "padding_or_repeats_dropped": totals.supplied - totals.candidates - int(removed.sum()),
            "unavailable_candidates_left_out": int(
                removed[Removal.UNAVAILABLE] + removed[Removal.UNKNOWN]
            ),
            "seen_candidates_left_out": int(removed[Removal.SEEN]),
            "candidates_without_features": totals.featureless,
            "short_lists": totals.short_lists,
            "users_given_equal_tolerances": totals.flat_users * policy.method.uses_tolerance,
            "candidates_not_in_the_catalogue": coverage.not_in_catalogue,
            "users_without_history": coverage.users_without_history * bool(policy.history),
        },
        "user_loss": _loss_spread(totals.users_by_loss),
    }
    if policy.method._inserts():
        summary["counts"]["inserts"] = totals.inserts
        summary["counts"]["unmatched_inserts"] = totals.inserts_without_history
    if len(catalogue.protected):
        slots, discounted, by_value = (
            np.stack([before.share(0.0), after.share(0.0)], axis=-1)
            for before, after in zip(totals.before, totals.after, strict=True)
        )
        summary["share"] = _change(slots)
        summary["exposure"] = _change(discounted)
        summary["by_value"] = [
            {"feature": feature, "value": value, **_change(pair)}
            for (feature, value), pair in zip(
                catalogue.describe(catalogue.protected), by_value, strict=True
            )
        ]
    if policy.learned is not None:
        summary["fit"] = fit_summary(policy.learned, k)
    return summary


def notes_on(catalogue: Catalogue, summary: RerankSummary) -> Iterator[str]:
    """Where the result is not what protecting those values would lead one to expect."""
    had = catalogue.items_per_value[catalogue.protected]
    if absent := catalogue.describe(catalogue.protected[had == 0]):
        yield f"No item in the catalogue has {listed('='.join(each) for each in absent)}."
    share = summary.get("share")
    if share and "fit" not in summary and share["after"] < share["before"] - _NOTABLE:
        yield "The protected share fell: the caps, or a method that seeks variety, work against it."


def _change(pair: Floats) -> Change:
    return {"before": float(pair[0]), "after": float(pair[1])}


def _loss_spread(users_by_loss: Ints) -> dict[str, float]:
    """How much of their list's scaled relevance users gave up, rounded up to 0.1%."""
    reached = np.cumsum(users_by_loss)
    points = {"median": 0.5, "p90": 0.9, "p99": 0.99, "most": 1.0}
    return {"users_who_lose_nothing": float(reached[0] / max(reached[-1], 1))} | {
        name: int(np.searchsorted(reached, share * reached[-1])) / _LOSS_STEPS
        for name, share in points.items()
    }
