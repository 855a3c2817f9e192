"""Flags, the file and Python state one policy, which can be shown, fitted again and refreshed."""

import json
import tomllib
import warnings
from pathlib import Path

import polars as pl
import pytest
import tomli_w
from hypothesis import Phase, example, given, reject, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import evenrank as er
from evenrank.cli.policy_flags import HELP
from evenrank.datasets import Marketplace
from evenrank.options import Option
from evenrank.reranking.fitting.refusals import OutOfReachError
from evenrank.reranking.policy.keys import METHOD_KEYS, READING_KEYS, TOP_KEYS, keys_of
from evenrank.reranking.policy.opening import open_policy
from evenrank.reranking.policy.policy import METHODS

SAVED = Path(__file__).parents[1] / "saved"
TABLES = "candidates.csv", "--items", "items.csv", "--history", "ratings.csv"
FLOORS = {"seller": {"s2": 0.05, "s1": 0.04}}
VALUES = {
    "k": [4, [6, 3]],
    "protect": [{"seller_size": ["small"]}, {"seller_size": "small", "country": ["IN", "CA"]}],
    "protect_rare": [{"country": 0.08}],
    "features": ["price", ["country", "price", "category"]],
    "caps": [{"seller": 2}, {"seller": 1, "category": 3}],
    "keep_top": [1],
    "min_relevance": [0.05],
    "available": ["in_stock"],
    "unseen": [True],
    "relevance_weight": [0.5, 1],
    "similarity": ["max"],
    "feature": ["country"],
    "proportion": [0.7],
    "significance": [0.3],
    "adjust": [False],
    "share": [0.35, 0.45],
    "at_least": [{"country": {"IN": 0.08, "CA": 0.04}}],
    "at_most": [{"country": {"US": 0.45}}],
    "each": [{"seller": 0.5}],
    "floors": [FLOORS],
    "measure": ["exposure", [4, 4, 1.5]],
    "max_user_loss": [0.5],
    "costs": ["scores"],
    "inserts": [2],
    "columns": [{"score": "other_score"}],
    "encoding": ["utf-8"],
    "missing": [["DE"]],
    "bins": [{"price": [20, 50]}],
    "guest": ["3"],
    "header": [{"history": ["user_id", "item_id", "rating"]}],
    "split": [{"category": "o"}],
    "unrated": [3],
    "time_format": ["%d/%m/%Y"],
    "min_rating": [4],
}
"""Values for every key, none of them its default."""
FOR_OTHER_TABLES = ("time_format", "min_rating")
"""Flags and keywords refuse these where no table has a use for them, and the file does not."""


def test_every_key_has_a_flag_and_is_tried_below():
    keys = {*TOP_KEYS, *METHOD_KEYS}
    assert {key for texts in HELP.values() for key in texts} == keys | {"method"}
    assert set(VALUES) == keys | set(READING_KEYS)


@pytest.fixture(scope="module")
def small_market(tmp_path_factory):
    folder = tmp_path_factory.mktemp("market")
    market = Marketplace(n_users=60, n_items=120, candidates_per_user=40, seed=2)
    item = pl.col("item_id")
    sellers = pl.format("s{}", item % 25)
    items = market.items.with_columns(in_stock=item % 9 > 0, price=item * 7 % 90, seller=sellers)
    items.write_csv(folder / "items.csv")
    history = market.ratings.select("user_id", "item_id", "rating")
    history.write_csv(folder / "ratings.csv")
    history.write_csv(folder / "bare.csv", include_header=False)
    seen = history.group_by("user_id", maintain_order=True).first().select("user_id", "item_id")
    columns = market.candidates.select("user_id", "item_id", pl.col("score").cast(float))
    best = columns.group_by("user_id").agg(pl.col("score").max())
    rows = pl.concat([columns, seen.join(best, "user_id", maintain_order="left")])
    rows = rows.with_columns(other_score=pl.col("score") + item % 3, request_id=pl.col("user_id"))
    rows.write_csv(folder / "candidates.csv")
    (folder / "floors.csv").write_text("seller,share\ns2,0.05\ns1,0.04\n")
    return folder


