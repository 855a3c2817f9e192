"""The baseline recommender, and the two papers' protocols."""

from evenrank.experiments.nmf import Tuned, recommend, tune_factors
from evenrank.experiments.ofair import reproduce_ofair
from evenrank.experiments.reproduction import Reproduction
from evenrank.experiments.reputation import reproduce_reputation

__all__ = [
    "Reproduction",
    "Tuned",
    "recommend",
    "reproduce_ofair",
    "reproduce_reputation",
    "tune_factors",
]
