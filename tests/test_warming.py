"""After `evenrank warm`, no command and no request needs a kernel that is not in the cache.

The same commands give the same results with no compiler at all.
"""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from evenrank.datasets import Marketplace

# A fresh process loads or compiles a kernel for exactly the types that it meets, so this needs no
# empty cache, which would take a minute to fill.
PROGRAM = """
import asyncio, json, pkgutil, shlex, sys
from importlib import import_module
from pathlib import Path
import evenrank
from evenrank import compiled, warming
from evenrank.cli import run
from evenrank.serve.messages import RerankRequest
from evenrank.serve.service import Service
from evenrank.serve.settings import ServiceSettings

def loaded():
    kernels = [each for each in compiled.kernels.values() if each.dispatcher]
    return {(each.name, str(types)) for each in kernels for types in each.dispatcher.signatures}

for module in pkgutil.walk_packages(evenrank.__path__, "evenrank."):
    if module.name != "evenrank.__main__":
        import_module(module.name)
for job in warming.JOBS:
    job()
warmed = loaded()
found = {"never run": sorted(compiled.kernels.keys() - dict(warmed).keys())}
for line in sys.stdin:
    assert run(shlex.split(line)) == 0, line
    found[line] = sorted(loaded() - warmed)
for policy in Path().glob("*.evenrank"):
    service = Service(ServiceSettings(path=policy, say=print))
    body = RerankRequest(user_id=1, item_ids=[3, "a", 5], scores=[1, 2, 3], explain=True)
    asyncio.run(service.answer(None, body))
    found[str(policy)] = sorted(loaded() - warmed)
Path("found.json").write_text(json.dumps(found))
"""
RANK = [
    "",
    "--users users.csv --by gender,age --half-life 90 --trust trust --recent 30",
    "--method agreement --users users.csv --by gender --trust trust",
    "--method bayes --hold-bursts --bombings-out b.csv --rings-out r.csv --ratings-out w.csv",
    "--items items.csv --rollup seller --accept accepted.csv",
]
RERANK = [
    "--save boost.evenrank",
    "--history ratings.csv --unseen --cap seller=2 --keep-top 1 --explain",
    "--method ofair --history ratings.csv --save ofair.evenrank",
    "--method xquad",
    "--each item_id=0.3 --inserts 2 --history ratings.csv --save inserts.evenrank --explain",
    "--each item_id=0.3 --inserts 2 --history ratings.csv --costs scores",
    "--method pfar --history ratings.csv",
    "--method fair-topk",
    "--share 0.4 --max-user-loss 0.5 --save targets.evenrank",
    "--max-loss 0.1 --test test.csv --history ratings.csv",
    "--share 0.3 --each seller=0.1 --measure exposure --history ratings.csv",
]
LISTS = "--items items.csv --protect seller_size=small"
DIVISORS = 1, 2, 3
COMMANDS = [
    *(
        f"rank {table} {options} -o out.csv"
        for table in ("ratings.csv", "halves.parquet", "tenths.jsonl")
        for options in RANK
    ),
    *(
        f"rerank {table} {LISTS} {options} -o out.csv"
        for table in ("candidates.csv", "narrow.parquet")
        for options in RERANK
    ),
    *(f"rank many-{divisor}.parquet -o out.parquet" for divisor in DIVISORS),
    f"rerank log.csv {LISTS} --share 0.3 --live -o out.csv",
    f"tradeoff candidates.csv {LISTS} --test test.csv --history ratings.csv --step 0.25",
    "tradeoff candidates.csv --items items.csv --test test.csv --each seller --step 0.5",
    f"audit lists log.csv {LISTS} --provider seller --users users.csv --by gender,age -o a.html",
    f"audit lists candidates.csv -k 10 {LISTS} --candidates log.csv --test test.csv -o a.html",
    "audit ratings ratings.csv --users users.csv --by gender,age -o a.html",
    "attack ratings.csv --repeats 1 --strengths 0.5",
    "recommend ratings.csv --factors 2 --test-out held.csv -o out.csv",
]


