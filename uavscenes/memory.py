"""Keeps per-frame buffers from being handed back to the system between frames."""

import functools

import numpy as np


@functools.cache
def reuse_large_buffers() -> None:
    """Freeing one large block raises glibc's limit on the free memory that it keeps, to twice that size.

    Without it, page faults take a third of a frame's time. With other allocators it does nothing.
    """
    np.empty(31 << 20, np.uint8)
