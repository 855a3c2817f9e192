"""The bodies of requests and answers."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from evenrank.tables import limits

LONGEST_LOGGED_ID = 1_000
Id = Annotated[int | str, Field(union_mode="left_to_right")]
Ids = Annotated[list[Id], Field(fail_fast=True)]
Cell = str | bool | int | float
# These are written on every row of the log.
_ShortText = Annotated[str, Field(max_length=LONGEST_LOGGED_ID)]
ShortId = Annotated[int | _ShortText, Field(union_mode="left_to_right")]


class _Message(BaseModel):
    """A field's docstring is its description in the OpenAPI document."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class RerankRequest(_Message):
    """One request's candidates. An id is a whole number or a string; 7 and "7" are the same id."""

    model_config = ConfigDict(strict=True, extra="forbid")

    user_id: ShortId | None = None
    """Any user, known or not; none for a page that is nobody's."""
    item_ids: list[Id] = Field(
        max_length=limits.CANDIDATES_PER_LIST, fail_fast=True, examples=[[31, 4, 15]]
    )
    """The candidates, in any order."""
    scores: list[float] = Field(fail_fast=True, examples=[[0.9, 0.8, 0.4]])
    """The recommender's score for each candidate; higher is better."""
    k: Annotated[int, Field(ge=1, le=limits.LIST_LENGTH)] | None = None
    """The length of the list: 10, or what the policy was fitted for."""
    history: Ids | None = None
    """Items that the user has had, in place of what the policy knows of them."""
    shown: Ids | None = None
    """Items shown nearby: left out, and counted towards caps."""
    exclude: Ids | None = None
    """Items to leave out, as of earlier pages."""
    pin: Annotated[Ids, Field(max_length=limits.LIST_LENGTH)] | None = None
    """Items to put first, candidates or not, whatever the caps."""
    new_items: dict[str, dict[str, Cell | list[Cell] | None]] | None = Field(
        default=None, examples=[{"901": {"seller": "s7"}}]
    )
    """The features of items that the catalogue lacks, by id."""
    lift_caps: Annotated[list[str], Field(fail_fast=True)] | None = None
    """The features whose cap does not apply to this list."""
    inserts: bool | Annotated[int, Field(ge=0, le=limits.INSERTS)] | None = None
    """false or 0 where nothing may be inserted, as in a search; or fewer than the policy allows."""
    within: dict[str, Cell | list[Cell]] | None = Field(default=None, examples=[{}])
    """The values that an insert must have, by feature."""
    explain: bool = False
    """Add `original_ranks` and `reasons`."""
    request_id: ShortId | None = None
    """A name for this one list, in the answer and in the log."""


class RerankResponse(_Message):
    """The list, best first. It is shorter than k where candidates or caps allow no more."""

    item_ids: list[Id]
    """The ids as they came."""
    positions: list[int]
    """Where each stood in the request, from 0; -1 for a pin or an insert that was not there."""
    policy: str
    """The name of the policy that made the list."""
    request_id: Id | None = None
    """As it came or, where lists are logged, a new one."""
    inserted: list[bool] | None = None
    """Under a policy with inserts: which items evenrank added."""
    original_ranks: list[int] | None = None
    """With `explain`: each item's rank by score, from 1; -1 for an insert."""
    reasons: list[str | None] | None = None
    """With `explain`: what moved each item; null if nothing did."""


class PolicyHealth(_Message):
    """One policy in use."""

    sha256: str
    """The checksum of its file."""
    stale: bool
    """Whether a newer file was refused."""
    paced: bool
    """Whether its prices follow the traffic."""
    at_limit: list[str]
    """The strict floors and ceilings whose price can rise no further."""
    best_effort_at_limit: int
    """How many best-effort floors are at theirs."""


class Health(_Message):
    """The service answers only once its kernels are warm."""

    status: Literal["ok"]
    """Lists are being served."""
    policy_sha256: str | None
    """The checksum of the policy file in use; null for a folder."""
    stale: bool
    """Whether any file on disk was refused."""
    refused: list[str]
    """The names of those files. Standard error has the reasons."""
    policies: dict[str, PolicyHealth]
    """A PolicyHealth for each name."""
    counters: Literal["local", "shared", "unreachable"]
    """Whether prices are this machine's own, or shared with others, or should be."""
    log: Literal["off", "on", "failing"]
    """Whether lists are being logged."""
    lists_not_logged: int
    """How many lists the log has lost since the service started."""


class ErrorResponse(_Message):
    """Why a request was not answered."""

    detail: str
    """The cause and the way out."""
