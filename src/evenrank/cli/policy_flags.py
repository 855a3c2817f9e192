"""A flag for each key of a policy. All that is declared here is its help, and where that stands.

A flag's name is its key's, and its text is read by the key's Python type. The types are looked up
only once a command runs, so that `--help` need not import the library.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, make_dataclass
from functools import partial
from typing import Annotated, Any, Literal, TypeVar, cast, get_args, get_origin

from cyclopts import Group, Parameter

from evenrank.cli.options import assignments, share, split_lists, value_shares
from evenrank.errors import InputError
from evenrank.options import Option

FIRST = Group("A first run", sort_key=1)
OUTCOME = Group("State the outcome, or push with a bonus", sort_key=2)
FEATURES = Group("Caps and features", sort_key=3)
GUARDS = Group("Guards", sort_key=4)
PAPERS = Group("The papers' methods")  # With no key, groups come last, in order of name.

HELP = {
    FIRST: {
        "protect": "Values to give more exposure, as in genre=Horror,Music; quoted as in CSV. "
        "Repeatable.",
        "k": "The length of a list: 10, or the policy's. Several, as in 10,5,24, are all fitted, "
        "and the lists are of the first.",
    },
    OUTCOME: {
        "share": "The least share of all slots that is protected, as in 0.4.",
        "at_least": "A floor for one value, as in country=CA:0.03. Repeatable.",
        "at_most": "A ceiling for one value, as in own_brand=yes:0.3. Repeatable.",
        "each": "For every value of a feature, a part of its fair share, as in seller=0.25. Best "
        "effort.",
        "floors": "A table of stated shares, such as seller and share. Best effort.",
        "inserts": "The most slots of a list for items that were no candidates, where floors need "
        "them, as in 3.",
        "measure": "Count slots (the default), exposure, or each slot's own weight, as in "
        "1,1,0.6,0.2.",
        "max_user_loss": "The most of their list's scaled relevance that any one user gives up, "
        "as in 0.1.",
        "costs": "Estimate what a swap costs from the history too (the default), or from scores "
        "alone.",
        "relevance_weight": "With no outcome stated: from 0 to 1, where 1 keeps the recommender's "
        "order; 0.9 by default.",
    },
    FEATURES: {
        "caps": "The most items of one value in a list, as in seller=2. Repeatable.",
        "protect_rare": "Also protect values rarer than a share of the history, as in "
        "country=0.01.",
        "features": "The features to use; by default, every column but nearly unique ones and "
        "quantities.",
    },
    GUARDS: {
        "keep_top": "So many of the recommender's first items stay, whatever the method and the "
        "caps.",
        "min_relevance": "Lift no candidate whose score, scaled to [0, 1] over its list, is under "
        "this.",
        "available": "A column of the items, such as in_stock. Only the items that are true there "
        "are shown.",
        "unseen": "Leave out the items in each user's history.",
    },
    PAPERS: {
        "method": "In place of boost or targets: ofair, mmr, mmr-tolerance, mmr-fairness, xquad, "
        "far, pfar or fair-topk.",
        "similarity": "Under ofair and mmr, which similarity to the chosen items counts: sum (the "
        "default) or max.",
        "feature": "Under far and pfar, the feature whose values are the groups.",
        "proportion": "Under fair-topk, the protected share of a fair list; 0.5 by default.",
        "significance": "Under fair-topk, the chance that a fair list fails; 0.1 by default.",
        "adjust": "Under fair-topk, hold that chance over all prefixes together (the default).",
    },
}
_HELP_BY_KEY = {key: text for texts in HELP.values() for key, text in texts.items()}
_SWITCHES = {"unseen": (), "adjust": "--no-adjust"}
"""The flags that take no value, each with any opposite."""


class Flags:
    """Some of those flags, which `with_flags` adds as fields."""

    def settings(self) -> dict[str, Any]:
        """The ones that were given, as Python keywords."""
        given = {key: each for key, each in vars(self).items() if each not in (None, ())}
        return {key: _setting(key, each) for key, each in given.items() if key in _HELP_BY_KEY}


SomeFlags = TypeVar("SomeFlags", bound=type[Flags])


def with_flags(groups: Mapping[Group, Iterable[str]]) -> Callable[[SomeFlags], SomeFlags]:
    """Give a class of options the flags of some keys, under these headings of the help."""

    def extend(base: SomeFlags) -> SomeFlags:
        fields = [_field(key, group) for group, keys in groups.items() for key in keys]
        namespace = {"__module__": base.__module__}
        made = make_dataclass(
            base.__name__, fields, bases=(base,), namespace=namespace, frozen=True, kw_only=True
        )
        return cast(SomeFlags, Parameter(name="*")(made))

    return extend


def _field(key: str, group: Group) -> tuple[str, Any, Any]:
    flag = Parameter(name=Option(key).on_command_line(), help=_HELP_BY_KEY[key], group=group)
    if key in _SWITCHES:
        return key, Annotated[bool | None, flag, Parameter(negative=_SWITCHES[key])], None
    return key, Annotated[tuple[str, ...], flag, Parameter(metavar="VALUE")], field(default=())


@with_flags(HELP)
class PolicyFlags(Flags):
    """Every key of a policy but its reading options, which all commands share."""


def _setting(key: str, given: tuple[str, ...] | bool) -> Any:
    from evenrank.reranking.policy.keys import METHOD_KEYS, TOP_KEYS

    if isinstance(given, bool):
        return given
    # A flag gives the path of the floors' table, and the method's name.
    hint = str if key in ("floors", "method") else (TOP_KEYS | METHOD_KEYS)[key].hint
    try:
        return _parsed(given, hint)
    except ValueError:
        typed = " ".join(Option(key, text).on_command_line() for text in given)
        raise InputError(f"{typed} is not understood. {_HELP_BY_KEY[key]}") from None


def _parsed(texts: Sequence[str], hint: Any) -> Any:
    """A list is A,B and a mapping NAME=VALUE. Only those two may be repeated."""
    options = _options(hint)
    if len(texts) == 1 and texts[0] in options.get(Literal, ()):
        return texts[0]
    if Mapping in options:
        return _mapping(texts, options[Mapping][1])
    if Sequence in options:
        return [_parsed([text], options[Sequence][0]) for text in split_lists(texts)]
    [text] = texts
    return int(text) if int in options else share(text) if float in options else text


def _mapping(texts: Sequence[str], hint: Any) -> dict[str, Any]:
    """`hint` is that of the mapping's values."""
    options = _options(hint)
    if Mapping in options:
        return value_shares(texts, "")
    mapping: dict[str, Any] = {}
    if Sequence in options:
        for name, values in assignments(texts, "", partial(_parsed_one, hint)):
            mapping.setdefault(name, []).extend(values)
        return mapping
    for name, number in assignments(split_lists(texts), "", partial(_parsed_one, hint)):
        # Of two caps on one feature, the stricter holds.
        mapping[name] = min(number, mapping.get(name, number)) if int in options else number
    return mapping


def _parsed_one(hint: Any, text: str) -> Any:
    return _parsed([text], hint)


def _options(hint: Any) -> dict[Any, tuple[Any, ...]]:
    """The types that a hint allows, each with its arguments."""
    from evenrank.reranking.policy.keys import options_of

    return {get_origin(each) or each: get_args(each) for each in options_of(hint)}
