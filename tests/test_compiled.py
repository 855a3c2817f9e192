"""The cache of kernels gives nothing stale, and nothing that befalls it stops a run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import evenrank
from evenrank import compiled

FAR_AWAY = """
from typing import NamedTuple

FACTOR = {factor}

class {name}(NamedTuple):
    number: float

Bundle = {name}
"""
BETWEEN = "from evenrank.far_away import FACTOR, Bundle"
PROGRAM = """
import ast, sys
from numba.core import event
from evenrank.between import FACTOR, Bundle
from evenrank.compiled import kernel

@kernel
def inner(number):
    return FACTOR * number

@kernel
def multiplied(bundle):
    return inner(bundle.number)

with event.install_recorder("numba:compile") as compiled:
    print(multiplied(Bundle(ast.literal_eval(sys.argv[1]))))
print("compiled" if compiled.buffer else "cached")
"""
ROUNDING = """
import sys
from evenrank.compiled import subroutine, summing_kernel

@subroutine
def rounded_away(number):
    return (number + 1e17) - 1e17

@summing_kernel
def caller(number):
    return rounded_away(number)

print(caller(float(sys.argv[1])))
"""
COMPILED = ["42", "compiled"]
CACHED = ["42", "cached"]


class Package:
    """A package with evenrank's way of compiling, and two small kernels."""

    def __init__(self, folder):
        self.folder = folder
        self.source = folder / "evenrank"
        self.home = folder / "home"
        self.source.mkdir()
        self.home.mkdir()
        for file in Path(evenrank.__file__).parent.glob("*.py"):
            shutil.copy(file, self.source)
        for name, source in {"__init__": "", "between": BETWEEN, "program": PROGRAM}.items():
            (self.source / f"{name}.py").write_text(source)
        self.edit(2, "Old")

    def edit(self, factor, name):
        (self.source / "far_away.py").write_text(FAR_AWAY.format(factor=factor, name=name))

    def run(self, number=21, *, first="", **environment):
        command = [sys.executable, "-B", "-c", f"{first}\nimport evenrank.program", str(number)]
        if os.geteuid() == 0:  # File permissions bind the root user only without this right.
            if not shutil.which("setpriv"):
                pytest.skip("as root, needs setpriv")
            command = ["setpriv", "--bounding-set=-dac_override", *command]
        environment["HOME"] = str(self.home)
        ran = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        assert (ran.returncode, ran.stderr) == (0, "")
        return ran.stdout.split()

    def make_read_only(self, folder):
        for path in [folder, *folder.rglob("*")]:
            path.chmod(0o555)


@pytest.fixture
def package(tmp_path):
    return Package(tmp_path)


def test_a_change_anywhere_in_the_package_compiles_its_kernels_anew(package):
    assert package.run() == COMPILED
    assert package.run() == CACHED
    package.edit(3, "Old")
    assert package.run() == ["63", "compiled"]
    package.edit(3, "Renamed")
    assert package.run() == ["63", "compiled"]


def test_an_upgrade_under_a_running_program_leaves_nothing_stale(package):
    upgrade = "import evenrank.between, evenrank.compiled, pathlib\n"
    upgrade += "file = pathlib.Path('evenrank/far_away.py')\n"
    upgrade += "file.write_text(file.read_text().replace('2', '3'))"
    assert package.run(first=upgrade) == COMPILED
    assert package.run() == ["63", "compiled"]


def test_a_programs_own_timeout_is_not_taken_for_a_fault_of_the_cache():
    kernel = compiled.Kernel(print, {})
    with pytest.raises(TimeoutError):
        kernel.run_after(TimeoutError("raised by a signal's handler"))


@pytest.mark.parametrize("room", [0, 4_000], ids=["no room", "room for an index only"])
def test_a_full_disk(package, room):
    full = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    assert package.run(first=full) == COMPILED
    assert package.run() == COMPILED


@pytest.mark.parametrize(("files", "size"), [("*.nbi", 0), ("*.nbc", 100)])
def test_a_damaged_file_is_replaced(package, files, size):
    package.run()
    for file in package.folder.rglob(files):
        os.truncate(file, size)
    assert package.run() == COMPILED
    assert package.run() == CACHED


def test_damage_that_cannot_be_mended(package):
    package.run()
    for file in package.folder.rglob("*.nbi"):
        os.truncate(file, 0)
    package.make_read_only(package.folder)
    assert package.run() == COMPILED


@pytest.mark.parametrize("named", [False, True], ids=["in the package", "NUMBA_CACHE_DIR"])
def test_a_read_only_cache_is_used(package, named):
    environment = {"NUMBA_CACHE_DIR": str(package.folder / "cache")} if named else {}
    assert package.run(**environment) == COMPILED
    for file in package.source.glob("*.py"):  # An image's layers change the dates.
        os.utime(file, (0, 0))
    package.make_read_only(package.folder)
    assert package.run(**environment) == CACHED


def test_what_a_read_only_cache_lacks_is_kept_at_home(package):
    package.run()
    package.make_read_only(package.source)
    assert package.run() == CACHED
    assert [package.run(0.5)[1] for _ in range(3)] == ["compiled", "compiled", "cached"]


def test_nowhere_to_cache(package):
    package.make_read_only(package.folder)
    assert package.run() == COMPILED


def test_a_subroutine_adds_as_written_whoever_calls_it(package):
    (package.source / "program.py").write_text(ROUNDING)
    assert package.run(1.0) == ["0.0"]
