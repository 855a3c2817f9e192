"""What a policy says, apart from any data: what its file holds, and what its checksum covers."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.reranking.methods.base import RerankingMethod
from evenrank.reranking.methods.targets import Targets
from evenrank.reranking.policy.building import CatalogueSettings
from evenrank.reranking.policy.guards import Guards
from evenrank.reranking.policy.keys import off_default
from evenrank.reranking.policy.policy import Policy, checked_k
from evenrank.reranking.selection.measures import Measure
from evenrank.tables.reading import Reading

_CHECKSUM_DIGITS = 12


@dataclass(frozen=True, kw_only=True)
class StatedPolicy:
    """The settings that a policy is built and fitted from."""

    lengths: tuple[int, ...]
    method: RerankingMethod
    catalogue: CatalogueSettings
    guards: Guards
    reading: Reading

    @classmethod
    def of(cls, policy: Policy, reading: Reading) -> "StatedPolicy":
        """What a built policy was stated as."""
        return cls(
            lengths=policy.lengths,
            method=policy.method,
            catalogue=CatalogueSettings(**policy.catalogue_settings),
            guards=policy.guards,
            reading=reading,
        )

    @property
    def measure(self) -> Measure:
        """What a slot counts for."""
        return self.method.measure if isinstance(self.method, Targets) else "slots"

    def length(self, k: int | None) -> int:
        """The length that is asked for, which must be a stated one; by default, the first."""
        if k is not None and checked_k(k) not in self.lengths:
            problem = f"The policy has k = {list(self.lengths)}, and not {k}."
            raise InputError(problem, "Leave out {}, or change the policy.", Option("k"))
        return self.lengths[0] if k is None else int(k)

    def keywords(self) -> dict[str, Any]:
        """The keywords of `Reranker` that are set, but for the method."""
        return self.catalogue.stated() | off_default(self.guards) | off_default(self.reading)

    def document(self) -> dict[str, Any]:
        """The contents of its file, with keys in a fixed order and none at its default."""
        reading = {
            name: dict(sorted(value.items())) if isinstance(value, dict) else value
            for name, value in off_default(replace(self.reading, where=None)).items()
        }
        return {
            "k": list(self.lengths) if self.lengths[1:] else self.lengths[0],
            **self.catalogue.stated(),
            **off_default(self.guards),
            "method": {"name": self.method.name, **off_default(self.method)},
            **({"reading": reading} if reading else {}),
        }

    @cached_property
    def checksum(self) -> str:
        """A few hex digits that differ between policies which promise different things.

        Of the reading options only `bins` count, since they define values. The others say how a
        file is spelt, which may differ between the job, the service and the audit.
        """
        promised = replace(self, reading=Reading(bins=self.reading.bins)).document()
        text = json.dumps(promised, sort_keys=True)
        digest = hashlib.sha256(text.encode()).hexdigest()
        # It starts with a letter, so that no spreadsheet or data frame takes it for a number.
        return digest.lstrip("0123456789")[:_CHECKSUM_DIGITS]
