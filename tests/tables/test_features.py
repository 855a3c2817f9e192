"""Features as catalogues export them."""

import json

import numpy as np
import polars as pl
import pytest

import evenrank as er
from evenrank.tables.features.cells import cell_labels, fold_label
from evenrank.tables.features.items import Items
from evenrank.tables.reading import Reading


def values_of(cells, **options):
    items = pl.DataFrame({"item_id": range(len(cells)), "genres": cells})
    feature = Items(items, Reading(**options)).feature("genres")
    return [
        [feature.labels[v] for v in feature.values[feature.items == i]] for i in range(len(cells))
    ]


@pytest.mark.parametrize("mark", [",", ", ", ";"])
def test_values_joined_by_commas(mark):
    cells = ["Crime", f"Crime{mark}War", "War"]
    with pytest.raises(er.InputError, match=f"split={{'genres': '{mark[0]}'}}"):
        values_of(cells)
    assert values_of(cells, split={"Genres": mark[0]}) == [["Crime"], ["Crime", "War"], ["War"]]
    assert values_of(cells, split={"genres": "|"}) == [[cell] for cell in cells]
    with pytest.raises(er.InputError, match="Did you mean 'genres'"):
        values_of(cells, split={"genre": ","})


def test_commas_within_names_and_values_that_never_stand_alone():
    names = ["Lyon, France", "Nice, France", "Acme, Inc.", "[REC]"]
    assert values_of(names) == [[name] for name in names]
    items = pl.DataFrame({"item_id": [1, 2], "genres": ["Crime,War", "Drama"]})
    with pytest.raises(er.InputError, match="split="):
        er.Reranker(items, protect={"genres": "war"})


RECORDS = [
    [{"id": 1, "name": "Kid's"}, {"id": 2, "name": "War, old"}],
    [],
    [{"id": 1, "name": "Kid's"}],
]
TEXTS = [[each["name"] for each in row] for row in RECORDS]


@pytest.mark.parametrize(
    "cells",
    [
        *(
            [write(row) for row in rows]
            for write in (json.dumps, repr)
            for rows in (RECORDS, TEXTS)
        ),
        [str(np.array(row)) for row in TEXTS],
        [json.dumps([row]) for row in TEXTS],
        RECORDS,
    ],
)
def test_cells_that_are_lists(cells):
    assert values_of(cells) == TEXTS


def test_recboles_titles_are_no_feature():
    names = [
        f"The {first} {last}" for first in ("Red", "Old") for last in ("Sea", "Sky", "Inn", "Oak")
    ]
    items = pl.DataFrame(
        {"item_id:token": range(8), "name:token_seq": names, "class:token_seq": ["A", "A B"] * 4}
    )
    read = Items(items, Reading())
    assert (read.telling_columns(), read.feature("class").labels) == (["class"], ["A", "B"])


def test_repeated_cells_give_each_item_its_values_in_the_commonest_spelling():
    # "war" is in the most rows, and "WAR" in the most distinct cells.
    kinds = {
        "war": ["war"],
        "WAR|Crime": ["Crime", "war"],
        "Noir|WAR": ["Noir", "war"],
        "": [],
        None: [],
    }
    cells = np.random.default_rng(0).choice(list(kinds), 300, p=[0.6, 0.1, 0.1, 0.1, 0.1]).tolist()
    assert list(map(sorted, values_of(cells))) == [kinds[cell] for cell in cells]
    assert values_of([7, None, 3, 7]) == [["7"], [], ["3"], ["7"]]


@pytest.mark.parametrize(
    ("cell", "options", "labels"),
    [
        (" Drama | WAR |", {}, {"drama", "war"}),
        ("['Drama' 'War']", {}, {"drama", "war"}),
        ('[{"id": 1, "name": "Drama"}, null]', {}, {"drama"}),
        ("[REC]", {}, {"[rec]"}),
        ("a|b;?", {"split": {"Genre": ";"}, "missing": ["?"]}, {"a|b"}),
        ("n|a", {"missing": ["n|a"]}, set()),
        (["Drama", None, " "], {}, {"drama"}),
        (25.0, {}, {"25"}),
        (float("nan"), {}, set()),
        ("18", {"bins": {"genre": [18, 25]}}, {"18 to <25"}),
    ],
)
def test_a_cell_has_the_same_labels_alone_and_in_a_table(cell, options, labels):
    reading = Reading(**options)
    assert cell_labels(cell, "genre", reading) == labels
    items = Items(pl.DataFrame({"item_id": [1], "genre": [cell]}), reading)
    feature = items.feature("genre")
    assert {fold_label(feature.labels[value]) for value in feature.values} == labels
