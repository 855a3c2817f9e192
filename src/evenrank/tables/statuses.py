"""Signs that a table holds rows which should not count: spam among ratings, clicks among slots.

They decide only that the table is ambiguous. The user answers with a condition.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from evenrank.errors import InputError, listed
from evenrank.tables import where
from evenrank.tables.columns import LISTS, RATINGS, Role, fold
from evenrank.tables.numbers import FALSE, TRUE

_OF_A_REVIEW = "(is|was)?(review|comment|rating)?(is)?"
_STATUS = re.compile(
    _OF_A_REVIEW + "((moderation|approval|publish|publication)?(status|state)|moderation|curated)"
)
_SHOWN_FLAG = re.compile(_OF_A_REVIEW + "(approved|published|visible)")
_REMOVED_FLAG = re.compile(_OF_A_REVIEW + "(deleted|removed|spam|hidden|rejected)")
_REMOVED_AT = re.compile("(deleted|removed|rejected)(at|on|date)")
_NOT_SHOWN = re.compile(
    r"(?<!not )(?<!not_)spam|pending|rejected|deleted|removed|trash|hidden|declined|awaiting|"
    r"(un|dis|not.?)(approved|published)"
)
_EVENT = re.compile("event|action|activity|type$|kind$")
_IMPRESSION = re.compile("impression|^(view|shown?|served|display)(s|ed)?$|view_item_list")
_CLICK = re.compile("click|select_item")
_KEEPS_ALL = re.compile(r"(^|\band)[\s(]*true[\s)]*($|and\b)", re.IGNORECASE)
_MOST_VALUES = 5


class _Suspect(NamedTuple):
    unwanted: list[object]
    """The values of the rows that should not count."""
    condition: str
    """Keeps the other rows."""


def status_headers(headers: Sequence[str], role: Role, condition: str | None) -> list[str]:
    """The columns that may say which rows count, unless the user has spoken of them."""
    if condition and _KEEPS_ALL.search(condition):
        return []
    settled = [*where.mentioned(headers, condition), *role.extras]
    names = {header: fold(header) for header in headers if header not in settled}
    if role.name == LISTS.name:
        return [header for header, name in names.items() if _EVENT.search(name)]
    kinds = (_STATUS, _SHOWN_FLAG, _REMOVED_FLAG, _REMOVED_AT) if role.name == RATINGS.name else ()
    return [header for header, name in names.items() if any(k.fullmatch(name) for k in kinds)]


def check_statuses(frame: pl.DataFrame, role: Role, condition: str | None, source: str) -> None:
    """Refuse rows that may not count. The error's row is one of this frame, counted from 1."""
    suspects = {}
    for header in status_headers(frame.columns, role, condition):
        if frame[header].dtype.is_nested() or frame[header].dtype == pl.Object:
            continue
        judge = _events if role.name == LISTS.name else _reviews
        if suspect := judge(header, frame[header].unique(maintain_order=True).to_list()):
            suspects[header] = suspect
    if not suspects:
        return
    header, first = next(iter(suspects.items()))
    keeping = where.narrower(role, condition, " AND ".join(s.condition for s in suspects.values()))
    found = " and ".join(
        f"{name} is {listed(map(str, s.unwanted), 3)}" for name, s in suspects.items()
    )
    raise InputError(
        f"in some rows {found}, so they may not be meant to count.",
        "Leave them out with {}, or keep all with {}.",
        keeping,
        where.narrower(role, condition, "true"),
        source=source,
        row=frame[header].is_in(first.unwanted).arg_true()[0] + 1,
        guesses=[keeping],
    )


def not_shown(cells: pl.Series) -> pl.Series:
    """Which cells of a review's status say that it should not count."""
    suspect = _reviews(cells.name, cells.unique().to_list())
    return cells.is_in(suspect.unwanted if suspect else []).fill_null(False)


def _word(value: object) -> str:
    return str(value).strip().lower().removesuffix(".0")


def _events(header: str, values: list[object]) -> _Suspect | None:
    impressions = [value for value in values if _IMPRESSION.search(_word(value))]
    clicks = [value for value in values if _CLICK.search(_word(value)) and value not in impressions]
    return (
        _Suspect(clicks, where.sql_among(header, impressions)) if impressions and clicks else None
    )


def _reviews(header: str, values: list[object]) -> _Suspect | None:
    name = fold(header)
    column = where.sql_name(header)
    filled = [value for value in values if value is not None]
    if _REMOVED_AT.fullmatch(name):
        dates = [value for value in filled if re.search("[1-9]", str(value))]
        is_mixed = dates and len(dates) == len(filled) < len(values)
        return _Suspect(dates, f"{column} IS NULL") if is_mixed else None
    unwanted = [value for value in filled if _NOT_SHOWN.search(_word(value))]
    if not _STATUS.fullmatch(name):
        marks = (*FALSE, "0") if _SHOWN_FLAG.fullmatch(name) else (*TRUE, "1")
        flagged = [value for value in filled if _word(value) in marks]
        unwanted += flagged if len(flagged) < len(values) else []
    if not unwanted:
        return None
    rest = [value for value in filled if value not in unwanted]
    if 0 < len(rest) <= _MOST_VALUES and "nan" not in map(_word, rest):
        condition = where.sql_among(header, rest)
    else:
        condition = f"NOT {where.sql_among(header, unwanted)}"
    return _Suspect(unwanted, f"({condition} OR {column} IS NULL)" if None in values else condition)
