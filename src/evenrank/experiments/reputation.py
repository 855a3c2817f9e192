"""The protocol of Ramos, Boratto and Marras (2022), composed of public functions."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import polars as pl

from evenrank.datasets import load_book_crossing, load_movielens, public
from evenrank.errors import check_count
from evenrank.evaluation import attack, disparity, holdout_rmse, kendall_tau
from evenrank.experiments import published
from evenrank.experiments.reproduction import Findings, Reproduction
from evenrank.experiments.worked_example import work_example
from evenrank.progress import track
from evenrank.reputation.board import Board
from evenrank.reputation.independence import make_independent
from evenrank.reputation.methods.agreement import Agreement
from evenrank.reputation.methods.averages import Mean
from evenrank.reputation.ranking import rank
from evenrank.tables.columns import ITEM, USER, WEIGHT
from evenrank.tables.ratings.groups import UNKNOWN

Step = Callable[[], None]

# The paper's text says 10 to 35%, and its caption 5 to 45%.
STRENGTHS = tuple(percent / 100 for percent in range(5, 50, 5))
_SMALLEST_GROUP = 3
_GAP_COLUMNS = ("attribute", "class_a", "class_b", "difference")
_QUANTILES = {"p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}


def reproduce_reputation(data: public.Folder, *, repeats: int = 3, seed: int = 0) -> Reproduction:
    """Every table and figure of the reputation paper for which the folder has data.

    Args:
        data: The folder of MovieLens 1M or Book-Crossing, or one that holds such folders.
        repeats: Runs of each attack, with different draws.
    """
    check_count("repeats", repeats, 1, 1_000)
    check_count("seed", seed, 0)
    result = Reproduction()
    steps: list[Step] = [partial(work_example, Findings(result, "example"))]
    if result.look_for(data, public.ML_1M):
        movies = _Study(result, published.ML_1M, load_movielens(data), seed)
        steps += [*movies.common_steps(), movies.one_attribute, movies.three_attributes]
        steps += movies.attack_steps(repeats)
    if result.look_for(data, public.BOOK_CROSSING):
        books = _Study(result, published.BOOK_CROSSING, load_book_crossing(data), seed)
        steps += [*books.common_steps(), books.located_users]
    result.check_some_data()
    for step in track(steps, "Reproducing the reputation paper"):
        step()
    return result


class _Study:
    """The experiments on one data set."""

    def __init__(
        self, result: Reproduction, paper: published.RatedStudy, rated: public.Rated, seed: int
    ) -> None:
        self.findings = Findings(result, paper.data)
        self.paper = paper
        self.seed = seed
        self.ratings, self.users, self.scale = rated
        self._boards: dict[tuple[str, ...], Board] = {}

    def common_steps(self) -> list[Step]:
        quality = [partial(self.quality, by) for by in self.paper.quality]
        return [self.describe, self.gaps, *quality]

    def options(self, by: tuple[str, ...]) -> dict[str, Any]:
        grouping = {"users": self.users, "by": by} if by else {}
        return grouping | {"scale": self.scale, "min_group": _SMALLEST_GROUP if len(by) > 2 else 2}

    def board(self, *by: str) -> Board:
        """Eq. 1, and then Eq. 2 or 3 on these attributes."""
        if by not in self._boards:
            self._boards[by] = rank(self.ratings, method=Agreement(), **self.options(by))
        return self._boards[by]

    def describe(self) -> None:
        """Section 3.3, with Figures 1 and 2."""
        sizes = len(self.ratings), self.ratings[USER].n_unique(), self.ratings[ITEM].n_unique()
        for (name, printed), size in zip(self.paper.sizes.items(), sizes, strict=True):
            self.findings.compare("Section 3.3", name, printed, size)
        if sizes[0] != self.paper.sizes["ratings"]:
            self.findings.note(
                f"{sizes[0]:,} ratings where the paper has {self.paper.sizes['ratings']:,}, "
                "so its figures are not expected to match."
            )
        for (attribute, name), fraction in self.paper.class_shares.items():
            share = (self.users[attribute] == name).drop_nulls().to_numpy().mean()
            self.findings.compare("Section 3.3", f"share of {attribute} {name}", fraction, share)
        for attribute in self.paper.attributes:
            counts = self.users.group_by(attribute).len("users").sort(attribute, nulls_last=True)
            rows = counts.select(_class_name([attribute]), "users")
            figure = self.paper.classes_figure
            self.findings.add("classes", rows, figure=figure, attribute=attribute)

    def gaps(self) -> None:
        """Tables 3 to 5, with Figures 5 and 7."""
        by = self.paper.attributes
        stages = {"Eq. 1": self.board(), f"Eq. 3 on {' and '.join(by)}": self.board(*by)}
        tables = []
        for stage, board in stages.items():
            tables.append(disparity(board.raters, self.users, by=by).table)
            self.findings.add("gaps", tables[-1], stage=stage)
            for attribute in by:
                self.boxes(self.paper.boxes_figure, stage, board, [attribute])
        before, after = tables
        found: dict[tuple[str, str, str], float] = {}
        for attribute, one, other, gap in before.select(_GAP_COLUMNS).rows():
            found |= {(attribute, one, other): gap, (attribute, other, one): -gap}
        for attribute, (part, printed) in self.paper.gaps.items():
            pairs = combinations(self.users[attribute].dtype.categories, 2)  # type: ignore[attr-defined]
            for (one, other), gap in zip(pairs, printed, strict=True):
                measured = found.get((attribute, one, other))
                self.findings.compare(part, f"{attribute} {one} less {other}", gap, measured)
        largest = after.select(pl.col("difference").abs().max()).item()
        self.findings.compare("Section 6.2", "largest gap after Eq. 3", 0, largest)

    def boxes(self, figure: str, stage: str, board: Board, by: Sequence[str]) -> None:
        """The quantiles of reputation in each group that is large enough."""
        reputation = pl.col("reputation")
        quantiles = {name: reputation.quantile(at, "linear") for name, at in _QUANTILES.items()}
        rows = (
            board.raters.join(self.users, on=USER)
            .sort(USER)
            .group_by(by)
            .agg(users=pl.len(), mean=reputation.mean().round(12), **quantiles)
            .filter(pl.col("users") >= _SMALLEST_GROUP)
            .sort(by, nulls_last=True)
            .select(_class_name(by), "users", "mean", *quantiles)
        )
        self.findings.add("boxes", rows, figure=figure, stage=stage, attribute=", ".join(by))

    def quality(self, by: tuple[str, ...]) -> None:
        """One column of Table 6."""
        by_mean = rank(self.ratings, method=Mean(), scale=self.scale)
        error = holdout_rmse(self.ratings, method=Agreement(), seed=self.seed, **self.options(by))
        tau = kendall_tau(self.board(*by).items, by_mean.items)
        rmse = error.overall / self.scale[1]
        printed_tau, printed_error = self.paper.quality[by]
        name = " + ".join(by) or "no correction"
        self.findings.compare("Table 6", f"tau, {name}", printed_tau, tau)
        self.findings.compare("Table 6", f"RMSE, {name}", printed_error, rmse)

    def one_attribute(self) -> None:
        """Figures 3 and 4, and Proposition 1."""
        for figure, attribute in {"Figure 3": "gender", "Figure 4": "age"}.items():
            self.boxes(figure, "Eq. 1", self.board(), [attribute])
            self.boxes(figure, "Eq. 2 on gender", self.board("gender"), [attribute])
        by = ["gender", "age"]
        in_turn = make_independent(self.board().raters, self.users, by=by, jointly=False)
        weights = in_turn.join(self.users, on=USER, maintain_order="left")
        for gender, printed in published.PROPOSITION_1.items():
            mean = weights.filter(gender=gender)[WEIGHT].to_numpy().mean()
            self.findings.compare("Proposition 1", f"mean of gender {gender}", printed, mean)

    def three_attributes(self) -> None:
        """Figure 6."""
        by = ["gender", "age", "job"]
        self.boxes("Figure 6", "Eq. 1", self.board(), by)
        self.boxes("Figure 6", "Eq. 3 on gender, age and job", self.board(*by), by)
        summary = self.board(*by).summary
        printed = published.GROUPS_OF_THREE_ATTRIBUTES
        large = summary["groups"] - summary["groups_under_min_group"]
        self.findings.compare("Figure 6", "groups of over two users", printed, large)

    def located_users(self) -> None:
        located = self.users["location"].count()
        printed = published.USERS_WITH_A_CONTINENT
        self.findings.compare("Section 3.3", "users with a continent", printed, located)

    def attack_steps(self, repeats: int) -> list[Step]:
        """Figure 8. The paper names items 1 and 3 as the targets, but also the most rated."""
        most_rated = self.ratings[ITEM].mode().min()
        plans: list[tuple[str, object]] = [("random", None), ("love-hate", 1), ("hate-love", 3)]
        plans += [("love-hate", most_rated), ("hate-love", most_rated)]
        return [
            partial(self.attack, kind, target, by, repeats)
            for kind, target in dict.fromkeys(plans)
            for by in ((), self.paper.attributes)
        ]

    def attack(self, kind: str, target: object, by: tuple[str, ...], repeats: int) -> None:
        # One seed gives the same fake ratings with and without attributes.
        result = attack(
            self.ratings,
            methods=[Agreement()] if by else [Mean(), Agreement()],
            attacks=kind,
            strengths=STRENGTHS,
            target=target,
            repeats=repeats,
            seed=self.seed,
            **self.options(by),
        )
        names = {"mean": "plain mean", "agreement": "Eq. 3" if by else "Eq. 1"}
        self.findings.add("attacks", result.means.with_columns(pl.col("method").replace(names)))


def _class_name(by: Sequence[str]) -> pl.Expr:
    labels = pl.col(by).cast(pl.String).fill_null(UNKNOWN)
    return pl.concat_str(labels, separator=", ").alias("class")
