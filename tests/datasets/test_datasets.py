import numpy as np
import polars as pl
import pytest
from bounds import standard_error
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.metrics import adjusted_rand_score

from evenrank import InputError, datasets
from evenrank.datasets import k_core, public, random_split, temporal_split

IDS = ["user_id", "item_id"]


def pairs(frame):
    return set(frame.select(IDS).rows())


@pytest.mark.parametrize("split", [random_split, temporal_split])
@pytest.mark.parametrize("per_user", [True, False])
def test_a_split_partitions_the_rows_whatever_their_order(market, split, per_user):
    ratings = market.ratings.with_columns(note=pl.lit("kept"))
    train, test = split(ratings, test_share=0.3, per_user=per_user)
    assert_frame_equal(pl.concat([train, test]), ratings, check_row_order=False)
    # Each user's count is rounded, by at most a half.
    assert len(test) == pytest.approx(0.3 * len(ratings), abs=market.n_users / 2 if per_user else 1)
    shuffled = ratings.sample(fraction=1, shuffle=True, seed=3)
    assert pairs(split(shuffled, test_share=0.3, per_user=per_user).test) == pairs(test)


def test_the_seed_changes_a_random_split(market):
    first, second = (pairs(random_split(market.ratings, seed=seed).test) for seed in (1, 2))
    chance = 4 * standard_error(0.2, len(first))
    assert len(first & second) / len(first) == pytest.approx(0.2, abs=chance)


def test_every_user_keeps_something_to_train_on(market):
    train, _ = random_split(market.ratings, test_share=0.99)
    assert set(train["user_id"]) == set(market.ratings["user_id"])


def test_a_temporal_split_holds_out_the_latest(market):
    train, test = temporal_split(market.ratings)
    last = train.group_by("user_id").agg(last=pl.col("timestamp").max())
    assert test.join(last, on="user_id").filter(pl.col("timestamp") < pl.col("last")).is_empty()
    train, test = temporal_split(market.ratings, per_user=False)
    assert train["timestamp"].max() <= test["timestamp"].min()


def test_a_repeated_pair_never_leaks_into_the_test_part(market):
    twice = pl.concat([market.ratings.select(IDS)] * 2)
    train, test = random_split(twice)
    assert not pairs(train) & pairs(test)
    assert len(test) == 2 * len(pairs(test))


def test_splits_give_back_the_kind_given(market):
    frame = market.ratings.to_pandas().astype({"user_id": "int32", "rating": "int64"})
    for part in (*random_split(frame), k_core(frame, 2)):
        assert part.dtypes.equals(frame.dtypes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop("timestamp"), "needs a timestamp column"),
        (lambda frame: frame.with_columns(timestamp=0), "every timestamp is the same"),
        (lambda frame: frame.with_columns(pl.col("timestamp").shift()), "row 1: timestamp is"),
        (lambda frame: frame.unique("user_id"), "too few ratings per user"),
    ],
)
def test_a_temporal_split_refuses_what_it_cannot_order(market, change, message):
    with pytest.raises(InputError, match=message):
        temporal_split(change(market.ratings))


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1, max_size=60),
    st.integers(1, 4),
)
def test_k_core_is_what_removing_one_pair_at_a_time_leaves(rows, k):
    left = set(rows)
    while weak := [
        pair for pair in left for side in (0, 1) if sum(p[side] == pair[side] for p in left) < k
    ]:
        left.remove(weak[0])
    frame = pl.DataFrame(rows, IDS, orient="row")
    if left:
        assert k_core(frame, k).rows() == [row for row in rows if row in left]
    else:
        with pytest.raises(InputError, match="smaller core"):
            k_core(frame, k)


def test_a_set_is_found_in_its_folder_or_below(tmp_path):
    home = tmp_path / "downloads" / "any name"
    home.mkdir(parents=True)
    (home / "ratings.dat").touch()
    with pytest.raises(InputError, match=r"users\.dat.*grouplens\.org"):
        datasets.load_movielens(tmp_path)
    (home / "users.dat").touch()
    for folder in (home, home.parent, tmp_path):
        assert public.ML_1M.find(folder) == [home / "ratings.dat", home / "users.dat"]
    copy = home.with_name("copy")
    copy.mkdir()
    for name in ("ratings.dat", "users.dat"):
        (copy / name).touch()
    with pytest.raises(InputError, match="Name one of them"):
        public.ML_1M.find(tmp_path)


