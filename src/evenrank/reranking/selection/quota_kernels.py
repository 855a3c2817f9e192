"""Picking under a quota of protected items in every prefix of a list."""

from evenrank.arrays import Flags, Floats, Ints
from evenrank.compiled import kernel
from evenrank.reranking.selection.bundles import CandidateLists, Caps
from evenrank.reranking.selection.slot_kernels import (
    count_for_caps,
    finish_list,
    fits_caps,
    start_list,
)


@kernel
def quota_top_k(
    lists: CandidateLists, protected: Flags, quotas: Ints, caps: Caps, used: Floats, picks: Ints
) -> None:
    """Pick the best candidate left or, in a list below its quota, the best protected one."""
    items = lists.items
    for user in range(len(picks)):
        next_other = next_protected = lists.movable[user].start
        end = lists.movable[user].end
        filled = start_list(lists, user, caps, used, picks)
        have = 0
        for slot in range(filled):
            have += protected[items[picks[user, slot]]]
        while filled < picks.shape[1]:
            while next_protected < end and not (
                protected[items[next_protected]] and fits_caps(items[next_protected], caps, used)
            ):
                next_protected += 1
            while next_other < end and (
                protected[items[next_other]] or not fits_caps(items[next_other], caps, used)
            ):
                next_other += 1
            if next_protected < end and (have < quotas[filled] or next_protected < next_other):
                picks[user, filled] = next_protected
                next_protected += 1
                have += 1
            elif next_other < end:
                picks[user, filled] = next_other
                next_other += 1
            else:
                break
            count_for_caps(items[picks[user, filled]], caps, used, 1.0)
            filled += 1
        finish_list(lists, user, caps, used, picks)
