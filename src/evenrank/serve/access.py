"""Who may ask. A list reveals something of its user's tastes, so nothing is open by accident."""

import hmac
import ipaddress
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from evenrank.errors import InputError

TOKEN_VARIABLE = "EVENRANK_TOKEN"
_TOKEN = re.compile(rb"[!-~]{16,1024}")
_HOST_HEADER = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d*)?")
# Probes and client generators carry no token, and these say nothing about any list.
_OPEN_PATHS = frozenset({"/health", "/docs", "/openapi.json"})


class RefusedError(Exception):
    """A request that gets a 4xx status, and the reason."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True, kw_only=True)
class Access:
    """With neither a token nor a proxy, only requests addressed to this machine are answered."""

    token: bytes | None = field(default=None, repr=False)
    behind_proxy: bool = False

    @classmethod
    def for_host(cls, host: str, *, token_file: Path | None, behind_proxy: bool) -> Self:
        """The access to a service that is to listen on `host`, unless that would be open to all."""
        token = _read_token(token_file)
        if token is None and not behind_proxy and not is_loopback(host):
            raise InputError(
                f"Other machines could reach {host!r}, and lists reveal users' tastes. Set "
                f"{TOKEN_VARIABLE} or give --token-file; or give --behind-proxy if a proxy checks "
                "every caller."
            )
        return cls(token=token, behind_proxy=behind_proxy)

    def check(self, path: str, headers: dict[bytes, bytes]) -> None:
        """Refuse a request that may not be answered."""
        if self.token is not None:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            known = hmac.compare_digest(given.strip(), self.token) and scheme.lower() == b"bearer"
            if not known and path not in _OPEN_PATHS:
                raise RefusedError(401, "Send the service's token as Authorization: Bearer TOKEN.")
        # A web page can point its own name at 127.0.0.1, but its requests still carry that name.
        elif not self.behind_proxy and not _names_this_machine(headers.get(b"host", b"")):
            raise RefusedError(
                421,
                "With no token, the Host header must be localhost or a loopback address. "
                "Behind a proxy, start the service with --behind-proxy.",
            )


def is_loopback(host: str) -> bool:
    """Whether a host is surely this machine. No name is looked up, since the answer may change."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _names_this_machine(header: bytes) -> bool:
    parts = _HOST_HEADER.fullmatch(header.decode("latin-1"))
    return parts is not None and is_loopback(parts[1] or parts[2])


def _read_token(file: Path | None) -> bytes | None:
    if file is not None:
        try:
            token = file.read_bytes().strip()
        except OSError as error:
            raise InputError(f"--token-file {file}: {error.strerror}.") from None
    elif TOKEN_VARIABLE in os.environ:
        token = os.fsencode(os.environ[TOKEN_VARIABLE]).strip()
    else:
        return None
    if not _TOKEN.fullmatch(token):
        raise InputError(
            f"{file or TOKEN_VARIABLE} must hold a token of 16 to 1,024 ASCII characters with no "
            "spaces. Make one with: openssl rand -hex 32"
        )
    return token
