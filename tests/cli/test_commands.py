"""The command line: its options, its output, and how it ends."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenrank as er
from evenrank.cli import run

RANK = ["rank", "ratings.csv", "--users", "users.csv", "--by", "gender,age"]
LISTS = ["candidates.csv", "--items", "items.csv", "--history", "ratings.csv"]
RERANK = ["rerank", *LISTS, "--protect", "seller_size=small"]
PROGRAM = [sys.executable, "-m", "evenrank"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")
pytestmark = pytest.mark.usefixtures("market_folder")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("b.csv", pl.read_csv),
        ("b.parquet", pl.read_parquet),
        ("b.jsonl", pl.read_ndjson),
        ("b.xlsx", pl.read_excel),
    ],
)
def test_rank_writes_what_the_library_gives(name, read, cli, market):
    ran = cli(*RANK, "-o", name, "--raters-out", "raters.csv")
    assert (ran.status, ran.out) == (0, "")
    assert "after" in ran.err
    expected = er.rank(market.ratings, users=market.users, by=["gender", "age"]).items
    assert_frame_equal(read(name), expected)
    assert pl.read_csv("raters.csv").columns == ["user_id", "reputation"]


def test_a_pipe_gets_csv_and_json_is_the_summary(cli, market):
    expected = er.Reranker(market.items, protect={"seller_size": "small"}, history=market.ratings)
    lists = pl.read_csv(io.StringIO(cli(*RERANK).out))
    assert lists["item_id"].equals(expected.rerank("candidates.csv")["item_id"])
    summary = json.loads(cli(*RERANK, "--json").out)
    small = lists.join(market.items, "item_id")["seller_size"] == "small"
    assert summary["share"]["after"] == pytest.approx(small.mean())
    assert summary["share"]["before"] < summary["share"]["after"]


def test_explain(cli):
    top = pl.read_csv(io.StringIO(cli(*RANK).out)).row(0, named=True)
    why = pl.read_csv(io.StringIO(cli(*RANK, "--explain", top["item_id"]).out))
    assert why["score"][[0, -1]].to_list() == pytest.approx([top["mean"], top["score"]])


def test_stating_an_outcome_selects_targets_and_a_saved_policy_repeats_it(cli):
    outcome = "--share", "0.3", "--at-least", "country=IN:10%", "--cap", "seller=2", "-k", "5"
    first = cli(*RERANK, *outcome, "--save", "p.evenrank", "-o", "a.csv", "--json")
    assert [
        floor["after"] >= floor["floor"] for floor in json.loads(first.out)["fit"]["floors"]
    ] == [True] * 2
    assert cli("rerank", "candidates.csv", "--load", "p.evenrank", "-o", "b.csv").status == 0
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    assert cli("rerank", "candidates.csv", "--load", "p.evenrank", "--share", "0.5").status == 2


def test_max_loss_reports_its_loss_and_margin(cli):
    ran = cli(*RERANK, "--max-loss", "0.02", "--test", "test.csv")
    assert ran.status == 0
    assert "a margin for chance" in ran.err


def test_protect_lists_quote_as_csv_does(cli, market):
    category = pl.col("category").str.replace("toys", "toys, games")
    market.items.with_columns(category).write_csv("items.csv")
    ran = cli("rerank", *LISTS, "--protect", 'category="toys, games",food', "--json")
    assert [row["value"] for row in json.loads(ran.out)["by_value"]] == ["toys, games", "food"]


def test_tradeoff_and_attack_write_their_folders(cli):
    Path("mine.py").write_text(
        "def worst(user, items, relevance, k, weight):\n    return items[-k:]\n"
    )
    sweep = "--test", "test.csv", "--methods", "ofair", "--custom", "mine.py:worst", "-o", "t"
    assert cli("tradeoff", *RERANK[1:], *sweep).status == 0
    assert pl.read_csv("t/at_loss.csv")["method"].to_list() == ["ofair"] * 3 + ["worst"] * 3
    assert cli("attack", *RANK[1:], "--strengths", "30%", "--repeats", "1", "-o", "a").status == 0
    assert pl.read_csv("a/means.csv")["attack"].n_unique() == 10
    for figure in ("t/tradeoff.png", "a/attacks.png"):
        assert Path(figure).read_bytes().startswith(b"\x89PNG")


def test_the_demo_says_that_its_data_is_generated(cli):
    ran = cli("demo")
    assert ran.status == 0
    assert all(word in ran.err for word in ("generated", "before", "after", "the policy"))
    own = Path("ratings.csv").read_bytes()
    assert cli("demo", "-o", ".").status == 2
    assert Path("ratings.csv").read_bytes() == own


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*RANK, "--methd", "mean"], "--method"),
        ([*RANK, "--method", "median"], "one of robust"),
        ([*RANK, "--penalty", "0.3"], "does not apply"),
        ([*RANK, "--scale", "5"], "--scale 1:5"),
        ([*RANK, "-o", "./users.csv"], "one of the inputs"),
        ([*RANK, "-o", "board.txt"], "extension"),
        ([*RANK, "-o", "nowhere/board.csv"], "does not exist"),
        ([*RANK, "--explain", "nothing"], "no ratings"),
        (["rerank", *LISTS], "--protect"),
        ([*RERANK, "--relevance-weight", "2"], "from 0 to 1"),
        ([*RERANK, "--share", "0.3", "--method", "mmr"], "does not apply"),
        ([*RERANK, "--share", "0.99", "-k", "30"], "at most"),
        ([*RERANK, "--max-loss", "0.02"], "--test"),
        ([*RERANK, "--cap", "seller"], "as in seller=2"),
        ([*RERANK, "--at-least", "country=CA"], "country=CA:0.03"),
    ],
)
def test_bad_usage_is_one_message_and_status_2(arguments, message, cli):
    ran = cli(*arguments)
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert message in ran.err


@pytest.mark.parametrize(
    "command",
    [
        "demo",
        "rank",
        "rerank",
        "recommend",
        "tradeoff",
        "attack",
        "audit lists",
        "audit ratings",
        "reproduce",
        "serve",
    ],
)
def test_help_has_an_example(command, cli):
    assert f"evenrank {command}" in cli(*command.split(), "--help").out.split("For example:")[1]


def test_help_loads_nothing_heavy():
    code = "import sys, evenrank.cli as c; c.run(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert {"cyclopts", "numba", "numpy", "polars"} & set(loaded.split()) == {"cyclopts"}


ODD_IDS = [
    "=1+1",
    "[bold]x[/bold]",
    "<script>",
    "\x1b[2Jgone",
    "http://a.example",
    "9007199254740993",
]


def write_odd_ids():
    pl.DataFrame({"user_id": 1, "item_id": ODD_IDS, "rating": range(6, 0, -1)}).write_csv("odd.csv")


def test_ids_stay_text_in_a_workbook_and_in_csv(cli):
    write_odd_ids()
    for name in ("board.xlsx", "board.csv"):
        cli("rank", "odd.csv", "-o", name)
    cells = openpyxl.load_workbook("board.xlsx").active["A"][1:]
    assert {cell.data_type for cell in cells} == {"s"}
    assert [cells[0].value, cells[-1].value] == [ODD_IDS[0], ODD_IDS[-1]]
    escaped = ["'" * odd.startswith("=") + odd for odd in ODD_IDS]
    assert pl.read_csv("board.csv")["item_id"].to_list() == escaped


@posix
def test_a_terminal_gets_a_table_and_progress_with_ids_as_text():
    write_odd_ids()
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen(
        [*PROGRAM, "rank", "odd.csv"], stdout=theirs, stderr=theirs, env=environment
    ):
        os.close(theirs)
        with suppress(OSError):  # Linux ends a terminal with an error.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"[bold]x[/bold]" in shown
    assert b"\\x1b[2Jgone" in shown
    assert b"Weighing raters" in shown


@posix
def test_a_closed_pipe_ends_quietly():
    process = subprocess.Popen([*PROGRAM, *RERANK], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


STALLING = """
import os, pathlib, time
from evenrank.cli import main
os.fsync = lambda _: (pathlib.Path("writing").touch(), time.sleep(60))
main()
"""


@posix
@pytest.mark.parametrize(("stop", "status"), [("SIGKILL", -9), ("SIGINT", 130), ("SIGTERM", 143)])
def test_stopping_a_run_while_it_writes_leaves_the_earlier_output(stop, status):
    Path("board.csv").write_text("earlier")
    command = [sys.executable, "-c", STALLING, *RANK, "-o", "board.csv"]

    def interruptible():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=interruptible) as process:
        while not Path("writing").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(getattr(signal, stop))
        assert (process.stderr.read(), process.wait()) == (b"", status)
    assert Path("board.csv").read_text() == "earlier"
    assert len(list(Path().glob(".evenrank-*"))) == (stop == "SIGKILL")


@posix
def test_a_full_disk_leaves_the_earlier_output():
    import resource

    Path("board.csv").write_text("earlier")
    code = f"import evenrank as er; er.rank('ratings.csv')\n{STALLING.replace('os.fsync', '_')}"
    limit = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (999, 999))\nmain()"
    command = [sys.executable, "-c", code.replace("main()", limit), "rank", "ratings.csv"]
    ran = subprocess.run([*command, "-o", "board.csv"], capture_output=True, text=True)
    assert (ran.returncode, Path("board.csv").read_text()) == (2, "earlier")
    assert "board.csv cannot be written" in ran.stderr


ON_A_FULL_DISK = """
import resource
import evenrank as er
from evenrank.cli import main
er.rank("ratings.csv")  # The kernels are cached first.
resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
main()
"""


@posix
@pytest.mark.parametrize(
    ("unbuffered", "options"), [("1", []), ("1", ["--json"]), ("", ["--json"])]
)
def test_standard_output_on_a_full_disk_is_status_2(unbuffered, options):
    command = [sys.executable, "-c", ON_A_FULL_DISK, "rank", "ratings.csv", *options]
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with Path("out").open("w") as out:
        ran = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, env=environment)
    assert ran.returncode == 2
    assert ran.stderr == b"evenrank: standard output cannot be written: File too large.\n"


@posix
@pytest.mark.parametrize(("ratings", "status"), [("ratings.csv", 0), ("absent.csv", 2)])
def test_standard_error_that_cannot_be_written_changes_no_status(ratings, status):
    with Path("users.csv").open() as read_only:
        ran = subprocess.run([*PROGRAM, "rank", ratings, "-o", "board.csv"], stderr=read_only)
    assert ran.returncode == status
    assert Path("board.csv").exists() == (status == 0)


def test_a_crash_has_a_status_of_its_own():
    code = "import evenrank as er, evenrank.cli; er.rank = None; evenrank.cli.main()"
    ran = subprocess.run([sys.executable, "-c", code, *RANK], capture_output=True, text=True)
    assert ran.returncode == 3
    assert ran.stderr.startswith("Traceback")


def test_standard_output_may_be_any_text_stream(cli):
    with redirect_stdout(io.StringIO()) as out:
        assert run(RANK) == 0
    assert out.getvalue() == cli(*RANK).out != ""


def test_a_method_is_named_in_any_letter_case_and_help_lists_an_option_once(cli):
    assert cli("attack", "ratings.csv", "--methods", "Mean", "--attacks", "bribed").status == 0
    assert cli("recommend", "--help").out.count("--split") == 1
