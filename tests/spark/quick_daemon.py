"""PySpark's daemon, less the upkeep that takes longer than one of these tests' tasks does."""

import gc
import runpy
import sys


def freeze_survivors(phase, collection):
    """A worker collects garbage after every task, and need not go through all its imports again."""
    if phase == "stop" and collection["generation"] == 2:
        gc.freeze()


if __name__ == "__main__":
    gc.callbacks.append(freeze_survivors)
    # The installed PySpark has its bytecode, which the copy in Spark's zip files lacks.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    sys.path_importer_cache.clear()
    runpy.run_module("pyspark.daemon", run_name="__main__", alter_sys=True)
