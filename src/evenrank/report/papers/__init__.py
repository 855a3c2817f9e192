"""The two papers' figures, drawn from the tables of a `Reproduction`."""

from evenrank.report.papers.ofair import ofair_figures
from evenrank.report.papers.reputation import reputation_figures

__all__ = ["ofair_figures", "reputation_figures"]
