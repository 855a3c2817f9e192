"""Saved policies give the same lists, keep opening, and are refused clearly when damaged."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenrank as er
from evenrank.reranking.policy.policy import METHODS
from evenrank.reranking.policy.saving import VERSION

SAVED = Path(__file__).parents[1] / "saved"


def fitted(market, method, history=None):
    reranker = er.Reranker(
        market.items,
        protect={"seller_size": "small"},
        history=market.ratings if history is None else history,
        caps={"seller": 2},
        method=method,
    )
    return reranker.fit(market.candidates)


@pytest.mark.filterwarnings("ignore:fair-topk")
@pytest.mark.parametrize("kind", METHODS.values())
def test_a_reloaded_policy_gives_the_same_lists(kind, market, tmp_path):
    method = kind(share=0.3, at_least={"country": {"IN": 0.1}}) if kind.learns else kind()
    reranker = fitted(market, method, market.ratings.cast({"user_id": pl.String}))
    reranker.save(tmp_path / "policy")
    loaded = er.Reranker.load(tmp_path / "policy")
    expected = reranker.rerank(market.candidates)
    assert loaded.method == method
    assert_frame_equal(loaded.tolerances, reranker.tolerances)
    assert_frame_equal(loaded.rerank(market.candidates), expected)
    assert_frame_equal(loaded.fit(market.candidates).rerank(market.candidates), expected)


@pytest.mark.parametrize("method", [er.OFAiR(), er.Targets(at_least={"genre": {"Horror": 0.1}})])
def test_every_local_route_agrees_on_movie_lists(method, data, movie_lists, tmp_path):
    candidates = pl.read_parquet(data / "movie-lists/candidates-nmf.parquet")
    reranker = er.Reranker(**movie_lists, method=method).fit(candidates)
    expected = reranker.rerank(candidates)["item_id"].to_numpy().reshape(-1, 10)
    reranker.save(tmp_path / "policy")
    loaded = er.Reranker.load(tmp_path / "policy")
    users, ids, scores = (column.to_numpy().reshape(-1, 200) for column in candidates)
    assert (loaded.rerank_arrays(users[:, 0], ids, scores)[0] == expected).all()
    singles = [
        loaded.rerank_one(*request)[0] for request in zip(users[:, 0], ids, scores, strict=True)
    ]
    assert (singles == expected).all()


@pytest.mark.parametrize("version", [*range(1, VERSION + 1), "2-no-history"])
def test_every_format_keeps_opening(version, tmp_path):
    """The file holds Targets fitted to generated data; the JSON, requests and what they gave."""
    reranker = er.Reranker.load(SAVED / f"version-{version}.evenrank")
    reranker.save(tmp_path / "policy")
    saved_again = er.Reranker.load(tmp_path / "policy")
    for request in json.loads((SAVED / f"version-{version}.json").read_text()):
        expected = request.pop("list")
        assert reranker.rerank_one(**request)[0].tolist() == expected
        assert saved_again.rerank_one(**request)[0].tolist() == expected
    assert reranker.tolerances.columns[:2] == ["user_id", "category"]
    assert reranker.prices["price"][0] > 0


def test_the_file_holds_no_raw_history(market, tmp_path):
    """Two histories with the same features but other items differ only in sums over users."""
    items = pl.DataFrame({"item_id": range(20), "genre": ["a", "b"] * 10, "title": range(20)})
    rows = pl.DataFrame({"user_id": [1, 1, 2, 2], "item_id": [0, 1, 2, 3], "score": [2, 1, 2, 1]})
    saved = []
    for history in (rows, rows.with_columns(item_id=pl.Series([2, 3, 0, 1]))):
        reranker = er.Reranker(
            items,
            protect={"genre": "b"},
            features=["genre", "title"],
            history=history,
            method=er.Targets(share=0.5),
        )
        reranker.fit(rows, k=1).save(tmp_path / "policy")
        saved.append({name: array.tolist() for name, array in np.load(tmp_path / "policy").items()})
    assert saved[0] == saved[1]


def test_a_damaged_or_newer_file_is_a_clear_error(tmp_path):
    whole, path = (SAVED / "version-1.evenrank").read_bytes(), tmp_path / "policy.npz"
    expected = er.Reranker.load(SAVED / "version-1.evenrank").tolerances
    refused = 0
    for at in range(0, len(whole), 97):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 255]) + whole[at + 1 :])
        try:
            assert er.Reranker.load(path).tolerances.equals(expected)
        except er.InputError:
            refused += 1
    assert refused > len(whole) / 97 / 2

    arrays = dict(np.load(SAVED / "version-1.evenrank"))
    newer = json.loads(arrays["header"].tobytes()) | {"version": VERSION + 1}
    for change, message in [
        ({"header": np.frombuffer(json.dumps(newer).encode(), np.uint8)}, "version .*Upgrade"),
        ({"values.entries": arrays["values.entries"] + 10**6}, "damaged"),
        ({"protected": np.array([print], object)}, "damaged"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(er.InputError, match=message):
            er.Reranker.load(path)
    for content in (b"", whole[:-50], b"user_id,item_id\n"):
        path.write_bytes(content)
        with pytest.raises(er.InputError, match="damaged"):
            er.Reranker.load(path)


@pytest.mark.parametrize("method", [er.OFAiR(), er.Targets(share=0.3)], ids=repr)
def test_with_items_refreshes_the_catalogue_without_a_refit(method, market):
    reranker = fitted(market, method)
    new = {"item_id": -9, "category": "art", "seller": "a", "seller_size": "small", "country": "AR"}
    refreshed = reranker.with_items(pl.concat([pl.DataFrame(new), market.items]))
    assert_frame_equal(refreshed.rerank(market.candidates), reranker.rerank(market.candidates))
    # No longer unknown, the new item stops sharing the one bucket of unknown sellers.
    request = 0, [-7, -8, -9], [3, 2, 1]
    assert sorted(reranker.rerank_one(*request)[0]) == [-8, -7]
    assert sorted(refreshed.rerank_one(*request)[0]) == [-9, -8, -7]


def test_a_refresh_that_would_ruin_the_lists_is_refused(market):
    items = market.items
    protect = {"seller_size": "small", "country": "CA"}
    reranker = er.Reranker(items, protect=protect, caps={"seller": 2})
    renamed = pl.col("seller_size").replace("small", "S")
    for ruined, message in [
        (items.head(1), "only 1 of the policy's 300 items"),
        (items.with_columns(pl.col("item_id") + 1_000), "only 0 of"),
        (items.with_columns(renamed), "no item has seller_size 'small'"),
        (items.filter(pl.col("seller_size") != "small", pl.col("country") != "CA"), "protected"),
        (items.with_columns(seller=pl.lit(None, pl.String)), "100% of its items have no seller"),
    ]:
        with pytest.raises(er.InputError, match=message):
            reranker.with_items(ruined)
    out_of_stock = reranker.with_items(items.filter(pl.col("country") != "CA"))
    [remark] = out_of_stock.rerank_with_summary(market.candidates).summary["remarks"]
    assert "No item in the catalogue has 'country=CA'" in remark


def test_a_file_that_may_not_be_read_is_not_called_damaged(monkeypatch, tmp_path):
    def refuse(path):
        raise PermissionError

    (tmp_path / "policy").touch()
    monkeypatch.setattr("zipfile.ZipFile", refuse)  # File modes do not bind root.
    with pytest.raises(er.InputError, match="permission"):
        er.Reranker.load(tmp_path / "policy")
