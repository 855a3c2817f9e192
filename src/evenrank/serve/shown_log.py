"""A record of what was shown, as JSON Lines with a row for each slot. It is personal data."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json

from evenrank.errors import InputError
from evenrank.reranking.policy.reasons import original_ranks
from evenrank.reranking.selection.batch import Selection
from evenrank.serve.messages import RerankRequest
from evenrank.serve.sharing import WorkerState
from evenrank.tables.columns import (
    INSERTED,
    ITEM,
    LIFTED_CAPS,
    ORIGINAL_ITEM,
    ORIGINAL_RANK,
    PINNED,
    POLICY,
    POLICY_CHECKSUM,
    RANK,
    REQUEST,
    TIMESTAMP,
    USER,
    matches,
)
from evenrank.tables.keys.ids import array_keys, id_array

_PRIVATE = 0o600


class ShownList(NamedTuple):
    """One list, with what an audit needs to tell the policy's doing from the request's."""

    user: object
    items: Sequence[object]
    original_ranks: Sequence[int | None]
    """None for an insert."""
    original_items: Sequence[object]
    """What each slot would have held without re-ranking; None where it would have been empty."""
    pinned: Sequence[bool]
    lifted_caps: Sequence[str]

    @classmethod
    def of(
        cls, body: RerankRequest, items: Sequence[object], selection: Selection, caps: Sequence[str]
    ) -> "ShownList":
        """The answer to a request, under a policy with caps on these features."""
        candidates = body.item_ids
        positions = selection.batch.lists.positions[: len(items)].tolist()
        # A position past the candidates is a pin that was none of them, and pins never move.
        original_items: list[object] = [
            candidates[position] if position < len(candidates) else item
            for position, item in zip(positions, items, strict=False)
        ]
        original_items += [None] * (len(items) - len(positions))
        pinned = [False] * len(items)
        if body.pin:
            pinned = np.isin(array_keys(id_array(items)), array_keys(id_array(body.pin))).tolist()
        lifted = {matches(name, caps)[0] for name in body.lift_caps or ()}
        return cls(
            user=body.user_id,
            items=items,
            original_ranks=[
                rank if rank > 0 else None for rank in original_ranks(selection).tolist()
            ],
            original_items=original_items,
            pinned=pinned,
            lifted_caps=sorted(lifted),
        )


class ShownLog:
    """A list is one write to the file's end, so workers never mix their rows."""

    def __init__(self, path: Path, say: Callable[[str], None], shared: WorkerState) -> None:
        self._path = path
        self._say = say
        self._failing = shared.number("log_failing")
        self._lists_lost = shared.number("lists_not_logged")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file. Name a file to write.")
        try:
            self._descriptor = self._open()
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}.") from None

    @property
    def failing(self) -> bool:
        """Whether the latest list of any worker was lost, or the file is gone."""
        return bool(self._failing.value)

    @property
    def lists_lost(self) -> int:
        """By all the workers, dead or alive."""
        return int(self._lists_lost.value)

    def _open(self) -> int:
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, _PRIVATE)
        if stat.S_IMODE(os.fstat(descriptor).st_mode) != _PRIVATE:
            try:
                self._path.chmod(_PRIVATE)
            except OSError:
                os.close(descriptor)
                raise
        return descriptor

    def follow(self) -> None:
        """Start a new file once this one has been moved away or removed."""
        with suppress(OSError):
            if os.path.samestat(self._path.stat(), os.fstat(self._descriptor)):
                return
        try:
            self._reopen()
        except OSError as error:
            if self._is_removed():  # One that was only moved goes on taking rows.
                self._fail(error)

    def _is_removed(self) -> bool:
        return os.fstat(self._descriptor).st_nlink == 0

    def _reopen(self) -> None:
        earlier = self._descriptor
        is_first = not self._path.exists()
        self._descriptor = self._open()
        os.close(earlier)
        if is_first:  # Later workers know less than the lists that were written since.
            self._failing.value = False

    def _fail(self, error: OSError) -> None:
        if not self.failing:
            self._failing.value = True
            self._say(f"{self._path} cannot be written: {error.strerror}. Lists go on.")

    def write(self, policy: str, checksum: str, request: object, shown: ShownList) -> None:
        """Add one list. Ids are text, since a column cannot hold both kinds. This never raises."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        user = _as_text(shown.user)
        lifted_caps = "|".join(shown.lifted_caps)
        rows = (
            {
                TIMESTAMP: now,
                REQUEST: str(request),
                USER: user,
                ITEM: str(item),
                RANK: place + 1,
                POLICY: policy,
                POLICY_CHECKSUM: checksum,
                ORIGINAL_RANK: shown.original_ranks[place],
                ORIGINAL_ITEM: _as_text(shown.original_items[place]),
                INSERTED: shown.original_ranks[place] is None,
                PINNED: shown.pinned[place],
                LIFTED_CAPS: lifted_caps,
            }
            for place, item in enumerate(shown.items)
        )
        lines = b"".join(to_json(row) + b"\n" for row in rows)
        if not lines:
            return
        try:
            if self._is_removed():  # It would take the rows without a complaint.
                self._reopen()
            if (written := os.write(self._descriptor, lines)) < len(lines):
                # Half a row would spoil the file, and on a full disk no other follows it.
                os.ftruncate(self._descriptor, os.lseek(self._descriptor, 0, os.SEEK_CUR) - written)
                raise OSError(0, "No room is left")
            self._failing.value = False
        except OSError as error:
            self._lists_lost.increment()
            self._fail(error)


def _as_text(given: object) -> str | None:
    return None if given is None else str(given)
