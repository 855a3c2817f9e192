"""A record of what was shown, as JSON Lines with a row for each slot. It is personal data."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic_core import to_json

from evenrank.errors import InputError
from evenrank.tables.columns import ITEM, RANK, REQUEST, TIMESTAMP, USER

_PRIVATE = 0o600


class ShownLog:
    """A list is one write to the file's end, so workers never mix their rows."""

    def __init__(self, path: Path, say: Callable[[str], None]) -> None:
        self._path = path
        self._say = say
        self.failing = False
        self.lists_lost = 0
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file. Name a file to write.")
        try:
            self._descriptor = self._open()
        except OSError as error:
            raise InputError(f"{path} cannot be written: {error.strerror}.") from None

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
        with suppress(FileNotFoundError):
            if os.path.samestat(self._path.stat(), os.fstat(self._descriptor)):
                return
        earlier, self._descriptor = self._descriptor, self._open()
        os.close(earlier)

    def write(self, policy: str, request: object, user: object, items: Sequence[object]) -> None:
        """Add one list. Ids are text, since a column cannot hold both kinds. This never raises."""
        shared = {
            TIMESTAMP: datetime.now(UTC).isoformat(timespec="milliseconds"),
            REQUEST: str(request),
            USER: None if user is None else str(user),
        }
        lines = b"".join(
            to_json(shared | {ITEM: str(item), RANK: rank, "policy": policy}) + b"\n"
            for rank, item in enumerate(items, 1)
        )
        try:
            if (written := os.write(self._descriptor, lines)) < len(lines):
                # Half a row would spoil the file, and on a full disk no other follows it.
                os.ftruncate(self._descriptor, os.lseek(self._descriptor, 0, os.SEEK_CUR) - written)
                raise OSError(0, "No room is left")
            self.failing = False
        except OSError as error:
            self.lists_lost += 1
            if not self.failing:
                self.failing = True
                self._say(f"{self._path} cannot be written: {error.strerror}. Lists go on.")