def keys_under(method):
    return [*TOP_KEYS, *keys_of(METHODS[method]), *READING_KEYS]


@st.composite
def policies(draw):
    name = draw(st.sampled_from(["targets", "boost", *METHODS]) | st.just("targets"))
    chosen = [key for key in keys_under(name) if key in ("protect", "share") or draw(st.booleans())]
    drawn = {key: draw(st.sampled_from(VALUES[key])) for key in chosen}
    return name, drawn


def with_every_key_set(test):
    """Chance alone might never try a rare method's settings."""
    for name in METHODS:
        test = example(policy=(name, {key: VALUES[key][-1] for key in keys_under(name)}))(test)
    return test


def as_flags(name, drawn):
    words = ["--method", name]
    for key, value in drawn.items():
        if value is False:
            words.append(f"--no-{key}")
        elif key not in FOR_OTHER_TABLES:
            words += Option(key, "floors.csv" if key == "floors" else value).arguments()
    return words


def as_text(name, drawn):
    def part(keys):
        return {key: value for key, value in drawn.items() if key in keys}

    method = {"name": name} | part(METHOD_KEYS) | dict.fromkeys(part(["floors"]), "floors.csv")
    return tomli_w.dumps(part(TOP_KEYS) | {"method": method, "reading": part(READING_KEYS)})


def in_python(name, drawn, history):
    method = METHODS[name](**{key: each for key, each in drawn.items() if key in METHOD_KEYS})
    others = {*METHOD_KEYS, *FOR_OTHER_TABLES, "k"}
    keywords = {key: each for key, each in drawn.items() if key not in others}
    reranker = er.Reranker("items.csv", history=history, method=method, **keywords)
    return reranker.fit("candidates.csv", drawn.get("k", 10))


@settings(
    max_examples=max(settings().max_examples // 5, 1), phases=[Phase.explicit, Phase.generate]
)
@with_every_key_set
@given(policy=policies())
def test_every_way_to_state_a_policy_gives_the_same_lists(small_market, monkeypatch, cli, policy):
    name, drawn = policy
    monkeypatch.chdir(small_market)
    history = "bare.csv" if "header" in drawn else "ratings.csv"

    def lists_of(*words):
        ran = cli("rerank", *TABLES[:-1], history, *words, "-o", "lists.parquet")
        assert ran.status == 0, ran.err
        return pl.read_parquet("lists.parquet")

    Path("policy.toml").write_text(as_text(name, drawn))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            expected = in_python(name, drawn, history).rerank("candidates.csv")
        except OutOfReachError:
            reject()
        from_file = er.Reranker.from_file("policy.toml", "items.csv", history=history)
        assert_frame_equal(from_file.fit("candidates.csv").rerank("candidates.csv"), expected)
    assert_frame_equal(lists_of(*as_flags(name, drawn), "--save", "flags.evenrank"), expected)
    assert_frame_equal(lists_of("--policy", "policy.toml", "--save", "file.evenrank"), expected)

    shown = cli("policy", "show", "file.evenrank").out
    Path("shown.toml").write_text(shown, encoding="utf-8")
    assert_frame_equal(lists_of("--policy", "shown.toml", "--save", "again.evenrank"), expected)
    assert cli("policy", "show", "again.evenrank").out == shown
    # A setting that is lost may happen to leave these lists alone, so look for each one too.
    document = tomllib.loads(shown)
    assert set(drawn) <= {*document, *document["method"], *document.get("reading", ())}
    files = "policy.toml", "flags.evenrank", "shown.toml"
    assert len({open_policy(file).checksum for file in files}) == 1


@pytest.fixture
def fitted(market_folder, cli):
    Path("policy.toml").write_text(
        'k = [8, 4]\nprotect = { seller_size = "small" }\ncaps = { seller = 2 }\n'
        "[method]\nshare = 0.3\nfloors = { country = { CA = 0.9 } }\n"
    )
    words = "--policy", "policy.toml", "--save", "policy.evenrank", "-o", "lists.csv"
    assert cli("rerank", *TABLES, *words).status == 0
    return er.Reranker.load("policy.evenrank")


def test_comments_give_what_the_fit_learned(fitted, cli):
    shown = cli("policy", "show", "policy.evenrank").out
    for k, price in fitted.prices.filter(value="any protected value")["k", "price"].rows():
        assert f"# Fitted for k = {k}:\n#   any protected value: price {price:.4f}" in shown
    assert f"#     {fitted.shortfalls['value'][0]}: " in shown
    assert shown.startswith(cli("policy", "show", "policy.toml").out)


def test_a_saved_policy_is_fitted_again_and_k_picks_a_length(fitted, cli):
    ran = cli("rerank", *TABLES, "--policy", "policy.evenrank", "-k", 4, "-o", "short.parquet")
    assert ran.status == 0
    assert_frame_equal(pl.read_parquet("short.parquet"), fitted.rerank("candidates.csv", 4))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--share", "0.5"], "it has method.share = 0.3, and --share says otherwise"),
        (["--cap", "seller=3"], "it has caps = {'seller': 2}, and --cap says otherwise"),
        (["--relevance-weight", "1"], "--relevance-weight does not apply"),
        (["--max-loss", "0.02", "--test", "test.csv"], "finds the share itself"),
        (["--load", "policy.evenrank"], "A loaded policy has its own settings"),
        (["--save", "policy.toml"], "one of the inputs"),
    ],
)
def test_a_flag_that_does_not_go_with_the_file(words, message, fitted, cli):
    ran = cli("rerank", *TABLES, "--policy", "policy.toml", *words)
    assert ran.status == 2
    assert message in ran.err


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.evenrank")), ids=lambda path: path.stem)
def test_every_format_is_shown(path, cli, tmp_path):
    (tmp_path / "shown.toml").write_text(cli("policy", "show", path).out, encoding="utf-8")
    stated = open_policy(tmp_path / "shown.toml")
    saved = er.Reranker.load(path)
    assert stated.method == saved.method
    assert stated.catalogue.protect == saved.protect
    assert stated.lengths == saved.policy.learned.lengths


