"""Ranking and re-ranking on Spark DataFrames, with the kernels that one machine uses."""

import os
from importlib.util import find_spec

if not all(map(find_spec, ("pandas", "pyspark"))):
    raise ModuleNotFoundError(
        'evenrank.spark needs pandas and PySpark. In the source folder, run: pip install ".[spark]"'
    )

from pyspark import TaskContext

# An executor runs a Python process for each task, and Spark says here how many cores a task has.
if TaskContext.get() is not None:
    os.environ.setdefault("POLARS_MAX_THREADS", os.environ.get("OMP_NUM_THREADS", "1"))

from evenrank.spark.fitting import fit
from evenrank.spark.ranking import rank
from evenrank.spark.reranking import rerank

__all__ = ["fit", "rank", "rerank"]
