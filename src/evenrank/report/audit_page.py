"""An audit as one page of HTML. Everything that the templates print is escaped."""

from functools import cache
from importlib.metadata import version

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from evenrank.evaluation.audit.lists import Figures
from evenrank.evaluation.audit.pooling import FEWEST_PEOPLE
from evenrank.evaluation.audit.ratings import ATTACK_STRENGTH
from evenrank.evaluation.audit.say import POOL
from evenrank.evaluation.audit.verdicts import FALSE_ALARMS
from evenrank.evaluation.resampling import RESAMPLES
from evenrank.report import audit_words as words
from evenrank.report.rating_findings import named_classes

_FORMATS = "percent whole_percent times points signed decimal count p_value"


def render_page(name: str, findings: list[str], figures: Figures, in_notebook: bool = False) -> str:
    """The report or, for a notebook, a frame that keeps its style apart from the notebook's."""
    templates = _templates()
    template = templates.get_template(f"audit_{name}.html")
    page = template.render(findings=findings, summary=figures.summary, tables=figures.tables)
    return templates.get_template("audit_notebook.html").render(page=page) if in_notebook else page


@cache
def _templates() -> Environment:
    # These import Matplotlib, which an audit that writes no page does not need.
    from evenrank.report.audit_figures import cost_picture, groups_picture
    from evenrank.report.figures import PALETTE
    from evenrank.report.row_charts import Axis

    templates = Environment(
        loader=PackageLoader("evenrank.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {name: getattr(words, name) for name in _FORMATS.split()}
    templates.globals.update(
        col=pl.col,
        words=words,
        axis_over=Axis.over,
        cost_picture=cost_picture,
        groups_picture=groups_picture,
        named_classes=named_classes,
        version=version("evenrank"),
        PALETTE=PALETTE,
        POOL=POOL,
        FEWEST_PEOPLE=FEWEST_PEOPLE,
        FALSE_ALARMS=FALSE_ALARMS,
        RESAMPLES=RESAMPLES,
        ATTACK_STRENGTH=ATTACK_STRENGTH,
    )
    return templates
