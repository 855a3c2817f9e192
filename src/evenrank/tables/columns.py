"""Column names: the default ones, their other spellings, and what each kind of table needs."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from evenrank.errors import InputError, listed
from evenrank.options import Option
from evenrank.tables.guesses import PLACEHOLDER, candidates_for

USER = "user_id"
ITEM = "item_id"
REQUEST = "request_id"
REVIEW = "review_id"
RATING = "rating"
TIMESTAMP = "timestamp"
SCORE = "score"
DISTANCE = "distance"
RANK = "rank"
WEIGHT = "weight"
START = "start"
END = "end"
RELEVANCE = "relevance"
CLICK = "click"
SHARE = "share"

# What the service's log says of each slot, beyond the list itself.
POLICY = "policy"
POLICY_CHECKSUM = "policy_checksum"
ORIGINAL_RANK = "original_rank"
ORIGINAL_ITEM = "original_item_id"
PINNED = "pinned"
INSERTED = "inserted"
LIFTED_CAPS = "lifted_caps"

IDS = (USER, ITEM)
ALL_IDS = (USER, ITEM, REQUEST, REVIEW)
TIMES = (TIMESTAMP, START, END)
LIST_NAMES = ("recommendations", "scores", "ranks")
"""Columns that may hold a whole list in each row."""

# Each column's spellings once folded, in order of preference: equals share a line.
_SPELLINGS = {
    USER: ("userid", "user", "reviewerid raterid customerid"),
    ITEM: ("itemid", "item", "movieid isbn placeid productid bookid businessid", "asin"),
    REQUEST: ("requestid", "request"),
    REVIEW: ("reviewid", "commentid"),
    RATING: ("rating", "bookrating stars", "overall votedup"),
    TIMESTAMP: (
        *("timestamp", "datetime unixreviewtime", "date", "time"),
        *("reviewdate", "ratingdate", "reviewedat", "ratedat", "reviewtime", "createdat"),
        *("timestampcreated", "datecreated", "createddate", "creationdate"),
        *("submittedat", "submissiontime", "postedat", "dateposted", "dateadded"),
        *("commentdate", "daterated", "reviewcreationdate", "at"),
    ),
    SCORE: ("score", "prediction"),
    DISTANCE: ("distance",),
    RANK: ("rank", "position"),
    WEIGHT: ("weight", "reputation"),
    START: ("start", "startdate"),
    END: ("end", "enddate"),
    RELEVANCE: ("relevance", "relevant", "rel", "label"),
    CLICK: ("click", "clicked", "isclick", "clicks"),
    SHARE: ("share", "floor"),
    POLICY: ("policy",),
}
STANDARD = tuple(_SPELLINGS)


@dataclass(frozen=True)
class Role:
    """What one kind of table holds."""

    name: str
    needs: tuple[str, ...]
    may_have: tuple[str, ...] = ()
    keeps_others: bool = False
    extras: tuple[str, ...] = ()
    """Other columns to read, by name, where the table has them."""
    guests: Literal["refuse", "drop", "keep"] = "refuse"
    """What becomes of a row with no user. Where it is kept, the column may be absent too."""
    needs_any_id: bool = False
    """Whether any id column, or any of the extras, will do. Cells of ids may then be empty."""
    needs_rows: bool = True
    compact: bool = False
    """Whether a file's ratings and dates are converted as it is read, to save memory."""
    needs_renamed: bool = True
    """Whether a column that the user names must be there, so that a typo cannot pass."""
    dat_header: tuple[str, ...] = (USER, ITEM, RATING, TIMESTAMP)
    """The columns of this kind of table in a MovieLens `.dat` file, which has no header."""

    @property
    def is_main(self) -> bool:
        """Whether a job is about this table, so that an option with no table's name is its own."""
        return self.name in ("ratings", "candidates", "lists")

    @property
    def is_ordered(self) -> bool:
        """Whether the rows are lists, with something that says which items come first."""
        return RANK in self.may_have


RATINGS = Role("ratings", (USER, ITEM, RATING), (TIMESTAMP,))
HISTORY = Role("history", IDS, (RATING,), guests="drop", needs_renamed=False)
TEST = Role("test", IDS, (REQUEST, RATING, RELEVANCE, CLICK), guests="keep", needs_renamed=False)
CANDIDATES = Role("candidates", IDS, (REQUEST, SCORE, DISTANCE, RANK), guests="keep")
LISTS = replace(CANDIDATES, name="lists", needs_renamed=False)
BOARD = Role("board", (ITEM, SCORE))
WEIGHTS = Role("weights", (USER, WEIGHT))
FLOORS = Role("floors", (SHARE,), keeps_others=True)
USERS = Role("users", (USER,), keeps_others=True, dat_header=(USER, "gender", "age", "job", "zip"))
ITEMS = Role("items", (ITEM,), keeps_others=True, dat_header=(ITEM, "title", "genre"))


def others(headers: Sequence[str], role: Role) -> list[str]:
    """The headers that the role keeps whatever they mean."""
    extras = [header for name in role.extras for header in matches(name, headers)]
    return [header for header in headers if header and (role.keeps_others or header in extras)]


def naming(column: str) -> Option:
    """The option that says which column this is, for an error's advice."""
    return Option("columns", {column: PLACEHOLDER})


def bare_name(header: str) -> str:
    """A header without surrounding spaces or RecBole's type suffix."""
    return re.sub(r":(token|float)(_seq)?$", "", header.strip())


