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


class RerankRequest(BaseModel):
    """One request's candidates. An id is a whole number or a string; 7 and "7" are the same id."""

    model_config = ConfigDict(strict=True, extra="forbid")

    user_id: ShortId | None = Field(
        default=None, description="Any user, known or not; none for a page that is nobody's."
    )
    item_ids: list[Id] = Field(
        description="The candidates, in any order.",
        max_length=limits.CANDIDATES_PER_LIST,
        fail_fast=True,
        examples=[[31, 4, 15]],
    )
    scores: list[float] = Field(
        description="The recommender's score for each candidate; higher is better.",
        fail_fast=True,
        examples=[[0.9, 0.8, 0.4]],
    )
    k: Annotated[int, Field(ge=1, le=limits.LIST_LENGTH)] | None = Field(
        default=None, description="The length of the list: 10, or what the policy was fitted for."
    )
    history: Ids | None = Field(
        default=None,
        description="Items that the user has had, in place of what the policy knows of them.",
    )
    shown: Ids | None = Field(
        default=None, description="Items on earlier pages: left out, and counted towards caps."
    )
    exclude: Ids | None = Field(default=None, description="Items to leave out.")
    pin: Annotated[Ids, Field(max_length=limits.LIST_LENGTH)] | None = Field(
        default=None, description="Items to put first, candidates or not, whatever the caps."
    )
    new_items: dict[str, dict[str, Cell | list[Cell] | None]] | None = Field(
        default=None,
        description="The features of items that the catalogue lacks, by id.",
        examples=[{"901": {"seller": "s7"}}],
    )
    lift_caps: Annotated[list[str], Field(fail_fast=True)] | None = Field(
        default=None, description="The features whose cap does not apply to this list."
    )
    explain: bool = Field(default=False, description="Add `original_ranks` and `reasons`.")
    request_id: ShortId | None = Field(
        default=None, description="A name for this one list, in the answer and in the log."
    )


class RerankResponse(BaseModel):
    """The list, best first. It is shorter than k where candidates or caps allow no more."""

    item_ids: list[Id] = Field(description="The ids as they came.")
    positions: list[int] = Field(
        description="Where each stood in the request, from 0; -1 for a pin that was no candidate."
    )
    policy: str = Field(description="The name of the policy that made the list.")
    request_id: Id | None = Field(
        default=None, description="As it came or, where lists are logged, a new one."
    )
    original_ranks: list[int] | None = Field(
        default=None, description="With `explain`: each item's rank by score, from 1."
    )
    reasons: list[str | None] | None = Field(
        default=None, description="With `explain`: what moved each item; null if nothing did."
    )


class PolicyHealth(BaseModel):
    """One policy in use."""

    sha256: str = Field(description="The checksum of its file.")
    stale: bool = Field(description="Whether a newer file was refused.")
    paced: bool = Field(description="Whether its prices follow the traffic.")
    at_limit: list[str] = Field(
        description="The strict floors and ceilings whose price can rise no further."
    )
    best_effort_at_limit: int = Field(description="How many best-effort floors are at theirs.")


class Health(BaseModel):
    """The service answers only once its kernels are warm."""

    status: Literal["ok"] = Field(description="Lists are being served.")
    policy_sha256: str | None = Field(
        description="The checksum of the policy file in use; null for a folder."
    )
    stale: bool = Field(description="Whether any file on disk was refused.")
    policies: dict[str, PolicyHealth] = Field(description="A PolicyHealth for each name.")
    counters: Literal["local", "shared", "unreachable"] = Field(
        description="Whether prices are this machine's own, or shared with others, or should be."
    )
    log: Literal["off", "on", "failing"] = Field(description="Whether lists are being logged.")


class ErrorResponse(BaseModel):
    """Why a request was not answered."""

    detail: str = Field(description="The cause and the way out.")
