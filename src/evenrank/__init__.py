"""Leaderboards and recommendation lists that are fair over several attributes at once."""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name loads on first use, so that `evenrank --help` never waits for Numba or Polars.
_HOMES = {
    "datasets": "k_core random_split temporal_split",
    "errors": "InputError",
    "evaluation": "attack disparity evaluate_lists holdout_rmse kendall_tau "
    "targets_for_loss tradeoff",
    "experiments": "recommend tune_factors",
    "report.audits": "audit_ratings audit_lists",
    "reputation.agreement": "Agreement",
    "reputation.averages": "Bayes Mean",
    "reputation.board": "Board rank",
    "reputation.bombing": "find_bombings",
    "reputation.independence": "make_independent",
    "reputation.robust": "Robust",
    "reranking.fair_topk": "FairTopK",
    "reranking.far": "FAR PFAR",
    "reranking.mmr": "MMR MMRFairness MMRTolerance OFAiR",
    "reranking.reranker": "Reranker",
    "reranking.targets": "Targets",
    "reranking.xquad": "XQuAD",
}

if TYPE_CHECKING:
    from evenrank.datasets import k_core as k_core
    from evenrank.datasets import random_split as random_split
    from evenrank.datasets import temporal_split as temporal_split
    from evenrank.errors import InputError as InputError
    from evenrank.evaluation import attack as attack
    from evenrank.evaluation import disparity as disparity
    from evenrank.evaluation import evaluate_lists as evaluate_lists
    from evenrank.evaluation import holdout_rmse as holdout_rmse
    from evenrank.evaluation import kendall_tau as kendall_tau
    from evenrank.evaluation import targets_for_loss as targets_for_loss
    from evenrank.evaluation import tradeoff as tradeoff
    from evenrank.experiments import recommend as recommend
    from evenrank.experiments import tune_factors as tune_factors
    from evenrank.report.audits import audit_lists as audit_lists
    from evenrank.report.audits import audit_ratings as audit_ratings
    from evenrank.reputation.agreement import Agreement as Agreement
    from evenrank.reputation.averages import Bayes as Bayes
    from evenrank.reputation.averages import Mean as Mean
    from evenrank.reputation.board import Board as Board
    from evenrank.reputation.board import rank as rank
    from evenrank.reputation.bombing import find_bombings as find_bombings
    from evenrank.reputation.independence import make_independent as make_independent
    from evenrank.reputation.robust import Robust as Robust
    from evenrank.reranking.fair_topk import FairTopK as FairTopK
    from evenrank.reranking.far import FAR as FAR
    from evenrank.reranking.far import PFAR as PFAR
    from evenrank.reranking.mmr import MMR as MMR
    from evenrank.reranking.mmr import MMRFairness as MMRFairness
    from evenrank.reranking.mmr import MMRTolerance as MMRTolerance
    from evenrank.reranking.mmr import OFAiR as OFAiR
    from evenrank.reranking.reranker import Reranker as Reranker
    from evenrank.reranking.targets import Targets as Targets
    from evenrank.reranking.xquad import XQuAD as XQuAD

    __version__: str
else:
    __all__ = sorted(name for names in _HOMES.values() for name in names.split())

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("evenrank")
        for home, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"evenrank.{home}"), name)
        raise AttributeError(f"module 'evenrank' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
