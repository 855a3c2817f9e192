"""The examples run: those in the README and the docs, and those in `examples`."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import evenrank as er
from evenrank.cli.demo import write_inputs
from evenrank.datasets import Marketplace

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def demo_folder(tmp_path, monkeypatch):
    write_inputs(Marketplace(one_time_reviewers=6_000), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_its_links_lead_somewhere(page):
    text, names = page.read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        else:
            ran = subprocess.run(["sh", "-ec", code], capture_output=True, text=True)
            assert ran.returncode == 0, ran.stderr
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_has_an_entry_in_the_reference():
    entries = re.findall(r"^::: evenrank\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.M)
    assert sorted(set(er.__all__) - set(entries)) == []
    assert [name for name in er.__all__ if not getattr(er, name).__doc__] == []


def test_the_implicit_example():
    result = runpy.run_path(str(ROOT / "examples/implicit_als.py"))
    small, lists = result["small"], result["lists"]
    assert small[lists].mean() > small[result["item_ids"][:, :10]].mean()
    assert not any(result["seen"][user, row].nnz for user, row in enumerate(lists))


def test_the_nightly_example():
    ran = subprocess.run(["sh", ROOT / "examples/nightly.sh"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    served = er.Reranker.load("policy.evenrank").rerank("candidates.csv")
    assert served.equals(pl.read_parquet("lists.parquet"))
