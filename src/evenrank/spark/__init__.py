"""Ranking and re-ranking on Spark DataFrames, with the kernels that one machine uses."""

from importlib.util import find_spec

if not all(map(find_spec, ("pandas", "pyarrow", "pyspark"))):
    raise ModuleNotFoundError("evenrank.spark needs its extra: pip install 'evenrank[spark]'")

from evenrank.spark.ranking import rank
from evenrank.spark.reranking import rerank

__all__ = ["rank", "rerank"]
