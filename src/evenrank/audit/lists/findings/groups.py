"""What the report opens with about groups of items."""

from collections.abc import Iterator

import polars as pl

from evenrank.audit.lists.findings.finding import UNPROVEN, Finding, Row, Tier, gap_weight
from evenrank.audit.lists.floor_search import LOW
from evenrank.audit.lists.item_groups import ANY, INTERSECTION, VALUE
from evenrank.audit.lists.judged import judged
from evenrank.audit.lists.summary import ListsSummary
from evenrank.audit.measurements import Measurements
from evenrank.audit.verdicts import HIGHER, LOWER, NOT_TESTED, TOO_SMALL, UNCLEAR, UNDEFINED
from evenrank.audit.wording import (
    BASELINES,
    clearly,
    count,
    latest,
    percent,
    quoted,
    several,
    times,
    whole_of,
)

_LARGE_RATIO = 2.0
_NOTICEABLE_CHANGE = 0.05
_FEW_CHOICES = 30
_ENOUGH_SLOTS = 100
_OF_AN_INTERSECTION = 0.25  # Its gap is mostly that of its values over again.


class GroupFindings:
    """The findings on one arm's groups of items."""

    def __init__(self, measurements: Measurements[ListsSummary]) -> None:
        self._summary = summary = measurements.summary
        self._periods = measurements.tables.get("periods")
        self._groups = judged(measurements.tables["groups"], summary["column"])
        self._values = self._groups.filter(kind=VALUE)
        self._baseline = BASELINES[summary["baseline"]]
        self._by_rate = summary["baseline"] == "best-group"
        self._whole = whole_of(summary["column"], by_rate=self._by_rate)

    def all(self) -> Iterator[Finding]:
        """In no order of weight."""
        if self._values.is_empty():
            return
        gaps = [*self._never_shown(), *self._clear_gaps(), *self._large_gaps()]
        yield from gaps or [self._no_gap()]
        if "change" in self._groups.columns:
            yield from self._changes()
        if self._periods is not None:
            yield self._latest_period(judged(self._periods, self._summary["column"]))
        yield from (Finding(Tier.CONTEXT, text) for text in self._limits())

    def _never_shown(self) -> Iterator[Finding]:
        def weight(row: Row) -> float:
            is_clear = LOWER in (row["verdict"], row.get("change_verdict"))
            due = max(row["baseline"] or 0, row.get("part_before", 0))
            return gap_weight(0, due) * (1 if is_clear else UNPROVEN)

        unshown = self._values.filter(pl.col("items") > 0, part=0)
        rows = sorted(unshown.to_dicts(), key=weight, reverse=True)
        if not rows:
            return
        row = rows[0]
        text = f"“{row['group']}” is never shown"
        if row["baseline"] and not self._by_rate:
            text += f", though its {self._baseline} is {percent(row['baseline'])}"
        text += f" ({count(row['items'])} {several(row['items'], 'item', 'items')})."
        if row.get("change_verdict") == LOWER:
            text += (
                f" That is clearly lower than {self._earlier()}, where it had "
                f"{percent(row['part_before'])} of {self._whole}."
            )
        elif row["verdict"] == TOO_SMALL:
            text += " It is too small to test, so that may be chance."
        if others := [each["group"] for each in rows[1:]]:
            text += f" Nor {several(len(others), 'is', 'are')} {quoted(others)}."
        yield Finding(Tier.FOUND, text, weight(row))

    def _clear_gaps(self) -> Iterator[Finding]:
        for verdict in (LOWER, HIGHER):
            rows = self._groups.filter(verdict=verdict)
            if len(rows.filter(kind=VALUE)):
                rows = rows.filter(pl.col("kind") != ANY)
            rows = rows.filter((pl.col("kind") != VALUE) | (pl.col("part") > 0))
            for kind in (VALUE, ANY, INTERSECTION):
                if found := _weightiest(rows.filter(kind=kind), "baseline"):
                    yield self._clear_gap(found)

    def _clear_gap(self, rows: list[Row]) -> Finding:
        row = rows[0]
        level = f"{clearly(row['verdict'], self._summary['column'])} than its {self._baseline}"
        figures = f"{percent(row['part'])} against {percent(row['baseline'])}"
        if self._by_rate:
            level = f"a clearly {row['verdict']} rate of selection than the best group"
            figures = self._figures(row)
        text = f"{_subject(row)} has {level}: {figures}, a ratio of {times(row['ratio'])}."
        others = [each["group"] for each in rows[1:]]
        weight = gap_weight(row["part"], row["baseline"])
        if row["kind"] == INTERSECTION:
            weight *= _OF_AN_INTERSECTION
            if others:
                more = several(len(others), "has one more combination", f"have {len(others)} more")
                text += f" So {more}."
        elif others:
            text += f" So {several(len(others), 'has', 'have')} {quoted(others)}."
        return Finding(Tier.FOUND, text + self._few_choices(row), weight)

    def _large_gaps(self) -> Iterator[Finding]:
        """A large ratio is a fact even where no test can say that the group is its reason."""
        ratio = pl.col("ratio")
        large = (ratio >= _LARGE_RATIO) | (ratio <= 1 / _LARGE_RATIO)
        beyond_visitors = (pl.col("ratio_low") > 1) | (pl.col("ratio_high") < 1)
        unusual = ~ratio.is_between("random_low", "random_high")
        verdict = pl.col("verdict")
        untestable = (verdict == TOO_SMALL) | ((verdict == UNCLEAR) & unusual)
        described = (verdict == NOT_TESTED) & ~ratio.is_between(LOW, 1 / LOW)
        chosen = (large & beyond_visitors & untestable).fill_null(False) | described

        def weight(row: Row) -> float:
            factor = 1 if row["drawn_count"] == 1 else UNPROVEN
            return factor * gap_weight(row["part"], row["baseline"])

        rows = self._values.filter(chosen, pl.col("part") > 0).to_dicts()
        for is_low in (True, False):
            if its := [row for row in rows if (row["ratio"] < 1) == is_low]:
                row = max(its, key=weight)
                yield Finding(Tier.FOUND, self._described(row), weight(row))

    def _no_gap(self) -> Finding:
        defined = self._values.filter(pl.col("verdict") != UNDEFINED)
        if defined.is_empty():
            together = percent(self._groups.filter(kind=ANY)["part"][0])
            text = (
                f"The result is undefined: no protected group has a {self._baseline} above zero. "
                f"Protected items have {together} of {self._whole}."
            )
            return Finding(Tier.NOT_FOUND, text)
        text = self._described(_weightiest(defined, "baseline")[0])
        if len(self._values) > 1 and UNCLEAR in defined["verdict"]:
            which = "" if (self._values["verdict"] == UNCLEAR).all() else " that can be tested"
            than = "the best group" if self._by_rate else f"its {self._baseline}"
            opening = f"No protected group{which} is clearly lower or higher than {than}."
            text = f"{opening} The widest gap: {text}"
        return Finding(Tier.NOT_FOUND, text)

    def _described(self, row: Row) -> str:
        """A gap that is not clear, and why not."""
        text = f"“{row['group']}” has {self._figures(row)}, a ratio of {times(row['ratio'])}."
        if row["verdict"] == TOO_SMALL and row["drawn_count"] == 1:
            text += f" Its items all have one {row['drawn_by']}, so it is too small to test."
        elif row["verdict"] == TOO_SMALL:
            text += " It is too small to test."
        elif row["verdict"] == UNCLEAR and None not in (row["random_low"], row["random_high"]):
            text += (
                " That is no clear difference: groups of its size that are drawn by lot mostly "
                f"get {times(row['random_low'])} to {times(row['random_high'])}"
            )
            is_inside = row["random_low"] <= row["ratio"] <= row["random_high"]
            text += "." if is_inside else ", and now and then go further."
        elif row["verdict"] == UNCLEAR:
            text += " That is no clear difference."
        return text + self._few_choices(row)

    def _figures(self, row: Row) -> str:
        if self._by_rate:
            return (
                f"{percent(row['selection_rate'])} of its candidates selected, against "
                f"{percent(row['best_rate'])} for “{row['best_group']}”"
            )
        return (
            f"{percent(row['part'])} of {self._whole} while its {self._baseline} is "
            f"{percent(row['baseline'])}"
        )

    def _few_choices(self, row: Row) -> str:
        total = self._summary["choices"]
        if total is None or (own := round(total * row["baseline"])) >= _FEW_CHOICES:
            return ""
        what = "hits" if "test" in self._summary["inputs"] else "clicks"
        return f" This rests on few {what}: {count(total)} in all, and {count(own)} on this group."

    def _earlier(self) -> str:
        is_before = self._summary["compared_with"] == "before"
        return "in the earlier lists" if is_before else "in the recommender's own order"

    def _changes(self) -> Iterator[Finding]:
        verdict = pl.col("change_verdict")
        clear = self._groups.filter(verdict.is_in([LOWER, HIGHER]))
        # With the same users on both sides, even a trifle is beyond chance.
        any_clear = len(clear) > 0
        clear = clear.filter(pl.col("change").abs() >= _NOTICEABLE_CHANGE * pl.col("part_before"))
        if clear.is_empty():
            row = self._groups.row(by_predicate=pl.col("kind") == ANY, named=True)
            ending = f": {UNCLEAR}" if row["change_verdict"] == UNCLEAR else ""
            if any_clear:
                ending = ", and no clear change is over a twentieth of a group's own part"
            text = (
                f"Protected items have {percent(row['part'])} of {self._whole}, against "
                f"{percent(row['part_before'])} {self._earlier()}{ending}."
            )
            yield Finding(Tier.NOT_FOUND, text)
            return
        # What single values explain is not said again of their sum, or of their intersections.
        kind = next(each for each in (VALUE, ANY, INTERSECTION) if each in clear["kind"])
        clear = clear.filter(pl.col("kind") == kind, (pl.col("part") > 0) | (kind != VALUE))
        for direction in (LOWER, HIGHER):
            if not (rows := _weightiest(clear.filter(verdict == direction), "part_before")):
                continue
            row = rows[0]
            level = clearly(direction, self._summary["column"], by_rate=self._by_rate)
            text = (
                f"{_subject(row)} has {level} than {self._earlier()}: "
                f"{percent(row['part'])} against {percent(row['part_before'])}."
            )
            if others := [each["group"] for each in rows[1:]]:
                text += f" So {several(len(others), 'has', 'have')} {quoted(others)}."
            yield Finding(Tier.FOUND, text, gap_weight(row["part"], row["part_before"]))

    def _latest_period(self, periods: pl.DataFrame) -> Finding:
        overall = self._values.select("group", overall="part", overall_ratio="ratio")
        last = periods.filter(start=pl.col("start").max()).join(overall, "group")
        row = _weightiest(last, "overall")[0]
        text = (
            f"In {latest(row['start'], self._summary['period'] or '')}, “{row['group']}” has a "
            f"ratio of {times(row['ratio'])}, against {times(row['overall_ratio'])} over the "
            "whole log."
        )
        least, most = sorted([row["part"], row["overall"]])
        if most >= _LARGE_RATIO * least and most * row["slots"] >= _ENOUGH_SLOTS:
            return Finding(Tier.FOUND, text, UNPROVEN * gap_weight(least, most))
        return Finding(Tier.CONTEXT, text)

    def _limits(self) -> Iterator[str]:
        """What the tests could not have found, and how they were made."""
        summary = self._summary
        if summary["resampled_by"] is None:
            what = "A single ranking is" if summary["lists"] == 1 else "So few lists are"
            yield f"{what} described, not tested: chance is neither ruled in nor out."
            return
        small = self._values.filter(verdict=TOO_SMALL)
        if len(undefined := self._values.filter(verdict=UNDEFINED)) not in (0, len(self._values)):
            names = quoted(undefined["group"].to_list())
            yield f"For {names} the result is undefined, with no {self._baseline} above zero."
        if len(small):
            row = small.sort("items").row(-1, named=True)
            yield (
                f"{quoted(small['group'].to_list())} {several(len(small), 'is', 'are')} too small "
                f"to test.{_could_have_found(row)}"
            )
        if len(unclear := self._values.filter(verdict=UNCLEAR)):
            row = unclear.sort("clear_below").row(0, named=True)
            yield f"No clear difference is no proof of evenness.{_could_have_found(row)}"
        for column, groups in summary["drawn_by"].items():
            yield (
                f"Random groups are drawn by {column}, since the items of one {column} are all "
                f"inside or all outside {several(len(groups), '', 'each of ')}{quoted(groups)}."
            )


def _weightiest(table: pl.DataFrame, other: str) -> list[Row]:
    """The rows, from the one whose part is furthest from this other column."""
    return sorted(table.to_dicts(), key=lambda row: -gap_weight(row["part"], row[other]))


def _subject(row: Row) -> str:
    return "The group of all protected items" if row["kind"] == ANY else f"“{row['group']}”"


def _could_have_found(row: Row) -> str:
    sides = {"under": row["clear_below"], "over": row["clear_above"]}
    reach = [f"{side} about {times(ratio)}" for side, ratio in sides.items() if ratio is not None]
    if not reach:
        return ""
    return f" For “{row['group']}”, the audit could have found only a ratio {' or '.join(reach)}."
