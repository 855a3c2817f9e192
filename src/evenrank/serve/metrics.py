"""Prometheus metrics, built from counts at each scrape. No label comes from a request."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from evenrank.reranking.pacing.pacer import NEARLY_MET, Pacer
from evenrank.reranking.selection.constraints import Kind
from evenrank.serve.counters import MOST_VALUES
from evenrank.serve.reloading import LoadedPolicy
from evenrank.serve.service import LATENCY_BOUNDS, Service
from evenrank.serve.sharing import Counts

_COUNTS = {
    "lists": "Lists served.",
    "short_lists": "Lists with fewer than k items.",
    "lists_without_history": "Lists for a user of whom nothing is known.",
    "candidates": "Candidates received, without padding or repeats.",
    "unknown_items": "Candidates that are not in the catalogue.",
    "slots": "Slots filled.",
    "inserts": "Slots whose item was no candidate.",
    "protected_slots": "Slots whose item has any protected value.",
    "protected_slots_before": "The same in the recommender's own order.",
}
_MEANINGS = {f"{name}_total": meaning for name, meaning in _COUNTS.items()} | {
    "requests_total": "Requests for a list.",
    "lists_not_logged_total": "Lists that could not be written to the log.",
    "counters_unreachable": "1 while prices cannot be shared with other machines.",
    "value_slots_total": "Slots whose item has the value.",
    "protected_share": "The protected share under this policy.",
    "protected_share_before": "The same in the recommender's own order.",
    "value_share": "The value's share under this policy.",
    "protected_floor": "The share asked for.",
    "value_floor": "The share asked for the value.",
    "values_left_out": "Protected values that have no series.",
    "policy_info": "The method in use.",
    "policy_loaded_timestamp_seconds": "When the policy was loaded.",
    "policy_stale": "1 while the file on disk is refused.",
    "policy_reloads_total": "Changes of the policy file.",
    "constraint_price": "What a slot that counts for the constraint gains, or for a ceiling loses.",
    "constraint_at_limit": "1 while the price can rise no further.",
    "constraint_target": "The floor or the ceiling.",
    "constraint_share": "The constraint's share under this policy.",
    "constraint_share_before": "The same in the recommender's own order.",
    "constraint_shortfall": "How far the share is on the wrong side of its target.",
    "constraint_weight_total": "The slots, or the exposure, that counted for the constraint.",
    "weight_total": "All slots, or all exposure, under this policy.",
    "best_effort_floors": "Best-effort floors, with a series or not.",
    "best_effort_floors_short": "Those that are short by over a tenth under this policy.",
    "best_effort_floors_at_limit": "Those whose price can rise no further.",
}


class _Sample(NamedTuple):
    name: str
    labels: Mapping[str, str]
    number: float


class Metrics(Collector):
    """The metrics of all the machine's workers, whichever of them is asked."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        counts = self._service.counts()
        by_name = defaultdict(list)
        for sample in self._samples(counts):
            by_name[sample.name].append(sample)
        for name, samples in by_name.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"evenrank_{name}", _MEANINGS[name], labels=list(samples[0].labels))
            for _, labels, number in samples:
                family.add_metric(list(labels.values()), number)
            yield family
        bounds = [*map(str, LATENCY_BOUNDS), "+Inf"]
        running = accumulate(counts["", "latency", str(at)] for at in range(len(bounds)))
        yield HistogramMetricFamily(
            "evenrank_request_seconds",
            "The time from taking up a request to sending its list.",
            list(zip(bounds, running, strict=True)),
            counts["", "nanoseconds"] / 1e9,
        )

    def _samples(self, counts: Counts) -> Iterator[_Sample]:
        service = self._service
        for status in sorted({"200", *(key[2] for key in counts if key[:2] == ("", "status"))}):
            yield _Sample("requests_total", {"status": status}, counts["", "status", status])
        if service.log is not None:
            yield _Sample("lists_not_logged_total", {}, service.log.lists_lost)
        if service.sync is not None:
            yield _Sample("counters_unreachable", {}, service.sync.status == "unreachable")
        for name, policy in service.policies.loaded.items():
            samples = [*_of_policy(policy, counts)]
            samples.append(_Sample("policy_stale", {}, name in service.policies.stale))
            for pacer in policy.pacers:
                samples += _of_constraints(pacer)
            yield from (each._replace(labels={"policy": name, **each.labels}) for each in samples)


def _of_policy(policy: LoadedPolicy, counts: Counts) -> Iterator[_Sample]:
    counters = policy.counters
    ever = policy.name, ""  # How the keys start that count over all the versions of its file.
    now = policy.name, policy.sha256
    for name in _COUNTS:
        yield _Sample(f"{name}_total", {}, counts[*ever, name])
    slots = counts[*now, "slots"] or math.nan
    yield _Sample("protected_share", {}, counts[*now, "protected_slots"] / slots)
    yield _Sample("protected_share_before", {}, counts[*now, "protected_slots_before"] / slots)
    if counters.share_floor is not None:
        yield _Sample("protected_floor", {}, counters.share_floor)
    for value in counters.values:
        labels = dict(zip(("feature", "value"), value, strict=True))
        yield _Sample("value_slots_total", labels, counts[*ever, "value_slots", *value])
        yield _Sample("value_share", labels, counts[*now, "value_slots", *value] / slots)
        if value in counters.floors:
            yield _Sample("value_floor", labels, counters.floors[value])
    yield _Sample("values_left_out", {}, counters.values_left_out)
    yield _Sample("policy_info", {"method": policy.reranker.policy.method.name}, 1)
    yield _Sample("policy_loaded_timestamp_seconds", {}, policy.loaded_at)
    for outcome in ("loaded", "refused"):
        count = counts[*ever, "reloads", outcome]
        yield _Sample("policy_reloads_total", {"outcome": outcome}, count)


def _of_constraints(pacer: Pacer) -> Iterator[_Sample]:
    constraints = pacer.constraints
    length = {"k": str(pacer.k)}
    snapshot = pacer.snapshot()
    before, after = snapshot.shares()
    targets = constraints.stated_shares
    columns = {
        "price": snapshot.prices,
        "at_limit": snapshot.at_limit,
        "target": targets,
        "share": after,
        "share_before": before,
        "shortfall": np.maximum(constraints.signs * (targets - after), 0),
        "weight_total": snapshot.after,
    }
    others = ~constraints.strict
    # A floor for each of many sellers would swamp Prometheus, and any few of them tell little.
    shown = constraints.strict.copy()
    for kind in (Kind.STATED_SHARE, Kind.FAIR_SHARE):
        if np.count_nonzero(others & (more := shown | (constraints.kinds == kind))) <= MOST_VALUES:
            shown = more
    for at in np.flatnonzero(shown):
        kind_name = Kind(constraints.kinds[at]).name.lower()
        labels = length | {"kind": kind_name, "constraint": constraints.names[at]}
        for name, column in columns.items():
            yield _Sample(f"constraint_{name}", labels, float(column[at]))
    yield _Sample("weight_total", length, snapshot.weight)
    if others.any():
        short = after < NEARLY_MET * targets
        for name, flags in {"": others, "_short": short, "_at_limit": snapshot.at_limit}.items():
            yield _Sample(f"best_effort_floors{name}", length, int((flags & others).sum()))
