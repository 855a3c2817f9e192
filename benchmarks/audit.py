"""Time and size of the audit reports on real data: `python benchmarks/audit.py DATA_FOLDER`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

LISTS = (
    "lists movie-lists/candidates-nmf.parquet -k 10 --items movie-lists/items.csv "
    "--protect genre=Horror,Music,Mystery,History --protect country=CA,ES,DE,HK"
)
TRADEOFF = (
    "--history movie-lists/train.parquet --candidates movie-lists/candidates-nmf.parquet "
    "--test movie-lists/test.parquet"
)
AUDITS = {
    "ML-1M ratings": "ratings ml-1m/ratings.dat --users ml-1m/users.dat --by gender,age,job",
    "movie-lists": LISTS,
    "movie-lists, with the trade-off": f"{LISTS} {TRADEOFF}",
}

with tempfile.TemporaryDirectory() as folder:
    report = Path(folder, "report.html")
    for name, arguments in AUDITS.items():
        command = [sys.executable, "-m", "evenrank", "audit", *arguments.split(), "-o", str(report)]
        seconds = []
        for _ in range(2):  # The first run may have kernels to compile.
            start = time.perf_counter()
            subprocess.run(command, cwd=sys.argv[1], check=True, capture_output=True)
            seconds.append(time.perf_counter() - start)
        print(f"| {name} | {min(seconds):.1f} s | {report.stat().st_size / 1e6:.2f} MB |")
