"""What every method obeys as it fills a list: pins come first, masks last, and caps hold.

`picks` has a row for each list, padded with −1. `used` counts one list's picks in each capped
bucket: it arrives as zeros, and `finish_list` leaves it so.
"""

from evenrank.arrays import Floats, Ints
from evenrank.compiled import inlined, subroutine
from evenrank.reranking.selection.bundles import CandidateLists, Caps, row_entries


@inlined
def fits_caps(item: int, caps: Caps, used: Floats) -> bool:
    """Whether every bucket of the item has room."""
    fits = True
    for at in row_entries(caps.offsets, item):
        fits &= used[caps.buckets[at]] < caps.limits[caps.buckets[at]]
    return fits


@inlined
def count_for_caps(item: int, caps: Caps, used: Floats, step: float) -> None:
    """Put an item into its buckets with a step of 1, or take it out with −1."""
    for at in row_entries(caps.offsets, item):
        used[caps.buckets[at]] += step


@subroutine
def start_list(lists: CandidateLists, user: int, caps: Caps, used: Floats, picks: Ints) -> int:
    """Place as many pins as the length and the caps allow, and give their number."""
    for slot in range(picks.shape[1]):
        picks[user, slot] = -1
    filled = 0
    for pin in range(lists.offsets[user], lists.movable[user].start):
        kept = filled < lists.movable[user].kept
        if (filled < picks.shape[1]) & (kept | fits_caps(lists.items[pin], caps, used)):
            count_for_caps(lists.items[pin], caps, used, 1.0)
            picks[user, filled] = pin
            filled += 1
    return filled


@subroutine
def finish_list(lists: CandidateLists, user: int, caps: Caps, used: Floats, picks: Ints) -> None:
    """Fill the slots that are left with masks, as far as the caps allow, and empty the buckets."""
    filled = 0
    for slot in range(picks.shape[1]):
        filled += picks[user, slot] >= 0
    for mask in range(lists.movable[user].end, lists.offsets[user + 1]):
        if (filled < picks.shape[1]) & fits_caps(lists.items[mask], caps, used):
            count_for_caps(lists.items[mask], caps, used, 1.0)
            picks[user, filled] = mask
            filled += 1
    for slot in range(filled if len(caps.limits) else 0):
        count_for_caps(lists.items[picks[user, slot]], caps, used, -1.0)
