"""Public data sets' layouts and preparation, and a seeded generator of marketplaces."""

from evenrank.datasets.book_crossing import continents, load_book_crossing
from evenrank.datasets.clusters import PseudoItems, pseudo_items
from evenrank.datasets.lenders import generate_lenders
from evenrank.datasets.loans import Lending, equal_buckets, funding_rate, load_kiva, loan_features
from evenrank.datasets.marketplace import Marketplace
from evenrank.datasets.movielens import load_movielens
from evenrank.datasets.movies import load_movies
from evenrank.datasets.public import Catalogued, Rated
from evenrank.datasets.splits import Split, k_core, random_split, temporal_split

__all__ = [
    "Catalogued",
    "Lending",
    "Marketplace",
    "PseudoItems",
    "Rated",
    "Split",
    "continents",
    "equal_buckets",
    "funding_rate",
    "generate_lenders",
    "k_core",
    "load_book_crossing",
    "load_kiva",
    "load_movielens",
    "load_movies",
    "loan_features",
    "pseudo_items",
    "random_split",
    "temporal_split",
]
