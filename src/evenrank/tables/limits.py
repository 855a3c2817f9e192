"""Sizes past which input is refused. Each is far above real use."""

from evenrank.errors import InputError
from evenrank.options import Option

LIST_LENGTH = 1_000
CANDIDATES_PER_LIST = 100_000
FEATURES = 200
VALUES_PER_ITEM = 1_000
PROTECTED_VALUES = 10_000
FLOORS = 1_000
BEST_EFFORT_FLOORS = 2_000_000
LENGTHS = 10
INSERTS = 100
GROUPS = 100_000
VERSIONS_ON_A_DRIVER = 1_000_000
ROWS_IN_MEMORY = 2**31 - 1


def check_limit(what: str, count: int, limit: int, advice: str, *options: Option) -> None:
    """Refuse a count above its limit."""
    if count > limit:
        raise InputError(f"{what}: {count:,} is over the limit of {limit:,}.", advice, *options)
