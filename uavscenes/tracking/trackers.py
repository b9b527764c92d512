"""What a tracker is, how one is named, and the example."""

import importlib
import sys
from functools import reduce
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..arrays import Float64, UInt8
from ..errors import UsageError, listed


class Tracker(Protocol):
    """Boxes are left, top, width, height. An attribute `pixels` may ask for `rgb`, `bgr` or `pil` images."""

    def init(self, image: Any, box: Any, /) -> object: ...

    def update(self, image: Any, /) -> Any:
        """A box, or `(found, box)`. None says that the target is absent."""


class MIL:
    """OpenCV's multiple-instance tracker, its only one that needs neither a model file nor the contrib package."""

    pixels = "bgr"
    _SMALLEST = 8  # with a box of a few pixels, OpenCV's init never returns

    def init(self, image: UInt8, box: Float64) -> None:
        import cv2

        # It needs whole pixels and room around the box, so it follows a window and the box moves with that.
        bounds = np.array(image.shape[1::-1])
        if bounds.min() < 2 * self._SMALLEST:
            raise UsageError(f"MIL needs images of at least {2 * self._SMALLEST} pixels a side")
        size = box[2:].round().clip(self._SMALLEST, bounds - self._SMALLEST)
        corner = (box[:2] + (box[2:] - size) / 2).round().clip(1, bounds - size - 2)
        self._offset = box - (*corner, *size)
        self._tracker = cv2.TrackerMIL.create()
        self._tracker.init(image, [int(value) for value in (*corner, *size)])

    def update(self, image: UInt8) -> Float64 | None:
        found, window = self._tracker.update(image)
        return self._offset + window if found else None


TRACKERS = {"mil": MIL}


def load_tracker(name: str) -> Any:
    """A built-in name, `module:attribute` or `file.py:attribute`."""
    if name.lower() in TRACKERS:
        return TRACKERS[name.lower()]
    source, _, attribute = name.rpartition(":")
    file = Path(source).absolute() if source.endswith(".py") else None
    if not attribute or not (file.is_file() if file else source.partition(".")[0].isidentifier()):
        raise UsageError(f"the tracker is {listed(TRACKERS)}, module:Class or an existing file.py:Class; got {name!r}")
    # As `python -m` and `python file.py` would, so that the tracker finds its own modules.
    sys.path.insert(0, str(file.parent if file else Path.cwd()))
    try:
        module = importlib.import_module(file.stem if file else source)
    except ImportError as error:
        raise UsageError(f"the tracker {name} cannot be imported: {error}") from error
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise UsageError(f"{getattr(module, '__file__', source)} has no {attribute}") from None


def instance(tracker: Any) -> Tracker:
    """A new tracker from a class or a function; any other object as it is."""
    if isinstance(tracker, type) and comes_from(tracker, "cv2"):
        tracker = tracker.create  # type: ignore[attr-defined]  # their constructors give objects that crash
    if isinstance(tracker, type) or (callable(tracker) and not hasattr(tracker, "update")):
        tracker = tracker()
    if not (hasattr(tracker, "init") and hasattr(tracker, "update")):
        raise UsageError(f"a tracker needs init(image, box) and update(image); {type(tracker).__name__} lacks one")
    return tracker


def comes_from(kind: type, package: str) -> bool:
    return any(base.__module__.partition(".")[0] == package for base in kind.__mro__)
