"""What `evenrank serve` was told. Each worker gets a copy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from evenrank.serve.access import Access


@dataclass(frozen=True, kw_only=True)
class ServiceSettings:
    """See the command's help."""

    path: Path
    """A policy file, or a folder of them."""
    say: Callable[[str], None]
    """Takes a line for the operator."""
    access: Access = field(default_factory=Access)
    max_body: int = 1_000_000
    poll: float = 1.0
    fixed_prices: bool = False
    counters: str | None = field(default=None, repr=False)
    log: Path | None = None
