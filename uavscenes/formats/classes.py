"""Class tables: from the raw ids in files to class numbers, names and colours."""

import colorsys
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, Bytes, UInt8
from ..errors import FormatError, listed
from .point_text import MAX_ID
from .yaml_text import load_yaml

IGNORE = 255
Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Classes:
    """Class `i` is `names[i]`, drawn in `colors[i]` and stored in files as `raw_ids[i]`.

    `unnamed` holds other raw ids that files may contain, with their colours; they read as class 0.
    """

    raw_ids: tuple[int, ...]
    names: tuple[str, ...]
    colors: tuple[Colour, ...]
    unnamed: tuple[tuple[int, Colour], ...] = ()

    def __len__(self) -> int:
        return len(self.names)

    def from_raw(self, raw: Array) -> UInt8:
        """Class numbers for raw ids. An id that the table does not know is an error."""
        self.check(raw)
        if raw.dtype == np.uint8 and raw.ndim == 2 and raw.size:
            import cv2

            return cv2.LUT(raw, self._class_of[:256]).astype(np.uint8, copy=False)
        return self._class_of.take(raw)

    def check(self, raw: Array) -> None:
        """Refuse raw ids that the table does not know."""
        if raw.max(initial=0) < self._first_unknown:
            return
        if raw.dtype == np.uint8 and (raw + np.uint8(1)).max() <= self._first_unknown:  # 255 wraps to 0
            return
        present = np.flatnonzero(np.bincount(raw.ravel()))
        if len(unknown := present[~self._known[present]]):
            raise FormatError(
                f"unknown class id {listed(unknown, 5)}; the known ids are {listed(np.flatnonzero(self._known))}. "
                "For ids of your own, list them in a classes.yaml in the run's folder."
            )

    def colorize(self, classes: Array) -> UInt8:
        """RGB for class numbers; white for ignored ones."""
        palette = np.full((256, 3), 255, np.uint8)
        palette[: len(self)] = self.colors
        return palette.take(classes, axis=0)

    @cached_property
    def raw_palette(self) -> UInt8:
        """RGB for every raw id. Ids that the table does not know get arbitrary, fixed colours."""
        palette = np.resize(np.array([spare_colour(index) for index in range(251)], np.uint8), (MAX_ID + 1, 3))
        palette[0], palette[IGNORE] = 0, 255
        for raw_id, colour in (*self.unnamed, *zip(self.raw_ids, self.colors, strict=True)):
            palette[raw_id] = colour
        return palette

    @cached_property
    def _class_of(self) -> UInt8:
        table = np.full(MAX_ID + 1, IGNORE, np.uint8)
        table[[raw_id for raw_id, _ in self.unnamed]] = 0
        table[list(self.raw_ids)] = np.arange(len(self))
        return table

    @cached_property
    def _known(self) -> Array:
        known = self._class_of != IGNORE
        known[[0, IGNORE]] = True  # projection gives 0 to points outside the image
        return known

    @cached_property
    def _first_unknown(self) -> int:
        return int(self._known.argmin())


def spare_colour(index: int) -> Colour:
    """Hues a golden angle apart, so that neighbouring ids differ."""
    red, green, blue = colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.75, 0.95 - 0.2 * (index % 3))
    return round(255 * red), round(255 * green), round(255 * blue)


def decode_classes(data: Bytes) -> Classes:
    """From a YAML list of `{id, name, color}`, which may stand under the key `classes`."""
    entries = load_yaml(data)
    if isinstance(entries, dict):
        entries = entries.get("classes")
    if not isinstance(entries, list) or not 0 < len(entries) < IGNORE:
        raise FormatError("expected a list of 1 to 254 entries like `- {id: 1, name: roof, color: [119, 11, 32]}`")
    raw_ids, names, colours = zip(*(_entry(entry, i + 1) for i, entry in enumerate(entries)), strict=True)
    if repeated := {raw_id for raw_id in raw_ids if raw_ids.count(raw_id) > 1}:
        raise FormatError(f"id {listed(sorted(repeated))} is listed more than once")
    return Classes(raw_ids, names, colours)


def _entry(entry: Any, position: int) -> tuple[int, str, Colour]:
    if not isinstance(entry, dict) or entry.get("name") is None or "id" not in entry:
        raise FormatError(f"entry {position}: expected an id and a name, found {entry!r}")
    raw_id = int(entry["id"]) if re.fullmatch("[0-9]{1,5}", str(entry["id"])) else entry["id"]
    if type(raw_id) is not int or not 0 <= raw_id <= MAX_ID or raw_id == IGNORE:
        raise FormatError(f"entry {position}: ids are 0 to {MAX_ID}, and 255 means ignore; found {raw_id!r}")
    colour = entry.get("color", entry.get("colour", spare_colour(raw_id)))
    if isinstance(colour, str) and re.fullmatch("#[0-9a-fA-F]{6}", colour):
        colour = list(bytes.fromhex(colour[1:]))
    match colour:
        case [int(red), int(green), int(blue)] if min(colour) >= 0 and max(colour) <= 255:
            return raw_id, str(entry["name"]), (red, green, blue)
    raise FormatError(
        f'entry {position}: a colour is [R, G, B] from 0 to 255, or "#rrggbb" in quotes; found {colour!r}'
    )
