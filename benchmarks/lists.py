"""Re-ranking and list metrics beside pyversity, FairRankTune and ranx."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from pyversity import diversify

import evenrank as er
from benchmarks import workloads
from benchmarks.timing import Row, best_times, one_thread, require
from benchmarks.workloads import Workload
from evenrank.datasets import Marketplace

WEIGHT = 0.8


class Pyversity:
    """OFAiR through `msd` in its best form: float32, with all that can be done beforehand done."""

    def __init__(self, work: Workload, k: int) -> None:
        self.k, reranker = k, er.Reranker(**work.arguments())
        features = reranker.tolerances.columns[1:]
        pairs = (
            work.items.unpivot(features, index="item_id", variable_name="feature")
            .with_columns(pl.col("value").str.split("|"))
            .explode("value")
            .drop_nulls()
        )
        columns = pairs.select("feature", "value").unique(maintain_order=True).with_row_index()
        pairs = pairs.join(columns, ["feature", "value"])
        self.one_hot = np.zeros(
            (work.items["item_id"].to_numpy().max() + 1, len(columns)), np.float32
        )
        self.one_hot[pairs["item_id"], pairs["index"]] = 1
        named = columns.select("feature", "value").rows()
        emphasis = [
            1 if value in work.protect.get(feature, ()) else 0.01 for feature, value in named
        ]
        tolerances = reranker.tolerances.select(features).to_numpy()
        tolerances = np.where(tolerances.any(axis=1, keepdims=True), tolerances, 1)
        z = tolerances[:, [features.index(feature) for feature, _ in named]] * emphasis
        self.roots = dict(
            zip(reranker.tolerances["user_id"], np.sqrt(z).astype(np.float32), strict=True)
        )

    def prepare(self, user: int, ids: Any, scores: Any) -> tuple[Any, Any]:
        least = scores.min()
        return self.one_hot[ids] * self.roots[user], (scores - least) / (scores.max() - least)

    def call(self, vectors: Any, relevance: Any) -> Any:
        return diversify(vectors, relevance, self.k, strategy="msd", diversity=1 - WEIGHT).indices

    def loop(self, requests: list[tuple[Any, Any, Any]]) -> Any:
        return np.array([request[1][self.call(*self.prepare(*request))] for request in requests])


def requests_of(candidates: pl.DataFrame) -> list[tuple[Any, Any, Any]]:
    users, ids, scores = (column.to_numpy() for column in candidates)
    cuts = np.flatnonzero(np.diff(users)) + 1
    return list(
        zip(
            users[np.r_[0, cuts]].tolist(), np.split(ids, cuts), np.split(scores, cuts), strict=True
        )
    )


def same_lists(ours: Any, theirs: Any) -> None:
    # float32 breaks a few near ties the other way.
    share = (np.reshape(ours, theirs.shape) == theirs).all(axis=1).mean()
    require(share > 0.99, f"only {share:.2%} of the lists are pyversity's")


def ofair() -> Iterator[Row]:
    work = workloads.usual()
    reranker = er.Reranker(**work.arguments(), method=er.OFAiR(relevance_weight=WEIGHT))
    peer, requests = Pyversity(work, 10), requests_of(work.candidates)
    requests = [request for request in requests if len(request[1]) == 200]
    users, ids, scores = map(np.array, zip(*requests, strict=True))
    frame = work.candidates.filter(pl.col("user_id").is_in(users.tolist()))
    expected = peer.loop(requests)
    same_lists(reranker.rerank_arrays(users, ids, scores)[0], expected)
    same_lists(reranker.rerank(frame)["item_id"], expected)

    def arrays() -> object:
        return reranker.rerank_arrays(users, ids, scores)

    with one_thread():
        loop, single = best_times(lambda: peer.loop(requests), arrays)
    both, framed = best_times(arrays, lambda: reranker.rerank(frame), rounds=20)
    job = f"OFAiR on {work.name}"
    yield Row(f"{job}, `rerank_arrays`, one thread", "pyversity loop", single, loop, 25)
    yield Row("the same on every core", "one thread", both, single, 1.7)
    yield Row("the same from frame to frame", "pyversity loop", framed, loop, 12)

    few, default = requests[:500], er.Reranker(**work.arguments())
    prepared = [peer.prepare(*request) for request in few]
    as_text = [(str(user), list(map(str, ids)), scores.tolist()) for user, ids, scores in few]
    same_lists([reranker.rerank_one(*request)[0] for request in few], expected[:500])
    with one_thread():
        times = best_times(
            lambda: [peer.call(*each) for each in prepared],
            lambda: [reranker.rerank_one(*each) for each in few],
            lambda: [reranker.rerank_one(*each) for each in as_text],
            lambda: [default.rerank_one(*each) for each in as_text],
        )
    call, one, text, usual = (each / len(few) for each in times)
    yield Row("`rerank_one`, look-ups included", "one pyversity call", one, call, 5)
    yield Row("the same with lists of text ids", "one pyversity call", text, call, 5)
    yield Row("the same under the default, with a history", "one pyversity call", usual, call, 5)


def other_shapes() -> Iterator[Row]:
    """Shapes that the kernels were not tuned on, all generated."""
    base = workloads.generated(3_000)
    as_text = {"user_id": pl.String, "item_id": pl.String}
    ragged = base.candidates.filter(
        pl.int_range(pl.len()).over("user_id") < 10 + pl.col("user_id") % 190
    )
    wide = workloads.generated(300, 1_000)
    shuffled = base.candidates.sample(fraction=1, shuffle=True, seed=0)
    prefixed = base.candidates.cast(as_text)
    for name, work, k, frame in [
        ("text ids", base, 10, prefixed),
        ("shuffled rows", base, 10, shuffled),
        ("ragged lists", base._replace(candidates=ragged), 10, ragged),
        ("1,000 candidates to 100", wide, 100, wide.candidates),
    ]:
        yield _beside_pyversity(name, work, k, frame)

    many = workloads.generated(3_000, items=800_000)
    rerankers = [
        er.Reranker(**work.arguments(), method=er.OFAiR(relevance_weight=WEIGHT))
        for work in (many, base)
    ]
    times = best_times(
        lambda: rerankers[0].rerank(many.candidates), lambda: rerankers[1].rerank(base.candidates)
    )
    yield Row("OFAiR, 100,000 sellers", "500 sellers", times[0], times[1], at_most=True)


def _beside_pyversity(name: str, work: Workload, k: int, frame: pl.DataFrame) -> Row:
    reranker = er.Reranker(**work.arguments(), method=er.OFAiR(relevance_weight=WEIGHT))
    peer, requests = Pyversity(work, k), requests_of(work.candidates)
    lists = reranker.rerank(frame, k).cast({"user_id": pl.Int64, "item_id": pl.Int64})
    same_lists(lists.sort("user_id", "rank")["item_id"], peer.loop(requests))
    ours, theirs = best_times(
        lambda: reranker.rerank(frame, k), lambda: peer.loop(requests), rounds=3
    )
    return Row(f"OFAiR, frames, {name}", "pyversity loop on clean arrays", ours, theirs)


def quotas_and_targets() -> Iterator[Row]:
    """DetConstSort is another algorithm, so the check is that each raises the share."""
    from FairRankTune import DETCONSTSORT

    work = workloads.usual()
    plain = er.Reranker(**work.arguments(), method=er.OFAiR(relevance_weight=WEIGHT))
    group = dict(work.items.select("item_id", work.is_protected().alias("p")).rows())
    requests = [each for each in requests_of(work.candidates) if len(each[1]) == 200]
    users, ids, scores = map(np.array, zip(*requests, strict=True))
    mixed = [each for each in requests if sum(map(group.get, each[1])) > 10][:1_000]
    frames = [(pd.DataFrame(each[1]), pd.DataFrame(each[2])) for each in mixed]

    def peer() -> list[Any]:
        return [
            DETCONSTSORT(its, group, worth, {True: 0.4, False: 0.6}, 10)[0] for its, worth in frames
        ]

    def share(items: Any) -> float:
        return float(np.mean([group[item] for item in np.ravel(items)]))

    # It builds a longer list and then cuts it, so it ends a little under the share asked for.
    unchanged = share([each[1][:10] for each in mixed])
    require(share([each[0] for each in peer()]) > unchanged + 0.03, "DetConstSort did little")
    for name, method in [
        ("`fair-topk`", er.FairTopK(proportion=0.7)),
        ("`Targets` applied", er.Targets(share=0.4)),
    ]:
        reranker = er.Reranker(**work.arguments(), method=method).fit(work.candidates)

        def ours(reranker: er.Reranker = reranker) -> Any:
            return reranker.rerank_arrays(users, ids, scores)[0]

        require(share(ours()) >= 0.39, f"{name} missed its share")
        mine, theirs = best_times(ours, peer, rounds=9)
        yield Row(f"{name}, per list", "DetConstSort", mine / len(users), theirs / len(frames), 50)

    began = plain.rerank_with_summary(work.candidates).summary["by_value"]
    floors: dict[str, dict[str, float]] = {}
    for row in began:
        floors.setdefault(row["feature"], {})[row["value"]] = 1.5 * row["before"]
    fitter = er.Reranker(**work.arguments(), method=er.Targets(at_least=floors)).fit(
        work.candidates
    )
    fit, one_pass = best_times(
        lambda: fitter.fit(work.candidates), lambda: plain.rerank(work.candidates)
    )
    yield Row(f"fitting {len(began)} floors", "one OFAiR pass", fit, one_pass, 50, at_most=True)


def metrics() -> Iterator[Row]:
    import ranx

    market = Marketplace(n_users=100_000, n_items=4_000, candidates_per_user=10)
    lists = market.candidates.filter(pl.col("user_id").is_in(market.test["user_id"].implode()))
    extra = market.candidates.filter(~pl.col("user_id").is_in(market.test["user_id"].implode()))
    # Every user gets a test item, which spares ranx a step of its own.
    test = pl.concat([market.test[:, :2], extra.unique("user_id", keep="last")[:, :2]])
    lists = pl.concat([lists, extra]).cast({"score": pl.Float64})
    as_text = {"user_id": pl.String, "item_id": pl.String}
    as_objects = dict.fromkeys(as_text, object)
    their_lists = lists.cast(as_text).to_pandas().astype(as_objects)
    their_test = (
        test.cast(as_text).with_columns(score=pl.lit(1, pl.Int64)).to_pandas().astype(as_objects)
    )
    names = {"q_id_col": "user_id", "doc_id_col": "item_id", "score_col": "score"}

    def theirs() -> list[float]:
        qrels, run = ranx.Qrels.from_df(their_test, **names), ranx.Run.from_df(their_lists, **names)
        return list(ranx.evaluate(qrels, run, ["precision@10", "recall@10", "ndcg@10"]).values())

    def ours() -> list[float]:
        return list(er.evaluate_lists(lists, test=test, k=10).overall.values())

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        require(np.allclose(ours(), theirs()), "ranx gives other metrics")
    mine, peer = best_times(ours, theirs, rounds=2)
    yield Row("nDCG, precision and recall of 100,000 lists", "ranx, warm", mine, peer, 5)
