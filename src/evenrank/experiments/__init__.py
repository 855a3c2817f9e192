"""The two papers' protocols."""

from evenrank.experiments.ofair import reproduce_ofair
from evenrank.experiments.reproduction import Reproduction
from evenrank.experiments.reputation import reproduce_reputation

__all__ = ["Reproduction", "reproduce_ofair", "reproduce_reputation"]
