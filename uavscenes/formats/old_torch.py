"""The float32 tensors of a file from before torch 1.6, which torch itself can only read by unpickling it."""

import io
import pickletools

import numpy as np

from ..arrays import Float32

_PICKLES = 5  # the last two are the content, and the order in which its storages follow


def decode_storages(data: bytes) -> list[Float32]:
    """Flat, in the order of the content. The pickles are only scanned for the storages' keys."""
    stream = io.BytesIO(data)
    *_, content, keys = (
        [value for _, value, _ in pickletools.genops(stream) if isinstance(value, str)] for _ in range(_PICKLES)
    )
    stored = {key: np.frombuffer(stream.read(4 * int.from_bytes(stream.read(8), "little")), "<f4") for key in keys}
    return [stored[key].astype(np.float32) for key in content if key in stored]
