"""Prices at which independent top-k lists meet every constraint, at nearly the least cost.

For prices p ≥ 0 the lists maximise value + p·counts, so value + p·(counts − needs) bounds the value
of any lists that meet the needs. That bound is convex in p, and the best prices minimise it. It has
a corner wherever one list changes, so Newton's method runs on a smoothed bound, at a falling
temperature. The prices that then leave a real count short are raised until none does.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evenrank.arrays import Floats
from evenrank.progress import announce
from evenrank.reranking.fitting.problem import Problem, Trial, dot
from evenrank.reranking.fitting.shortlists import Shortlists

_SOUGHT_GAP = 5e-4
_SPARE_SHARE = 1e-4  # Of all slots: how far past its need a priced constraint may end.
_UNDECIDED_SHARE = 2e-4  # Of all slots: smoothing ends once it leaves so few in doubt.
_LONGEST_STEP = 2.0  # In temperatures.
_MARGIN = 4.0  # In slots.
_MOMENTUM = 0.85
_REHEATING = 0.1  # Of the first temperature.
# Best-effort floors are of a few slots each, and need slow passes before the quick ones.
_SLOW_START = 0.12
_QUICK_START = 0.05
_SLOW_COOLING = 0.86
_QUICK_COOLING = 0.3
_SLOW_PASSES = 46
_QUICK_PASSES = 45
_RAISES = 30
_PRICE_STEP = 2.0**-36
_HALVINGS = 16


class _Merit(NamedTuple):
    """What trials are compared by, in this order."""

    strict_surplus: float
    """0 where the strict constraints are met, and below 0 by what they lack."""
    worth: float


class PriceSearch:
    """Tries prices, and remembers the best lists.

    `best_effort_limits` are the highest prices of the best-effort floors, by constraint.

    Attributes:
        limits: The highest price of each constraint.
        start: The lists with no prices.
        best: The lists that come nearest to the strict constraints, and are then worth most.
        tightest: The trial with the least bound, whose prices show which constraints are hard.
    """

    def __init__(self, problem: Problem, best_effort_limits: Floats) -> None:
        self._problem = problem
        self._strict = problem.constraints.strict
        self._last_slot = problem.rules.weights[-1]
        # The bound on a user's loss is searched for on a scale near that of the values.
        highest = 1e4 if problem.rules.loss.most == 1 else 100.0
        self.limits = np.where(self._strict, highest, best_effort_limits)
        self._slow_passes = _SLOW_PASSES if self.limits[~self._strict].any() else 0
        self._hottest = _SLOW_START if self._slow_passes else _QUICK_START
        self.start = self.best = self.tightest = problem.at(
            np.zeros_like(self.limits), self._hottest
        )
        self._best_merit = self._merit(self.start)
        self._last_short = self.start.prices
        self.passes = 1
        self._shortlists = Shortlists(problem)

    def run(self) -> None:
        """Search, leaving what is found in the attributes."""
        if not self._finished():
            self._cool(self.start, self._hottest, 0.0)
        # Many overlapping floors take their last slots from each other, so aim past them.
        affordable = _SOUGHT_GAP * self.best.value / max(self.tightest.prices.sum(), 1e-9)
        if not self._problem.meets_strict(self.best) and affordable >= 1:
            self._cool_again(min(affordable, _MARGIN))
        elif self.gap(self.best) > _SOUGHT_GAP and (
            self.raisable(self.best).any() or not self._slow_passes
        ):
            # Sellers that compete for the same few lists must all rise together, which is slow.
            # And a raise may have passed many tied lists at once.
            self._cool_again(0.0)
            if not self._slow_passes and self._problem.meets_strict(self.best):
                self._step_back()

    def gap(self, trial: Trial) -> float:
        """The most by which any lists could be worth more than these, as a share of their value."""
        missing = self.tightest.bound - self._worth(trial, trial.shortfalls)
        return missing / (missing + trial.value) if min(missing, trial.value) > 0 else 0.0

    def loss(self, trial: Trial) -> float:
        """The same in units of value, where a sliver of exposure that a floor lacks is a slot."""
        return self.tightest.bound - self._merit(trial).worth

    def raisable(self, trial: Trial) -> Floats:
        """The shortfalls of the constraints whose price could still rise."""
        return np.asarray(trial.shortfalls * (trial.prices < self.limits))

    def _worth(self, trial: Trial, short: Floats) -> float:
        """The value, less the highest price for each slot that a best-effort floor is short."""
        return trial.value - dot(short * ~self._strict, self.limits)

    def _merit(self, trial: Trial) -> _Merit:
        short = trial.shortfalls
        in_slots = np.ceil(short / self._last_slot) * self._last_slot
        return _Merit(-dot(short, self._strict), self._worth(trial, in_slots))

    def _try(self, prices: Floats, temperature: float = 0.0) -> Trial:
        announce("Fitting prices", self.passes)
        self.passes += 1
        # Newton's method can land on an exact tie, which a shortlist may break the other way.
        prices = np.minimum(np.ceil(prices / _PRICE_STEP) * _PRICE_STEP, self.limits)
        trial = self._shortlists.at(prices, temperature)
        if (merit := self._merit(trial)) > self._best_merit:
            self.best = trial
            self._best_merit = merit
        if trial.bound < self.tightest.bound:
            self.tightest = trial
        if merit.strict_surplus < 0:
            self._last_short = prices
        return trial

    def _finished(self) -> bool:
        best = self.best
        if not self._problem.meets_strict(best) or self.raisable(best).any():
            return False
        spare = max(2.0, _SPARE_SHARE * best.total) * self.tightest.prices.sum()
        missing = self.tightest.bound - self._worth(best, best.shortfalls)
        return bool(missing <= 1e-9 + min(_SOUGHT_GAP * best.value, spare))

    def _cool(self, trial: Trial, temperature: float, margin: float) -> None:
        """Newton steps on the smoothed bound, with momentum for floors of only a few slots."""
        slow_passes = self._slow_passes
        prices = trial.prices
        move = np.zeros_like(trial.prices)
        hottest = np.inf
        for step in range(slow_passes + _QUICK_PASSES):
            ahead = np.clip(prices + _MOMENTUM * move * ~self._strict, 0, self.limits)
            trial = self._try(ahead, temperature) if step else trial
            moved = np.clip(ahead + temperature * self._newton_step(trial, margin), 0, self.limits)
            steps = (moved - ahead)[self._strict]
            furthest = float(np.abs(steps).max(initial=0))
            # Prices that swing to and fro are nearer than their steps say.
            if dot(steps, move[self._strict]) < 0:
                furthest /= 2
            move = moved - prices
            prices = moved
            decided = trial.curvature.sum() <= 0.5 + _UNDECIDED_SHARE * trial.total
            settled = decided and furthest < temperature and step >= slow_passes // 2
            if settled or self._finished() or (ahead >= self.limits)[self._strict].any():
                break
            cooling = _SLOW_COOLING if step < slow_passes else _QUICK_COOLING
            # Near the most that lists allow, smoothing makes a need that is met look short.
            if self._problem.meets_strict(trial) and steps.max(initial=0) > temperature:
                hottest = temperature / 2
                furthest = 0.0
            # A strict price that is still far off keeps the temperature up, or raises it.
            temperature = min(max(cooling * temperature, 0.75 * furthest), hottest)
        self._raise(trial, temperature)

    def _cool_again(self, margin: float) -> None:
        temperature = _REHEATING * self._hottest
        self._cool(self._try(self.tightest.prices, temperature), temperature, margin)

    def _step_back(self) -> None:
        """Bisect towards prices that were too low, since cooling can miss where tied lists swap."""
        enough = self.best.prices
        for _ in range(_HALVINGS):
            if self.gap(self.best) <= _SOUGHT_GAP:
                return
            trial = self._try((self._last_short + enough) / 2)
            if self._problem.meets_strict(trial):
                enough = trial.prices

    def _newton_step(self, trial: Trial, margin: float) -> Floats:
        """In temperatures. A slot that one kind gains is taken from all the others."""
        problem = self._problem
        curvature = trial.curvature
        # A need for exposure lies between two slots, and aiming at it would miss half the time.
        # The smallest needs are whole slots already.
        between_slots = problem.constraints.shares * trial.total >= 2 * self._last_slot
        half_a_slot = (problem.constraints.by_position & between_slots) * self._last_slot / 2
        short = trial.lacking - trial.smoothing + np.where(self._strict, margin, half_a_slot)
        free = np.where(short > 0, trial.prices < self.limits, trial.prices > 0)
        pull = problem.transposed @ curvature
        damping = 1e-3 + np.minimum(np.abs(short), 1) / 2
        shared = 1 / max(curvature.sum(), 1e-9)

        def times(step: Floats) -> Floats:
            own = problem.transposed @ (curvature * (problem.matrix @ step))
            return np.asarray(free * (own - pull * (shared * dot(pull, step)) + damping * step))

        step = _conjugate_gradients(times, short * free, np.abs(pull) + damping)
        return np.asarray(np.clip(step, -_LONGEST_STEP, _LONGEST_STEP))

    def _raise(self, trial: Trial, temperature: float) -> None:
        """Raise each price whose real count is short, by more each time that it still is."""
        slopes = np.abs(self._problem.transposed @ trial.curvature) + 1
        steps = np.full(len(slopes), temperature)
        # With no candidate near a cut, the next one is far, and passing it costs few slots.
        growth = np.where(slopes < 1.1, 2.5, 1.6)
        for _ in range(_RAISES + self._slow_passes):
            short = self.raisable(trial)
            if not short.any() or self._finished():
                return
            rise = steps * np.minimum((short + 1) / slopes, _LONGEST_STEP) * (short > 0)
            trial = self._try(np.minimum(trial.prices + rise, self.limits))
            # Sellers that take slots from each other would otherwise bid each other to the limit.
            calms = ~self._strict & (steps > temperature)
            steps *= np.where(short > 0, growth, np.where(calms, 1 / growth, 1.0))


def _conjugate_gradients(
    times: Callable[[Floats], Floats], target: Floats, diagonal: Floats
) -> Floats:
    """Solve times(x) = target to within 2%. SciPy's solver would wake the threads of BLAS."""
    solution = np.zeros_like(target)
    direction = np.zeros_like(target)
    residual = target
    enough = 0.02**2 * dot(target, target)
    last = 1.0
    for _ in range(25):
        if dot(residual, residual) <= enough:
            break
        scaled = residual / diagonal
        size = dot(residual, scaled)
        direction = scaled + size / last * direction
        last = size
        image = times(direction)
        length = size / dot(direction, image)
        solution = solution + length * direction
        residual = residual - length * image
    return solution
