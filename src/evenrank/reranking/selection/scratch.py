"""Zeroed working memory for kernels, kept per thread.

A catalogue can have 100,000 values, and clearing that much would dwarf one request. So a kernel
borrows zeros and leaves them zero.
"""

import threading

import numpy as np

from evenrank.arrays import Floats

_local = threading.local()


def zeros(size: int) -> Floats:
    """At least this many zeros."""
    buffer: Floats | None = getattr(_local, "buffer", None)
    if buffer is None or len(buffer) < size:
        buffer = _local.buffer = np.zeros(size)
    return buffer
