"""The cache of kernels outlives an upgrade, which must not trip over it."""

import subprocess
import sys

PROGRAM = """
from typing import NamedTuple
from evenrank.compiled import kernel

class {name}(NamedTuple):
    number: int

@kernel
def doubled(bundle):
    return 2 * bundle.number

print(doubled({name}(21)))
"""


def test_a_renamed_bundle_does_not_break_the_cache(tmp_path):
    for name in ("Old", "New"):
        (tmp_path / "program.py").write_text(PROGRAM.format(name=name))
        ran = subprocess.run(
            [sys.executable, "-B", "-c", "import program"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert ran.stdout == "42\n", ran.stderr
