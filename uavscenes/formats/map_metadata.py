"""DJI Terra's `metadata.xml`, which says where a map lies on the Earth."""

from xml.etree import ElementTree

from ..arrays import Bytes
from ..errors import FormatError
from ..geometry.geodesy import EnuOrigin
from .table import parse_number


def decode_origin(data: Bytes) -> EnuOrigin | None:
    """None for a map in another system than a plain east-north-up one."""
    try:
        root = ElementTree.fromstring(bytes(data))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise FormatError(f"not valid XML: {error}") from None
    system, _, place = root.findtext(".//SRS", "").strip().partition(":")
    if system != "ENU":
        return None
    match [parse_number(cell.strip()) for cell in f"{place},{root.findtext('.//SRSOrigin', '0,0,0')}".split(",")]:
        case [latitude, longitude, east, north, height] if abs(latitude) <= 90:
            return None if east or north else EnuOrigin(latitude, longitude, height)
    raise FormatError("expected ENU:latitude,longitude in SRS, and three numbers in SRSOrigin")


def encode_origin(origin: EnuOrigin) -> bytes:
    place = f"<SRS>ENU:{origin.latitude},{origin.longitude}</SRS><SRSOrigin>0,0,{origin.height}</SRSOrigin>"
    return f'<?xml version="1.0" encoding="utf-8"?>\n<ModelMetadata version="1">{place}</ModelMetadata>\n'.encode()
