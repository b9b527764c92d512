"""`extraction.json`: what a reader must know of how a run was extracted. Its version covers the navigation tables."""

import json

from ..arrays import Bytes
from ..errors import FormatError

VERSION = 1
_OFFSET = "image_time_offset_ns"


def encode_extraction(image_time_offset: int) -> bytes:
    return json.dumps({"version": VERSION, _OFFSET: image_time_offset}, indent=2).encode() + b"\n"


def decode_image_time_offset(data: Bytes) -> int:
    """What must be added to an image's stamp to put it on the LiDAR's clock."""
    try:
        fields = json.loads(bytes(data))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not valid JSON: {error}") from None
    match fields:
        case {"version": int(version)} if version > VERSION:
            raise FormatError(f"the file has format version {version}, and {VERSION} is known. Upgrade uavscenes.")
        case {"version": int(), "image_time_offset_ns": int(offset)} if abs(offset) < 2**62:
            return offset
    raise FormatError(f"expected whole numbers for version and {_OFFSET}")
