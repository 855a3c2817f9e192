"""The protocol of Sonboli, Eskandanian, Burke, Liu and Mobasher (2020), from public functions."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from evenrank.datasets import load_kiva, load_movies, public, random_split
from evenrank.errors import InputError, check_count
from evenrank.evaluation import evaluate_lists, tradeoff
from evenrank.experiments import published
from evenrank.experiments.reproduction import Findings, Reproduction
from evenrank.progress import announce, track
from evenrank.recommender.nmf import recommend, tune_factors
from evenrank.reranking.methods.mmr import MMR
from evenrank.reranking.policy.policy import METHODS
from evenrank.reranking.reranker import Reranker
from evenrank.tables.columns import HISTORY, ITEM, TEST, USER
from evenrank.tables.loading import load
from evenrank.tables.reading import Reading
from evenrank.tables.table import TableLike

PREPARED = public.PublicSet(
    "A prepared set of film lists",
    (("candidates-nmf.parquet",), ("items.csv",), ("train.parquet",), ("test.parquet",)),
    "`evenrank recommend`",
)
_CANDIDATES = 200
_K = 10
_RARE = 0.01
_BINS = 40


class _Workload(NamedTuple):
    """One data set, ready to be studied. With no `candidates`, they are made from `train`."""

    findings: Findings
    paper: published.ListStudy
    items: TableLike
    train: pl.DataFrame
    test: pl.DataFrame
    protect: Mapping[str, list[str]]
    candidates: TableLike | None = None


def reproduce_ofair(data: public.Folder, *, step: float = 0.01, seed: int = 0) -> Reproduction:
    """Every table and figure of the OFAiR paper for which the folder has data.

    Args:
        data: The folder of The Movies Dataset, of Kiva's loans or of prepared film lists, or one
            that holds such folders.
        step: The distance between two values of λ.
    """
    check_count("seed", seed, 0)
    result = Reproduction()
    sets = {public.MOVIES: _movies, PREPARED: _prepared, public.KIVA: _kiva}
    found = [each for each in sets if result.look_for(data, each, optional=each is PREPARED)]
    result.check_some_data()
    for each in found:
        announce("Preparing data")
        _study(sets[each](result, data, seed), step, seed)
    return result


def _movies(result: Reproduction, data: public.Folder, seed: int) -> _Workload:
    ratings, items = load_movies(data, seed=seed)
    train, test = random_split(ratings, seed=seed)
    findings = Findings(result, "movies")
    return _Workload(findings, published.MOVIES, items, train, test, published.MOVIES_PROTECTED)


def _prepared(result: Reproduction, data: public.Folder, seed: int) -> _Workload:
    candidates, items, train, test = PREPARED.require(data)
    findings = Findings(result, "movie-lists")
    history = load(train, HISTORY, Reading()).frame
    held_out = load(test, TEST, Reading()).frame
    protect = published.MOVIES_PROTECTED
    return _Workload(findings, published.MOVIES, items, history, held_out, protect, candidates)


def _kiva(result: Reproduction, data: public.Folder, seed: int) -> _Workload:
    ratings, items, summary = load_kiva(data, seed=seed)
    findings = Findings(result, "kiva-generated-lenders" if summary["generated"] else "kiva")
    if summary["generated"]:
        findings.note("the lenders are generated, so this exercises the method but tests no claim.")
    compare = partial(findings.compare, "Section 5.2")
    compare("funded loans", published.KIVA_FUNDED_LOANS, summary["loans"])
    compare("silhouette", published.KIVA_SILHOUETTE, summary["silhouette"])
    train, test = random_split(ratings, seed=seed)
    protect: dict[str, list[str]] = {}
    for feature, printed in published.KIVA_PROTECTED_VALUES.items():
        with suppress(InputError):  # One feature may have no rare value.
            protect |= Reranker(items, history=train, protect_rare={feature: _RARE}).protect
        compare(f"protected values of {feature}", printed, len(protect.get(feature, ())))
    return _Workload(findings, published.KIVA, items, train, test, protect)


def _study(work: _Workload, step: float, seed: int) -> None:
    findings = work.findings
    _describe(work)
    if not work.protect:
        findings.note(f"no value is rarer than {_RARE:.0%}, so there is nothing to re-rank for.")
        return
    candidates = work.candidates
    if candidates is None:
        factors, tried = tune_factors(work.train, k=_K, seed=seed)
        findings.add("tuning", tried)
        candidates = recommend(work.train, _CANDIDATES, factors=factors, seed=seed)
    swept = tradeoff(
        candidates,
        work.items,
        test=work.test,
        history=work.train,
        protect=work.protect,
        methods=list(work.paper.shares),
        k=_K,
        losses=published.LOSSES,
        step=step,
        seed=seed,
    )
    findings.compare("Section 5.4", "nDCG of NMF", work.paper.ndcg, swept.summary["before"]["ndcg"])
    printed = [share for shares in work.paper.shares.values() for share in shares]
    at_loss = swept.at_loss.with_columns(published_share=pl.Series(printed))
    for row in at_loss.to_dicts():
        quantity = f"share of {row['method']} at {row['loss']:.0%} loss"
        findings.compare(work.paper.table, quantity, row["published_share"], row["share"])
    if short := at_loss.filter(~pl.col("reached"))["method"].unique(maintain_order=True).to_list():
        findings.note(f"{' and '.join(short)} cannot lose 3%, so the strongest λ stands in.")
    findings.add("at_loss", at_loss)
    findings.add("curve", swept.curve)
    _lists_at_loss(work, candidates, at_loss.filter(loss=published.LOSSES[-1]))


def _describe(work: _Workload) -> None:
    """Section 5.2, and the tolerances of Figures 2 and 3."""
    reranker = Reranker(work.items, history=work.train, method=MMR())
    pairs = pl.concat([each.select(USER, ITEM) for each in (work.train, work.test)])
    sizes = {
        "ratings": len(pairs),
        "users": pairs[USER].n_unique(),
        "items": pairs[ITEM].n_unique(),
        "feature values": sum(map(len, reranker.policy.catalogue.labels.values())),
    }
    for name, printed in work.paper.sizes.items():
        work.findings.compare("Section 5.2", name, printed, sizes[name])
    if sizes["ratings"] != work.paper.sizes["ratings"]:
        work.findings.note("not the paper's sample, so compare the trends and not the digits.")
    tolerances = reranker.tolerances.select(work.paper.plotted)
    edges = np.histogram_bin_edges(np.append(tolerances.to_numpy(), 0), _BINS)
    for entropies in tolerances:
        counts = {"low": edges[:-1], "high": edges[1:], "users": np.histogram(entropies, edges)[0]}
        work.findings.add("tolerances", pl.DataFrame(counts), feature=entropies.name)


def _lists_at_loss(work: _Workload, candidates: TableLike, settings: pl.DataFrame) -> None:
    """The metrics of section 5.1, and the shares of Figures 6 and 7, at each method's λ."""
    weights = {"unchanged": 1.0} | dict(settings.select("method", "setting").rows())
    for name in track(weights, "Measuring lists"):
        method = METHODS.get(name, MMR)(relevance_weight=weights[name])
        reranker = Reranker(work.items, history=work.train, protect=work.protect, method=method)
        lists = reranker.rerank(candidates, _K)
        metrics = evaluate_lists(lists, test=work.test, items=work.items, protect=work.protect)
        overall = {"relevance_weight": weights[name], **metrics.overall}
        rows = pl.DataFrame({"metric": list(overall), "value": list(overall.values())})
        work.findings.add("metrics", rows, method=name)
        work.findings.add("by_value", metrics.by_value, method=name)
