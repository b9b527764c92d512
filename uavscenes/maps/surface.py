"""A map's files as arrays. Text is parsed once, and then kept in the cache."""

from collections import defaultdict
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from ..arrays import Array, Float32, Float64
from ..cache import remembered
from ..errors import FormatError, UsageError, listed
from ..formats import cloud_text, ply
from ..formats.classes import IGNORE
from ..formats.point_text import MAX_ID
from ..release.storage import File

# Raise it whenever the arrays change.
_VERSION = 2
_WORTH_KEEPING = 100_000
_GEOMETRY = {*"xyzrgb", "nx", "ny", "nz", "red", "green", "blue", "alpha", ply.CORNERS}
# CloudCompare names a new field "Constant" or "Scalar field", and in a PLY puts scalar_ before each name.
_LABEL_NAMES = ("label", "labels", "class", "semantic", "segment", "classification", "constant", "field")


class Surface(NamedTuple):
    """`vertices` are measured from `centre`, so that float32 holds them. A cloud has no `triangles`.

    `fields` are the columns that could be labels, by `vertex:` or `face:` and their name. One that holds other
    numbers than ids is empty.
    """

    source: str
    centre: Float64
    vertices: Float32
    triangles: Array
    fields: dict[str, Array]

    def labels(self, name: str | None) -> tuple[Array, bool]:
        """The column of this name, of a usual one, or the one unnamed column of ids; and whether it is the faces'."""
        keys = {_plain(key.partition(":")[2]): key for key in self.fields}
        if name is None:
            whole = [keys[each] for each in keys if each.isdigit() and len(self.fields[keys[each]])]
            without_colours = whole[3:] if whole[:3] == [f"vertex:{number}" for number in "456"] else whole
            chosen = [keys[each] for each in _LABEL_NAMES if each in keys] or without_colours
            # A cloud that came from LAS has a classification of zeros beside the labels.
            chosen = [key for key in chosen if len(chosen) == 1 or self.fields[key].any()] or chosen
        else:
            chosen = [keys[_plain(name)]] if _plain(name) in keys else []
        if len(chosen) != 1:
            names = listed(key.partition(":")[2] for key in chosen or self.fields)
            fault = "several columns could be the labels" if chosen else f"no column {name or 'of labels'}"
            raise UsageError(f"{self.source}: {fault}; there is {names}. Name one with --field.")
        if not len(values := self.fields[chosen[0]]):
            raise FormatError(f"{self.source}: {chosen[0].partition(':')[2]} must hold whole numbers up to {MAX_ID}")
        return values, chosen[0].startswith("face:")


def read_surface(file: File) -> Surface:
    start, signature = bytes(file.read(200)[:200]), file.signature()
    is_ply = file.path.lower().endswith(".ply") or start.startswith(b"ply")

    def parse() -> dict[str, Array]:
        with file.open() as stream:
            return _gathered(ply.checked_blocks(stream) if is_ply else _text_blocks(stream))

    is_slow = b"format binary" not in start and file.size() >= _WORTH_KEEPING
    arrays = remembered("maps", file.path, [_VERSION, signature], parse) if is_slow and signature else parse()
    return Surface(file.path, arrays.pop("centre"), arrays.pop("vertices"), arrays.pop("triangles"), arrays)


def _plain(name: str) -> str:
    return name.lower().replace(" ", "_").removeprefix("scalar_").removeprefix("scalar_")


def _text_blocks(stream: IO[bytes]) -> Iterator[tuple[Array, ply.Columns]]:
    return ((ply.positions(rows), rows) for rows in cloud_text.read_blocks(stream) if len(rows["x"]))


def _gathered(blocks: Iterator[tuple[Array, ply.Columns]]) -> dict[str, Array]:
    parts: dict[str, list[Array]] = defaultdict(list, triangles=[np.empty((0, 3), np.uint32)])
    centre, no_ids = None, set()
    for values, columns in blocks:
        if is_vertex := values.dtype.kind == "f":
            centre = np.median(values[:: len(values) // 99 + 1], axis=0).round(-2) if centre is None else centre
            parts["vertices"].append((values - centre).astype(np.float32))
        else:
            parts["triangles"].append(values.astype(np.uint32))
        for name in (name for name in columns if name.lower() not in _GEOMETRY):
            key = f"{'vertex' if is_vertex else 'face'}:{name}"
            if key in no_ids or (ids := _as_ids(columns[name])) is None:
                no_ids.add(key)
                parts[key] = [np.empty(0, np.uint8)]
            else:
                parts[key].append(ids)
    if centre is None:
        raise FormatError("it has no points")
    return {"centre": centre} | {key: np.concatenate(parts.pop(key)) for key in list(parts)}


def _as_ids(values: Array) -> Array | None:
    """CloudCompare gives NaN to the points that got no label, which are background; -1 means ignore."""
    ids = np.where(values == -1, IGNORE, np.nan_to_num(values) if values.dtype.kind == "f" else values.astype(np.int64))
    if not 0 <= ids.min() <= (highest := ids.max()) <= MAX_ID:
        return None
    whole = ids.astype(np.uint8 if highest <= IGNORE else np.uint16)
    return whole if (whole == ids).all() else None
