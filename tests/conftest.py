import os
import pkgutil
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

import evenrank
from evenrank.cli import run
from evenrank.datasets import Marketplace

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("EVENRANK_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis also draws the constants that it finds in the imported source. With all of it imported,
# a test's examples do not depend on which tests its worker ran before.
for module in pkgutil.walk_packages(evenrank.__path__, "evenrank."):
    if module.name != "evenrank.__main__":
        import_module(module.name)

SLOW_TO_START = ("spark", "running", "browser")
"""The fixtures that start a cluster, a service and a browser."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the tests of each such fixture in one worker, so that it starts once."""
    for item in items:
        for name in SLOW_TO_START:
            if name in item.fixturenames:
                item.add_marker(pytest.mark.xdist_group(name))


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets, which are not part of the project."""
    if not os.environ.get("EVENRANK_DATA"):
        pytest.skip("EVENRANK_DATA does not name a folder of real data sets")
    return Path(os.environ["EVENRANK_DATA"]).resolve()


@pytest.fixture(scope="session")
def movie_lists(data):
    """The keyword arguments of a Reranker for the movie-lists workload."""
    return {
        "items": data / "movie-lists/items.csv",
        "history": data / "movie-lists/train.parquet",
        "protect": {
            "genre": ["Horror", "Music", "Mystery", "History"],
            "country": ["CA", "ES", "DE", "HK"],
        },
    }


@pytest.fixture(scope="session")
def market():
    return Marketplace(n_users=600, n_items=300, candidates_per_user=60, seed=1)


@pytest.fixture
def market_folder(market, tmp_path, monkeypatch):
    """The working folder, holding the generated marketplace as CSV files."""
    for name in ("ratings", "users", "items", "candidates", "test"):
        getattr(market, name).write_csv(tmp_path / f"{name}.csv")
    monkeypatch.chdir(tmp_path)
    return tmp_path


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return call
