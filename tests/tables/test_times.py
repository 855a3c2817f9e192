"""Every spelling of a moment gives that moment, or a message that asks which is meant."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenrank as er
from evenrank.tables.loading import load
from evenrank.tables.ratings.checked import REVIEWS
from evenrank.tables.reading import Reading
from evenrank.tables.table import Table
from evenrank.tables.times import seconds, spelling_sample

SPELLINGS = [
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M%z",
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y/%m/%d %H:%M:%S UTC",
    "%m %d, %Y",
    "%d/%m/%Y %H:%M",
    "%m/%d/%y %I:%M:%S %p",
    "%d.%m.%Y, %H:%M",
    "%d-%b-%y",
    "%A, %B %d, %Y at %I:%M\u202f%p",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%a %b %d %Y %H:%M:%S GMT%z (Some Time)",
    "%a %b %d %H:%M:%S %z %Y",
    "%Y%m",
    "%Y-%m",
    "%Y%m%d",
    "%Y%m%d%H",
]


def table_of(*cells, **options):
    return Table(pl.DataFrame({"when": list(cells)}), "times", Reading(**options))


def read(*cells, **options):
    return seconds(table_of(*cells, **options), "when").tolist()


def at(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("spelling", SPELLINGS)
@settings(max_examples=8)
@given(st.lists(st.datetimes(datetime(1995, 1, 1), datetime(2030, 1, 1))), st.integers(-22, 26))
def test_spellings_agree_with_strptime(spelling, moments, half_hours):
    zone = timezone(timedelta(minutes=30 * half_hours))
    day = [datetime(2024, 3, 25, hour, 7, 9) for hour in (0, 9, 12, 23)]
    cells = [each.replace(tzinfo=zone).strftime(spelling) for each in day + moments]
    parsed = [datetime.strptime(cell, spelling) for cell in cells]
    expected = [each.replace(tzinfo=each.tzinfo or UTC).timestamp() for each in parsed]
    for options in ({}, {"time_format": spelling}):
        found = read(*cells, None, **options)
        assert found[:-1] == pytest.approx(expected, abs=1e-5, rel=0)
        assert np.isnan(found[-1])


def test_spellings_may_be_mixed():
    cells = "2024-03-01T10:00+02:00", " 1st March 2024 8:00 am", "2024-03-01 08:00:00", "NULL"
    found = read(*cells, missing=["NULL"])
    assert found[:3] == [at(2024, 3, 1, 8)] * 3
    assert np.isnan(found[3])


@pytest.mark.parametrize(
    ("cells", "spelling", "first"),
    [
        (["01/02/2024 13:30", "02/01/2024 09:00"], "%d/%m/%Y %H:%M", at(2024, 2, 1, 13, 30)),
        (["24-03-15", "24-03-16"], "%y-%m-%d", at(2024, 3, 15)),
        ([240315, 240316], "%y%m%d", at(2024, 3, 15)),
        ([12252024, 11302024], "%m%d%Y", at(2024, 12, 25)),
        ([2024060, 2024061], "%Y%j", at(2024, 2, 29)),
        ([202401, 202452], "%s", 202401),
        (["2024-03-01 10:00 PST"], "%Y-%m-%d %H:%M PST", at(2024, 3, 1, 10)),
    ],
)
def test_unclear_dates_ask_for_their_spelling(cells, spelling, first):
    with pytest.raises(er.InputError, match=r"row 1.*time_format="):
        read(*cells)
    assert read(*cells, time_format=spelling)[0] == first


@pytest.mark.parametrize("bad", ["2024-02-30", "2024-03-01 25:00", "2024-03-01 10:61", "soon"])
def test_one_bad_date_is_found(bad):
    with pytest.raises(er.InputError, match=f"row 3: when '{bad}'"):
        read("2024-03-01 10:00", "2024-03-01 11:00", bad)


def test_shards_share_one_spelling():
    shards = table_of("01/02/2024 10:00"), table_of("01/25/2024 10:00")
    sample = pl.concat([spelling_sample(shard, "when") for shard in shards])
    assert seconds(replace(shards[0], time_sample=sample), "when") == [at(2024, 1, 2, 10)]


def test_a_long_file_may_change_its_spelling_late(write, monkeypatch):
    monkeypatch.setattr("evenrank.tables.files.delimited._BLOCK_BYTES", 200)
    cells = ["2024-03-01 08:00:00"] * 20 + ["2024-03-01T10:00+02:00"] * 20 + ["1 Mar 2024 8:00"]
    for last in (20, 40, 41):
        rows = "".join(f"{user},a,3,{cell}\n" for user, cell in enumerate(cells[:last]))
        table = load(write("r.csv", "user,item,rating,date\n" + rows), REVIEWS, Reading())
        assert seconds(table, "timestamp").tolist() == [at(2024, 3, 1, 8)] * last


def test_iso_dates_stay_moments_through_gaps_and_a_short_last_block(tmp_path, monkeypatch):
    monkeypatch.setattr("evenrank.tables.files.delimited._BLOCK_BYTES", 200)
    days = ["" if row % 5 == 1 else f"2024-03-{row + 1:02} 10:00:00" for row in range(23)]
    path = tmp_path / "ratings.csv"
    path.write_text("item_id,rating,timestamp\n" + "".join(f"a,3,{day}\n" for day in days))
    moments = load(path, REVIEWS, Reading()).frame["timestamp"]
    assert moments.dt.day().to_list() == [int(day[8:10]) if day else None for day in days]


@pytest.mark.parametrize("zone", ["", "+02:00"])
def test_iso_dates_with_gaps_anywhere_agree_with_python(zone, write, monkeypatch):
    monkeypatch.setattr("evenrank.tables.files.delimited._BLOCK_BYTES", 400)
    gaps = np.random.default_rng(0).random(300) < 0.4
    gaps[:3] = gaps[100:220] = gaps[-1] = True
    moments = [datetime(2024, 1, 1) + timedelta(seconds=9_999.5 * row) for row in range(300)]
    cells = np.where(gaps, "", [each.isoformat() + zone for each in moments])
    path = write("r.csv", "item_id,rating,timestamp\n" + "".join(f"a,3,{c}\n" for c in cells))
    expected = [datetime.fromisoformat(f"{each}{zone or 'Z'}").timestamp() for each in moments]
    found = seconds(load(path, REVIEWS, Reading()), "timestamp")
    np.testing.assert_array_equal(found, np.where(gaps, np.nan, expected))


def test_a_date_may_mark_a_missing_one(write):
    path = write("r.csv", "item_id,rating,timestamp\na,3,2000-01-01\na,3,2024-01-01\n")
    table = load(path, REVIEWS, Reading(missing=["2000-01-01"]))
    assert np.isnan(seconds(table, "timestamp")).tolist() == [True, False]


@pytest.mark.parametrize("name", ["created_at", "Review Date", "timestamp_created"])
def test_a_sites_own_name_for_the_date_is_known(name, write):
    path = write("r.csv", f"item_id,rating,{name},published_at\na,3,2024-01-01,1999-01-01\n")
    assert seconds(load(path, REVIEWS, Reading()), "timestamp").tolist() == [1_704_067_200]


def test_a_repeat_with_no_date_is_told_to_get_one(write):
    path = write("r.csv", "user_id,item_id,rating,timestamp\nu,a,5,2024-01-01\nu,a,4,\n")
    with pytest.raises(er.InputError, match="give both a date"):
        er.rank(path)
