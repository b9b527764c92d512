"""NumPy files, read without trusting them."""

import io
import math
import tokenize

import numpy as np

from ..arrays import Array, Bytes
from ..errors import FormatError

MAGIC = b"\x93NUMPY"
_LONGEST_HEADER = 1 << 14


def encode_array(array: Array) -> memoryview:
    np.save(stream := io.BytesIO(), array, allow_pickle=False)
    return stream.getbuffer()


def decode_array(data: Bytes) -> Array:
    """A view of `data`. Not np.load, which sets aside whatever size a damaged header claims."""
    stream = io.BytesIO(data[:_LONGEST_HEADER])
    try:
        old = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
        if dtype.hasobject:
            raise FormatError("the NumPy file holds Python objects; save an array of numbers")
        if len(data) - stream.tell() != math.prod(shape) * dtype.itemsize:
            raise ValueError(f"it has {len(data) - stream.tell()} bytes for an array of shape {shape}")
        return np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape, order="F" if fortran else "C")
    except FormatError:
        raise
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise FormatError(f"the NumPy file is damaged or cut short: {error}") from None