def test_movielens_names_the_row_of_a_strange_age(tmp_path):
    (tmp_path / "ratings.dat").write_text("1::1::5::0\n2::1::3::0\n")
    (tmp_path / "users.dat").write_text("1::F::1::10::00000\n2::M::56::3::00000\n")
    expected = [(1, "female", "<18", "10"), (2, "male", ">55", "3")]
    assert datasets.load_movielens(tmp_path).users.rows() == expected
    (tmp_path / "users.dat").write_text("1::F::1::10::00000\n2::M::57::3::00000\n")
    with pytest.raises(InputError, match="row 2: age '57'"):
        datasets.load_movielens(tmp_path)


def test_continents_take_what_people_write():
    written = [
        "usa",
        "U.S.A.",
        " españa",
        "scotland",
        "NZ",
        "south korea",
        "kenya",
        "n/a",
        "",
        None,
    ]
    assert datasets.continents(written) == [
        *("Americas", "Americas", "Europe", "Europe", "Oceania", "Asia", "Africa"),
        *(None, None, None),
    ]


def test_book_crossing_classes(tmp_path):
    people = [
        ('"a, b, usa"', '"20"', "<=20", "NA+SA"),
        ('"a, b, brazil"', '"21"', "21-40", "NA+SA"),
        ('"köln, \\"b\\", germany"', '"40"', "21-40", "EU"),
        ('"a, b, australia"', '"60"', "41-60", "AS+OC"),
        ('"a, b, egypt"', '"61"', ">60", "AF"),
        ('"a, b, far away"', '"244"', None, None),
        ('"a, ,"', "NULL", None, None),
        ('"a, b, japan"', '"0"', None, "AS+OC"),
    ]
    lines = [f'"{user}";{place};{age}' for user, (place, age, *_) in enumerate(people)]
    lines = ['"User-ID";"Location";"Age"', *lines, '"99";"a, b, usa";"30"']
    (tmp_path / "BX-Users.csv").write_text("\n".join(lines), "latin-1")
    votes = [f'"{user}";"0123";"7"' for user in range(len(people))]
    votes = ['"User-ID";"ISBN";"Book-Rating"', *votes, '"99";"0123";"0"']
    (tmp_path / "BX-Book-Ratings.csv").write_text("\n".join(votes))
    ratings, users, _ = datasets.load_book_crossing(tmp_path)
    assert users.select("age", "location").rows() == [person[2:] for person in people]
    assert ratings["item_id"].to_list() == ["0123"] * len(people)


def test_movies_join_through_links_and_survive_broken_rows(tmp_path):
    (tmp_path / "movies_metadata.csv").write_text(
        "genres,id,original_language,popularity,production_countries,release_date,revenue,runtime,"
        "spoken_languages\n"
        "\"[{'id': 1, 'name': 'Horror'}, {'id': 2, 'name': 'Science Fiction'}]\",2,en,9,"
        "\"[{'iso_3166_1': 'NA', 'name': 'Namibia'}]\",1989-12-31,10,80,[]\n"
        "[],1,fr,1,[],1990-01-01,30,,\"[{'iso_639_1': 'fr', 'name': ''}]\"\n"
        "[],1,de,99,[],1950-01-01,0,1,[]\n"
        "the rest of a row,1997-08-20,104.0\n"
    )
    (tmp_path / "links.csv").write_text("movieId,imdbId,tmdbId\n1,01,2\n2,02,1\n3,03,\n")
    rows = [f"{user},{film},4.0,1" for user in range(5) for film in (1, 2, 3)]
    (tmp_path / "ratings.csv").write_text("\n".join(["userId,movieId,rating,timestamp", *rows]))
    ratings, items = datasets.load_movies(tmp_path, most_users=3)
    assert items.rows() == [
        (1, "Horror|Science Fiction", "NA", None, "en", "old", "high", "low", "low"),
        (2, None, None, "fr", "fr", "new", "low", "high", None),
    ]
    assert (len(ratings), ratings["user_id"].n_unique()) == (6, 3)


