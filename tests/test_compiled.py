"""The cache of kernels outlives an edit or an upgrade, and must then give nothing stale."""

import shutil
import subprocess
import sys
from pathlib import Path

import evenrank.compiled

FAR_AWAY = """
from typing import NamedTuple

FACTOR = {factor}

class {name}(NamedTuple):
    number: int

Bundle = {name}
"""
BETWEEN = "from evenrank.far_away import FACTOR, Bundle"
PROGRAM = """
from evenrank.between import FACTOR, Bundle
from evenrank.compiled import kernel

@kernel
def multiplied(bundle):
    return FACTOR * bundle.number

print(multiplied(Bundle(21)), "cached" if multiplied.stats.cache_hits else "compiled")
"""


def test_a_change_anywhere_in_the_package_compiles_its_kernels_anew(tmp_path):
    package = tmp_path / "evenrank"
    package.mkdir()
    shutil.copy(Path(evenrank.compiled.__file__), package)
    for name, source in {"__init__": "", "between": BETWEEN, "program": PROGRAM}.items():
        (package / f"{name}.py").write_text(source)

    def run(factor, name):
        (package / "far_away.py").write_text(FAR_AWAY.format(factor=factor, name=name))
        command = [sys.executable, "-B", "-c", "import evenrank.program"]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.split()

    assert run(2, "Old") == ["42", "compiled"]
    assert run(2, "Old") == ["42", "cached"]
    assert run(3, "Old") == ["63", "compiled"]
    assert run(3, "Renamed") == ["63", "compiled"]