def test_shown_text_has_no_user_and_cannot_command_a_terminal(cli, tmp_path):
    odd = 'a"\x1b[2J\x9b\u202e\nk = 1'
    items = pl.DataFrame({"item_id": [1, 2, 3], "shop": ["big", "big", odd]})
    rows = pl.DataFrame({"user_id": "ann-7731", "item_id": [1, 2, 3], "score": [3, 2, 1]})
    method = er.Targets(at_least={"shop": {odd: 0.5}})
    er.Reranker(items, history=rows, method=method).fit(rows, 2).save(tmp_path / "saved")
    shown = cli("policy", "show", tmp_path / "saved").out
    assert "ann-7731" not in shown
    assert shown.replace("\n", "").isprintable()
    stated = {"k": 2, "method": {"name": "targets", "at_least": method.at_least}}
    assert tomllib.loads(shown) == stated


def test_a_refresh_takes_new_items_and_keeps_the_rest(fitted, market, cli):
    shown = cli("policy", "show", "policy.evenrank").out
    new = market.items.head(1).with_columns(item_id=pl.lit(9_001, market.items["item_id"].dtype))
    newer = pl.concat([market.items[2:], new])
    newer.rename({"item_id": "code"}).write_csv("newer.csv")
    words = "--items", "newer.csv", "--columns", "item_id=code", "--json"
    summary = json.loads(cli("policy", "refresh", "policy.evenrank", *words).out)
    assert (summary["items_added"], summary["items_removed"]) == (1, 2)
    assert cli("policy", "show", "policy.evenrank").out == shown
    refreshed = er.Reranker.load("policy.evenrank").rerank("candidates.csv")
    assert_frame_equal(refreshed, fitted.with_items(newer).rerank("candidates.csv"))
    assert not refreshed.equals(fitted.rerank("candidates.csv"))


def test_a_refresh_that_is_refused_leaves_the_file(fitted, market, cli):
    market.items.head(5).write_csv("cut.csv")
    whole = Path("policy.evenrank").read_bytes()
    assert cli("policy", "refresh", "policy.evenrank", "--items", "cut.csv").status == 2
    assert Path("policy.evenrank").read_bytes() == whole
