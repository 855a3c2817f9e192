"""A policy as the TOML that states it, with what a fit learned as comments."""

from collections.abc import Iterator

import tomli_w

from evenrank.reranking.fitting.results import (
    fit_summary,
    prices_in_words,
    ration_in_words,
    shortfall_table,
)
from evenrank.reranking.policy.learned import Learned
from evenrank.reranking.policy.stated import StatedPolicy

_SHORTFALLS_SHOWN = 20


def policy_text(stated: StatedPolicy, learned: Learned | None = None) -> str:
    """Comments come last and take whole lines, so that a comparison can leave them out."""
    # TOML ends a line only at a line feed, where `splitlines` knows other marks too.
    lines = tomli_w.dumps(stated.document()).split("\n")
    comments = [f"Checksum: {stated.checksum}", *(_fit_in_words(learned) if learned else ())]
    lines += [f"# {comment}" for comment in comments]
    return "".join(f"{_escaped(line)}\n" for line in lines)


def _escaped(line: str) -> str:
    """A value must neither command a terminal nor end its comment. TOML reads these back."""
    return "".join(char if char.isprintable() else f"\\U{ord(char):08X}" for char in line)


def _fit_in_words(learned: Learned) -> Iterator[str]:
    shortfalls = shortfall_table(learned)
    for k in learned.lengths:
        fit = fit_summary(learned, k)
        yield f"Fitted for k = {k}:"
        yield from prices_in_words(fit)
        if rest := fit.get("best_effort"):
            yield f"  {rest['floors']:,} best-effort floors, {rest['short']:,} out of reach"
            yield from (f"  {line}" for line in ration_in_words(rest["ration"]))
            short = shortfalls.filter(k=k) if "k" in shortfalls else shortfalls
            for row in short.head(_SHORTFALLS_SHOWN).iter_rows(named=True):
                yield f"    {row['value']}: {row['after']:.4%} against {row['floor']:.4%}"
            if len(short) > _SHORTFALLS_SHOWN:
                yield f"    and {len(short) - _SHORTFALLS_SHOWN:,} more, which fall less short"
