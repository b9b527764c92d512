"""`extraction.json`: how a run was extracted, where that was not the default way.

Its version also covers the navigation tables.
"""

import json
from typing import NamedTuple

from ..arrays import Bytes
from ..errors import FormatError

VERSION = 1


class Extraction(NamedTuple):
    """The offset puts an image's stamp on the LiDAR's clock. A topic is None if the bag left no choice."""

    image_time_offset_ns: int = 0
    image_topic: str | None = None
    lidar_topic: str | None = None
    drop_noise: str | None = None


def encode_extraction(extraction: Extraction) -> bytes:
    return json.dumps({"version": VERSION, **extraction._asdict()}, indent=2).encode() + b"\n"


def decode_extraction(data: Bytes) -> Extraction:
    try:
        fields = json.loads(bytes(data))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not valid JSON: {error}") from None
    match fields:
        case {"version": int(version)} if version > VERSION:
            raise FormatError(f"the file has format version {version}, and {VERSION} is known. Upgrade uavscenes.")
        case {"version": int(), "image_time_offset_ns": int(offset)} if abs(offset) < 2**62:
            return Extraction(*map(fields.get, Extraction._fields))
    raise FormatError("expected whole numbers for version and image_time_offset_ns")
