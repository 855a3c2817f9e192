"""Metrics, statistical tests, attacks and trade-off sweeps, on anyone's tables."""

from evenrank.evaluation.budget import Budgeted, targets_for_loss
from evenrank.evaluation.list_metrics import ListMetrics, evaluate_lists
from evenrank.evaluation.quality import HeldOutError, holdout_rmse, kendall_tau
from evenrank.evaluation.reputation_gaps import Disparity, disparity
from evenrank.evaluation.resistance import Attacked, attack
from evenrank.evaluation.tradeoffs import Tradeoff, tradeoff

__all__ = [
    "Attacked",
    "Budgeted",
    "Disparity",
    "HeldOutError",
    "ListMetrics",
    "Tradeoff",
    "attack",
    "disparity",
    "evaluate_lists",
    "holdout_rmse",
    "kendall_tau",
    "targets_for_loss",
    "tradeoff",
]
