"""An audit as one page of HTML. Everything that the templates print is escaped."""

from functools import cache
from importlib.metadata import version
from typing import Any

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from evenrank.audit import wording as words
from evenrank.audit.lists.best_group import SMALLEST_RIVAL
from evenrank.audit.lists.findings.opening import list_findings
from evenrank.audit.lists.judged import judged
from evenrank.audit.measurements import Measurements
from evenrank.audit.pooling import FEWEST_PEOPLE
from evenrank.audit.ratings.measure import ATTACK_STRENGTH
from evenrank.audit.segments import POOL, named_classes
from evenrank.audit.verdicts import FALSE_ALARMS
from evenrank.evaluation.resampling import RESAMPLES

_FORMATS = "percent whole_percent times points signed signed_decimal decimal count p_value day"


def render_page(name: str, findings: list[str], measurements: Measurements[Any]) -> str:
    """The report."""
    return (
        _templates()
        .get_template(f"audit_{name}.html")
        .render(
            findings=findings,
            summary=measurements.summary,
            tables=measurements.tables,
            arms=measurements.arms,
        )
    )


@cache
def _templates() -> Environment:
    # This imports Matplotlib, which an audit that writes no page does not need.
    from evenrank.audit.page.row_charts import Axis

    templates = Environment(
        loader=PackageLoader("evenrank.audit.page"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    templates.filters |= {name: getattr(words, name) for name in _FORMATS.split()}
    templates.globals.update(
        col=pl.col,
        words=words,
        axis_over=Axis.over,
        named_classes=named_classes,
        judged=judged,
        list_findings=list_findings,
        version=version("evenrank"),
        POOL=POOL,
        SMALLEST_RIVAL=SMALLEST_RIVAL,
        FEWEST_PEOPLE=FEWEST_PEOPLE,
        FALSE_ALARMS=FALSE_ALARMS,
        RESAMPLES=RESAMPLES,
        ATTACK_STRENGTH=ATTACK_STRENGTH,
    )
    return templates
