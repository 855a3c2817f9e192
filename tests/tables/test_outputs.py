"""What a command writes, and what it leaves alone when it fails."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from evenrank.tables.files.writing import together, write_text

RERANK = "rerank", "candidates.csv", "--items", "items.csv", "--protect", "seller_size=small"
FORMULAS = ['=HYPERLINK("x")', "=1+1", "+1+1", "@SUM(A1)", "-2+cmd|x!A0", "'=1"]
PLAIN = ["-a_1", "@ann", "-5", "-1e+5", "+7", "'Til"]


@pytest.mark.parametrize("name", ["board.csv", "board.tsv"])
def test_formulas_stay_text_and_are_read_back(name, write, cli, board):
    ids = FORMULAS + PLAIN
    rated = pl.DataFrame({"user_id": 1, "item_id": ids, "rating": -pl.Series(range(len(ids)))})
    rated.write_parquet("r.parquet")
    summary = json.loads(cli("rank", "r.parquet", "--method", "mean", "-o", name, "--json").out)
    assert summary["cells_escaped_as_formulas"] == len(FORMULAS)
    expected = ["'" + each for each in FORMULAS] + PLAIN
    lines = Path(name).read_text().splitlines()[1:]
    assert [row[0] for row in csv.reader(lines, delimiter=",\t"["tsv" in name])] == expected
    piped = cli("rank", "r.parquet", "--method", "mean")
    assert [row[0] for row in csv.reader(piped.out.splitlines()[1:])] == expected
    assert "formulas: 6" in piped.err
    assert set(board(name, columns={"user_id": "count", "rating": "mean"})) == set(ids)


def test_a_failed_run_replaces_none_of_its_outputs(market_folder, cli, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    Path("policy").write_text("earlier")
    before = set(market_folder.iterdir())
    monkeypatch.setattr(pl.DataFrame, "write_csv", full_disk)
    ran = cli(*RERANK, "--save", "policy", "-o", "lists.csv")
    assert (ran.status, Path("policy").read_text()) == (2, "earlier")
    assert set(market_folder.iterdir()) == before


def test_files_take_their_names_together(tmp_path):
    with together():
        write_text("one", tmp_path / "a")
        write_text("two", tmp_path / "b")
        assert not (tmp_path / "a").exists()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "one", "b": "two"}


@pytest.mark.parametrize(
    "command",
    [
        RERANK,
        ("rank", "ratings.csv"),
        ("recommend", "ratings.csv", "-n", "3", "--factors", "2"),
        ("audit", "lists", *RERANK[1:]),
        ("audit", "ratings", "ratings.csv", "--users", "users.csv", "--by", "gender"),
    ],
    ids=lambda command: command[0],
)
def test_a_misspelt_column_is_an_error_in_every_command(command, market_folder, cli):
    ran = cli(*command, "--columns", "item_id=itme")
    assert (ran.status, ran.out, "'itme'" in ran.err) == (2, "", True)


def test_a_least_rating_needs_a_test_table(market_folder, cli):
    assert "no test table" in cli("rank", "ratings.csv", "--min-rating", "4").err


def test_help_where_the_output_is_windows_1252():
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-m", "evenrank", "rerank", "--help"]
    ran = subprocess.run(command, capture_output=True, env=environment)
    assert (ran.returncode, b"--header" in ran.stdout) == (0, True)
