"""The release's RTK table, `rtk_positions_raw.csv`."""

import re

import numpy as np

from ..arrays import Bytes
from ..errors import FormatError
from ..geometry.geodesy import GeoTrack
from .stamps import format_stamp, parse_stamp
from .table import read_table

_COLUMNS = ("scenename", "headerstamp", "lat", "lon", "alt", "easting", "northing")


def decode_rtk(data: Bytes) -> GeoTrack:
    table = read_table(data, _COLUMNS, _COLUMNS[1:])
    if not table.lines:
        raise FormatError("the table has no rows")
    positions = table.numbers(_COLUMNS[2:])
    if len(wrong := np.flatnonzero((np.abs(positions[:, :2]) > (90, 180)).any(axis=1))):
        latitude, longitude = positions[wrong[0], :2]
        raise FormatError(f"line {table.lines[wrong[0]]}: {latitude}, {longitude} is no latitude and longitude")
    # A last row cut inside its last cell still has every column.
    northings = positions[-2:, 4]
    if data[-1:] not in (b"\n", b"\r") and northings[-1] * 5 < northings[0] > 1000:
        raise FormatError(f"the file is cut short in line {table.lines[-1]}")
    stamps, first = np.unique(table.convert("headerstamp", parse_stamp), return_index=True)
    if len(stamps) * 2 < len(np.unique(positions, axis=0)):
        raise FormatError(
            f"{len(positions)} rows share {len(stamps)} times: headerstamp has lost its decimals, as "
            "spreadsheets make it do. Use the original file."
        )
    return GeoTrack(stamps, positions[first])


def encode_rtk(run: str, track: GeoTrack) -> bytes:
    # A spreadsheet would run a name that starts like a formula.
    name = f"'{run}" if run.startswith(("=", "+", "-", "@")) else run
    name = name if re.fullmatch(r"[\w.-]+", name) else '"' + name.replace('"', '""') + '"'
    rows = zip(track.stamps.tolist(), track.positions.tolist(), strict=True)
    lines = [_COLUMNS, *((name, format_stamp(stamp), *map(repr, position)) for stamp, position in rows)]
    return "".join(",".join(line) + "\n" for line in lines).encode(errors="replace")