@lru_cache(4096)
def fold(header: str) -> str:
    """A header with letter case and punctuation ignored."""
    return re.sub(r"[\W_]", "", bare_name(header).casefold())


def matches(wanted: str, headers: Sequence[str]) -> list[str]:
    """The headers that are this name exactly or, failing that, once folded."""
    exact = [header for header in headers if header.rstrip() == wanted]
    return exact or [header for header in headers if fold(header) == fold(wanted) != ""]


def headers_for(column: str, headers: Sequence[str], renamed: Mapping[str, str]) -> list[str]:
    """The headers that could be this standard column."""
    usual = _by_spelling(column, headers, renamed)
    if column not in renamed:
        return usual
    found = matches(renamed[column], headers) if renamed[column] else []
    if column not in IDS or not renamed[column]:
        return found
    # Tables often name an id differently, so its mapping applies only where it fits. In
    # reviews(id, user_id) beside users(id), the review's own id does not.
    return usual or found if fold(renamed[column]) == "id" else found or usual


def _by_spelling(column: str, headers: Sequence[str], renamed: Mapping[str, str]) -> list[str]:
    taken = {fold(name) for other, name in renamed.items() if other != column}
    for spellings in _SPELLINGS[column]:
        if found := [header for header in headers if fold(header) in {*spellings.split()} - taken]:
            return [header for header in found if header.rstrip() == column] or found
    return []


def names_columns(headers: Sequence[str], role: Role, renamed: Mapping[str, str]) -> int:
    """How many of the columns that the role needs are among these cells."""
    return sum(bool(headers_for(column, headers, renamed)) for column in role.needs)


def lacking(headers: Sequence[str], role: Role, renamed: Mapping[str, str]) -> list[str]:
    """The columns that the role cannot do without, and that are not among these."""
    if role.needs_any_id and not (id_headers(headers, role, renamed) or others(headers, role)):
        return [f"{USER} or {ITEM}"]
    needs = [name for name in role.needs if not _is_optional(name, role, renamed)]
    return [name for name in needs if not headers_for(name, headers, renamed)]


def _is_optional(column: str, role: Role, renamed: Mapping[str, str]) -> bool:
    return column == USER and role.guests == "keep" and not renamed.get(USER)


def says_order(standard: Collection[str]) -> bool:
    """Whether any of these standard columns says which items come first."""
    return any(column in standard for column in (SCORE, DISTANCE, RANK))


def best_guesses(headers: Sequence[str], role: Role, renamed: Mapping[str, str]) -> dict[str, str]:
    """The likeliest header for each column that the role needs and lacks, or a placeholder."""
    found = {name: headers_for(name, headers, renamed) for name in role.needs + role.may_have}
    present = {name for name in found if found[name]}
    named = [name for name in role.may_have if renamed.get(name) and role.needs_renamed]
    guesses = dict.fromkeys([*lacking(headers, role, renamed), *named], PLACEHOLDER)
    guesses = {name: guess for name, guess in guesses.items() if name not in present}
    # Lists need one column of a few, so these are offered only where a header suggests them.
    choices = [(SCORE, RANK)] * (role.is_ordered and not says_order([*present, *guesses]))
    free = [header for header in headers if not any(header in each for each in found.values())]
    for names in [*((name,) for name in guesses), *choices]:
        likely = [(name, header) for name in names for header in candidates_for(name, free)]
        for name, header in likely[:1]:
            guesses[name] = header
            free.remove(header)
    return guesses


def id_headers(headers: Sequence[str], role: Role, renamed: Mapping[str, str]) -> dict[str, str]:
    """The header of each id column that the table has."""
    wanted = [name for name in ALL_IDS if name in role.needs + role.may_have]
    return {name: header for name in wanted for header in headers_for(name, headers, renamed)}


def resolve(
    headers: Sequence[str], role: Role, renamed: Mapping[str, str], source: str, hint: str = ""
) -> dict[str, str]:
    """The header of each standard column of the role. `hint` ends the error for missing ones."""
    if role.needs_any_id and lacking(headers, role, renamed):
        problem = f"no column {USER!r} or {ITEM!r}. Columns found: {listed(headers, 30)}."
        raise InputError(problem, source=source)
    resolved = {}
    missing = []
    for column in role.needs + role.may_have:
        found = headers_for(column, headers, renamed)
        if len(found) > 1:
            raise InputError(
                f"{listed(found)} could each be the {column} column.",
                "Remove one, or choose with {}.",
                naming(column),
                source=source,
            )
        if found:
            resolved[column] = found[0]
        elif _is_optional(column, role, renamed):
            continue
        elif column in role.needs or (renamed.get(column) and role.needs_renamed):
            missing.append(renamed.get(column) or column)
    if missing:
        guess = Option("columns", best_guesses(headers, role, renamed))
        raise InputError(
            f"no column{'s' * bool(missing[1:])} {listed(missing)}. "
            f"Columns found: {listed(headers, 30)}.",
            "Say which is which, as in {}. If those are data, name every column with {}." + hint,
            guess,
            Option("header"),
            source=source,
            guesses=[guess],
        )
    if len(set(resolved.values())) < len(resolved):
        raise InputError(
            f"one column has two meanings: {resolved}.",
            "Check {}.",
            Option("columns"),
            source=source,
        )
    return resolved
