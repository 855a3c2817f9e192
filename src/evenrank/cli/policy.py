"""`evenrank policy`."""

import sys
from pathlib import Path

from cyclopts import App

import evenrank as er
from evenrank.cli import delivery
from evenrank.cli.reading_options import Common
from evenrank.errors import InputError

policy = App(
    name="policy", help="Show a saved policy as text, or give it newer items.", sort_key=2.5
)


@policy.command
def show(policy: Path, /) -> None:
    """Print a policy as the TOML that states it, with what its fit learned as comments.

    For example:
      evenrank policy show policy.evenrank > policy.toml

    Args:
        policy: A saved policy of any format, or a policy.toml.
    """
    from evenrank.reranking.policy import saving
    from evenrank.reranking.policy.opening import open_policy
    from evenrank.reranking.policy.stated import StatedPolicy
    from evenrank.reranking.policy.text_writing import policy_text

    if saving.is_saved(policy):
        saved, sources = saving.load(policy)
        text = policy_text(StatedPolicy.of(saved, sources.reading), saved.learned)
    else:
        text = policy_text(open_policy(policy))
    # TOML is UTF-8, whatever the console's code page.
    sys.stdout.buffer.write(text.encode())


@policy.command
def refresh(policy: Path, /, *, items: Path, common: Common = Common()) -> None:
    """Give a saved policy a newer items table, with no refit. The file is replaced whole.

    For example:
      evenrank policy refresh policy.evenrank --items items.csv

    Args:
        policy: A saved policy.
        items: The whole table of item_id and features, with its values spelt as before.
    """
    from dataclasses import replace

    from evenrank.reranking.policy.stated import StatedPolicy

    old = er.Reranker.load(policy)
    saved_reading = old.sources.reading
    reading = replace(saved_reading, **common.reading())
    if reading.bins != saved_reading.bins:
        raise InputError("Other --bins make other values. Fit the policy again with them.")
    new = er.Reranker.from_policy(old.policy, old.sources._replace(reading=reading))
    new = new.with_items(items)
    # This table's spelling says nothing about that of requests and of later tables.
    er.Reranker.from_policy(new.policy, new.sources._replace(reading=saved_reading)).save(policy)

    before = old.policy.catalogue
    after = new.policy.catalogue
    stayed = int((after.index.find(before.index.keys) < after.unknown).sum())
    summary = {
        "inputs": new.sources.inputs,
        "items": after.unknown,
        "items_added": after.unknown - stayed,
        "items_removed": before.unknown - stayed,
        "checksum": StatedPolicy.of(new.policy, saved_reading).checksum,
    }
    line = (
        f"{policy} has {summary['items']:,} items: {summary['items_added']:,} added and "
        f"{summary['items_removed']:,} removed. Its settings, prices and profiles stay."
    )
    delivery.report(summary, [line], as_json=common.json)
