"""Public data sets' layouts and preparation, and a seeded generator of marketplaces."""

from evenrank.datasets.marketplace import Marketplace

__all__ = ["Marketplace"]
