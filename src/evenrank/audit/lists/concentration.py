"""How many items and providers the lists reach, and how unevenly."""

import numpy as np
import polars as pl

from evenrank.arrays import Flags, Floats, ratio, sums_by
from evenrank.audit.lists.log import Log
from evenrank.audit.pooling import FEWEST_PEOPLE
from evenrank.audit.titles import with_titles
from evenrank.errors import InputError
from evenrank.evaluation.list_metrics import gini
from evenrank.options import Option
from evenrank.tables.columns import ITEM
from evenrank.tables.features.items import Feature, Items
from evenrank.tables.keys.numbering import Index

BANDS = {"top_tenth": 0.1, "second_tenth": 0.2, "rest_of_top_half": 0.5, "bottom_half": 1.0}
_MOST_SHOWN = 5
_SLOTS_SEARCHED = 200_000


def concentration_tables(
    by_item: Floats, in_stock: Flags, provider: Feature | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """How concentrated exposure is in the stock, and the providers with none, largest first."""
    rows = [_concentration("items", by_item[in_stock])]
    never = pl.DataFrame(schema={"provider": pl.String, "items": pl.Int64})
    if provider is not None:
        if not len(provider.items):
            raise InputError(
                f"No item has a {provider.name}.", "Name another column as {}.", Option("provider")
            )
        size = len(provider.labels)
        exposure = sums_by(provider.values, by_item[provider.items], size)
        owned = np.bincount(provider.values[in_stock[provider.items]], minlength=size)
        rows.append(_concentration("providers", exposure[owned > 0]))
        never = pl.DataFrame({"provider": provider.labels, "items": owned})
        never = never.filter((exposure == 0) & (owned > 0))
    never = never.sort("items", descending=True, maintain_order=True)
    return pl.DataFrame(rows).fill_nan(None), never


def most_shown(by_item: Floats, log: Log, items: Items) -> pl.DataFrame:
    """The items with the most exposure, but none that only a few people are known to have seen."""
    top = np.argsort(-by_item, kind="stable")[:_MOST_SHOWN]
    slots = np.arange(0, len(log.items), len(log.items) // _SLOTS_SEARCHED + 1)
    units = log.units.codes[np.searchsorted(log.read.shown.offsets, slots, "right") - 1]
    places = Index.of(top).find(log.items[slots].astype(np.int64))
    top = top[[len(np.unique(units[places == at])) >= FEWEST_PEOPLE for at in range(len(top))]]
    return with_titles(pl.DataFrame({ITEM: items.ids[top], "exposure": by_item[top]}), items)


def _concentration(unit: str, exposure: Floats) -> dict[str, object]:
    gathered = ratio(np.append(0, np.sort(exposure)[::-1].cumsum()), exposure.sum())
    ends = np.interp([0, *BANDS.values()], np.linspace(0, 1, len(gathered)), gathered)
    counts = {"unit": unit, "count": len(exposure), "never_shown": int((exposure == 0).sum())}
    bands = dict(zip(BANDS, np.diff(ends).tolist(), strict=True))
    return {**counts, **bands, "gini": gini(exposure)}