@pytest.fixture
def folder(tmp_path):
    market = Marketplace(n_users=150, n_items=120, candidates_per_user=40, seed=2)
    ratings = market.ratings.with_columns(trust=pl.col("user_id") % 3 / 2)
    ratings.write_csv(tmp_path / "ratings.csv")
    halves = ratings.with_columns(
        pl.col("rating").cast(pl.Float32) / 2, pl.col("item_id").cast(str)
    )
    halves.write_parquet(tmp_path / "halves.parquet")
    ratings.with_columns(pl.col("rating") * 1.1).write_ndjson(tmp_path / "tenths.jsonl")
    ratings.select("user_id").head(1).write_csv(tmp_path / "accepted.csv")
    many = pl.DataFrame({"user_id": range(70_000), "item_id": range(70_000)})
    for divisor in DIVISORS:
        rating = (pl.col("item_id") % 5 + 1) / divisor
        many.with_columns(rating=rating).write_parquet(tmp_path / f"many-{divisor}.parquet")
    for name in ("users", "items", "candidates", "test"):
        getattr(market, name).write_csv(tmp_path / f"{name}.csv")
    types = {"user_id": pl.String, "item_id": pl.Int32, "score": pl.Float32}
    shuffled = market.candidates.sample(fraction=1, shuffle=True, seed=0)
    shuffled.cast(types).write_parquet(tmp_path / "narrow.parquet")
    log = market.candidates.with_columns(
        request_id="user_id", timestamp=10**9 + pl.col("user_id") * 10**5
    )
    log.write_csv(tmp_path / "log.csv")
    return tmp_path


def test_the_jobs_reach_every_kernel_with_all_the_types_that_commands_give_it(folder):
    pytest.importorskip("fastapi")
    command = [sys.executable, "-c", PROGRAM]
    lines = "\n".join(COMMANDS)
    ran = subprocess.run(command, input=lines, cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-800:]
    found = json.loads((folder / "found.json").read_text())
    assert len(found) == 1 + len(COMMANDS) + len(list(folder.glob("*.evenrank")))
    missing = next(((where, kernels) for where, kernels in found.items() if kernels), None)
    assert missing is None, "Add a job to warming.JOBS, or give the kernel its usual types."


def test_the_command():
    ran = subprocess.run([sys.executable, "-m", "evenrank", "warm"], capture_output=True, text=True)
    assert ran.returncode == 0
    assert list(Path(ran.stderr.removeprefix("The compiled kernels are in ").strip()).iterdir())


def test_the_command_fails_where_nothing_can_be_saved(tmp_path):
    program = """
import resource
from evenrank import warming
from evenrank.tables.keys.ids import listed_keys
warming.JOBS = [lambda: listed_keys(["a"])]
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
warming._run(0)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-B", "-c", program]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "InputError: The compiled kernels could not be saved." in ran.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs a terminal")
@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("rank ratings.csv", b"compiling, on the first run only"),
        ("serve policy.evenrank --port 0", b"Compiling kernels before the port opens"),
    ],
)
def test_a_user_is_told_what_they_are_waiting_for(folder, arguments, told):
    pytest.importorskip("fastapi")
    shutil.copy(Path(__file__).parent / "saved/version-3.evenrank", folder / "policy.evenrank")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "TERM": "xterm", "COLUMNS": "120"}
    command = [sys.executable, "-m", "evenrank", *arguments.split()]
    ours, theirs = os.openpty()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # Linux ends a terminal with an error.
        while told not in shown and b"Serving" not in shown and (more := os.read(ours, 4096)):
            shown += more
    process.kill()
    process.wait()
    os.close(ours)
    assert told in shown


INTERPRETED = """
import shlex, sys
from evenrank.cli import run
for line in sys.stdin:
    assert run(shlex.split(line)) == 0, line
"""


def test_interpreted_kernels_give_the_same_tables(folder, cli, monkeypatch):
    lines = [
        f"rank ratings.csv {RANK[1]} --hold-bursts -o out.csv",
        f"rank halves.parquet {RANK[2]} -o out.csv",
        *(f"rerank narrow.parquet {LISTS} {options} -o out.csv" for options in RERANK[1:3]),
        f"rerank log.csv {LISTS} --share 0.3 --live -o out.csv",
    ]
    named = [line.replace("out.csv", f"{place}.csv") for place, line in enumerate(lines)]
    ran = subprocess.run(
        [sys.executable, "-c", INTERPRETED],
        input="\n".join(named),
        cwd=folder,
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr[-800:]
    assert "Warning" not in ran.stderr
    monkeypatch.chdir(folder)
    for place, line in enumerate(lines):
        assert cli(*line.split()).status == 0
        # Interpreted, NumPy keeps some sums of half stars in 32 bits.
        assert_frame_equal(pl.read_csv(f"{place}.csv"), pl.read_csv("out.csv"))
