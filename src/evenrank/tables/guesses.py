"""Which header may be a column that has no known name. A guess is only ever offered to the user."""

import re
from collections.abc import Iterable

PLACEHOLDER = "NAME"
"""Stands in an option where there is no guess."""

# The words that suggest each column, the strongest first.
_WORDS = {
    "user_id": (
        "user|rater|reviewer|author|customer|consumer|member|buyer|client|visitor|shopper",
        "account|person|reader|profile|player|patient|nickname|email|^uid$",
    ),
    "item_id": (
        "item|product|sku|listing|offering|asin",
        "^app|game|movie|film|book|hotel|restaurant|place|business|course|drug|recipe|clothing|"
        "company|airline|article|video|track|^doc|objectid|handle",
        "^(title|name)$",
    ),
    "request_id": ("request|query|search|impression|session|^qid$",),
    "rating": ("rating|stars?$|overall", "score|grade|^rate$|^note$", "recommend|^vote$|liked"),
    "score": ("score|similarity|predict|relevance|probability", "rating|weight|^value$"),
    "rank": ("rank|position|ordinal|slot|^pos$",),
    "timestamp": ("date|time|(ed|en)(at|on)?$|^day$|^when$|since",),
}
# Whole words that suggest a column which narrows a moderator's decisions.
_NARROWING = {
    "user_id": "|".join(_WORDS["user_id"]),
    "item_id": "|".join(_WORDS["item_id"]),
    "rollup": "seller|vendor|merchant|shop|store|brand|category|genre",
    "review_id": "^id$|^review$|(review|rating|comment) ?(id|no|number|key|uuid)",
    "rating": "rating|star",
    "start": "from|since|after|begin|start(ed)?|^first (day|date)",
    "end": "^(date |valid )?to( date)?$|until|till|through|before|end(ed)?|^last (day|date)",
    "timestamp": "^(date|day|week|month|year|period|timestamp)s?$",
}
# Notes, an account's name, and the `items` of a ring's row.
_ONLY_A_NOTE = re.compile(r"^note|\b(notes?|reason|by|count)$|^(name|items)$")
_DESCRIPTION = re.compile(
    r"date|time|\b(counts?|total|average|avg|num|helpful|votes|likes|reviews$|url|link|image|"
    r"text|body|price|verified|location|country|nationality|city|gender|age|type|category|year|at|on)\b"
)
_OPINION = re.compile(r"\b(rating|score|stars?|review|comment|rank|position)$")
_AN_ID = re.compile("(id|key|sku|code|handle|uuid)$")


def candidates_for(column: str, headers: Iterable[str]) -> list[str]:
    """The headers whose names suggest this standard column, the likeliest first."""
    ranked = []
    for header in headers:
        name = _words(header)
        if column.endswith("_id"):
            possible = not describes_something(header) and not re.search("^review.*title", name)
        else:
            possible = not is_named_as_id(header) and (
                column == "timestamp" or not _DESCRIPTION.search(name)
            )
        found = [bool(re.search(words, name.replace(" ", ""))) for words in _WORDS.get(column, ())]
        if possible and any(found):
            ranked.append((found.index(True), not is_named_as_id(header), len(name), header))
    return [header for *_, header in sorted(ranked)]


def narrowing(column: str, headers: Iterable[str]) -> list[str]:
    """The headers of a table of decisions that may hold this column, and not just a note."""
    words = re.compile(rf"\b({_NARROWING[column]})(s|id|name|code|date|time)?\b")
    is_id = column in ("user_id", "item_id")
    return [
        header
        for header in headers
        if words.search(_words(header))
        and not _ONLY_A_NOTE.search(_words(header))
        and not (is_id and describes_something(header))
    ]


def describes_something(header: str) -> bool:
    """Whether a header names a figure, a date, an opinion or prose, and so no id."""
    return bool(_DESCRIPTION.search(_words(header)) or _OPINION.search(_words(header)))


def is_named_as_id(header: str) -> bool:
    """Whether a header ends as those of ids do."""
    return bool(_AN_ID.search(_words(header)))


def _words(header: str) -> str:
    """A header in lower case, with a space between its words."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", header).strip().casefold()