def test_movie_features_match_an_independent_preparation(data):
    named = ["item_id", "genre", "country", "spoken", "language", "release"]
    theirs = pl.read_csv(data / "movie-lists/items.csv").select(named)
    ours = datasets.load_movies(data).items.select(named).join(theirs, on="item_id", how="semi")
    assert len(ours) > 3_000
    assert_frame_equal(ours, theirs.join(ours, on="item_id", how="semi"), check_row_order=False)


def test_funding_rate_and_buckets():
    assert datasets.funding_rate([0, 0.5, 4, 50]).tolist() == [100, 100, 25, 2]
    values = np.random.default_rng(0).lognormal(size=1_000)
    buckets = datasets.equal_buckets(values, 10)
    assert buckets[values.argsort()].tolist() == np.repeat(np.arange(1, 11), 100).tolist()
    assert datasets.equal_buckets([5, 5, 5, 9], 2).tolist() == [1, 1, 1, 2]
    with pytest.raises(InputError, match="finite"):
        datasets.equal_buckets([1, np.nan], 2)


def test_loan_features_leave_out_unfunded_loans():
    loans = pl.DataFrame(
        {
            "id": [1, 2, 3, 4, 5],
            "borrower_genders": ["female, female", "female, male", "male", None, "male"],
            "country": "Kenya",
            "sector": "Food",
            "loan_amount": [100, 200, 300, 400, 500],
            "posted_time": "2020-01-01 00:00:00+00:00",
            "funded_time": ["2020-01-31", "2020-01-11", "2020-01-03", "2020-01-01", None],
        }
    )
    assert datasets.loan_features(loans).select("item_id", "gender", "funding_rate").rows() == [
        (1, "female", 1),
        (2, "mixed", 2),
        (3, "male", 3),
        (4, None, 4),
    ]


def test_pseudo_items_recover_planted_clusters():
    random = np.random.default_rng(0)
    planted = random.integers(8, size=300)
    shared = dict.fromkeys("abcd", planted)
    items = pl.DataFrame({"item_id": range(300), **shared, "noise": random.integers(5, size=300)})
    found = datasets.pseudo_items(items)
    assert adjusted_rand_score(planted, found.members["pseudo_item"]) == 1
    # Within a cluster one feature in five differs; of another cluster's five, four differ in all.
    # The noise feature's draws move that by a few thousandths.
    assert found.silhouette == pytest.approx(1 - 0.2 / ((4 * 1 + 0.8) / 5), abs=0.01)
    described = found.members.join(found.items, left_on="pseudo_item", right_on="item_id")
    assert described.sort("item_id")["a"].cast(int).to_list() == planted.tolist()


@pytest.mark.parametrize(
    ("values", "message"), [(["a|b", "a", "b"], "several values"), (["a", "a", "b"], "no clusters")]
)
def test_pseudo_items_refuse_what_cannot_be_clustered(values, message):
    with pytest.raises(InputError, match=message):
        datasets.pseudo_items(pl.DataFrame({"item_id": [1, 2, 3], "kind": values}))


def test_generated_lenders_are_seeded_and_have_tastes(market):
    lent = datasets.generate_lenders(market.items, lenders=200)
    assert_frame_equal(lent, datasets.generate_lenders(market.items, lenders=200))
    assert not lent.is_duplicated().any()

    def share_of_favourite(frame):
        joined = frame.join(market.items, on="item_id").group_by("user_id")
        return joined.agg(pl.col("category").unique_counts().max() / pl.len())["category"].mean()

    by_chance = share_of_favourite(lent.with_columns(pl.col("item_id").shuffle(0)))
    # Over 200 lenders, chance moves this share by about 2% of itself.
    assert share_of_favourite(lent) > 1.1 * by_chance


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float32, pl.Float64])
def test_a_split_keeps_the_type_of_the_ratings(dtype, market):
    ratings = market.ratings.cast({"rating": dtype})
    assert [part.schema for part in random_split(ratings)] == [ratings.schema] * 2
