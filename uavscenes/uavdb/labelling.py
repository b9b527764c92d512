"""From frames as they are read to boxes and masks, holding only windows of the frames that are still needed."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Float64, Int64, UInt8
from ..errors import UsageError
from ..metrics.boxes import iou
from .boxes import box_from_point, checked_point
from .contrast import REACH, vote
from .plan import Wanted
from .sam import CONTEXT, Mask, Sam2
from .sources import Key, Picture, Source
from .windows import around, clipped, moved


@dataclass
class Draft:
    wanted: Wanted
    jpeg: bytes
    size: tuple[int, int]
    point: Float64
    pixels: UInt8
    corner: Int64
    box: Float64
    """Empty until the default method has seen the neighbours."""
    certainty: float = 0
    mask: Mask | None = None


@dataclass
class Labeller:
    """`outside` gathers the frames whose point is far from the image."""

    method: str
    size: float
    sam: Sam2 | None
    point_sam: Sam2 | None
    outside: list[str] = field(default_factory=list)

    def label(self, source: Source, wanted: list[Wanted]) -> Iterator[Draft]:
        drafts = self._boxed(source, wanted)
        while batch := list(itertools.islice(drafts, self.sam.batch_size if self.sam else 1)):
            if self.sam:
                boxes = [moved(draft.box, -draft.corner) for draft in batch]
                for draft, mask in zip(batch, self.sam.masks([draft.pixels for draft in batch], boxes), strict=True):
                    left, top = (mask.box[:2] + draft.corner).tolist()
                    draft.mask = mask._replace(box=(left, top, *mask.box[2:]))
            yield from batch

    def _boxed(self, source: Source, wanted: list[Wanted]) -> Iterator[Draft]:
        own, users = {item.frame: item for item in wanted}, defaultdict[Key, list[Wanted]](list)
        for item in wanted if self.method == "contrast" else []:
            for key in item.neighbours:
                users[key].append(item)
        waiting: list[Draft] = []
        windows = defaultdict[Key, dict[Key, UInt8]](dict)
        for key, picture in source.read(own.keys() | users.keys()):
            for item in users.get(key, ()):
                windows[item.frame][key] = _window(picture.pixels, item.point)
            if key in own and (draft := self._draft(own[key], picture)):
                waiting.append(draft)
            while waiting and all(int(at) <= int(key) for at in waiting[0].wanted.neighbours):
                yield _finished(waiting[0], windows.pop(waiting.pop(0).wanted.frame, {}))
        yield from (_finished(draft, windows[draft.wanted.frame]) for draft in waiting)

    def _draft(self, wanted: Wanted, picture: Picture) -> Draft | None:
        height, width = picture.pixels.shape[:2]
        try:
            point = checked_point(wanted.point, width, height)
        except UsageError as error:
            self.outside.append(f"frame {wanted.frame}: {error}")
            return None
        box = np.empty(0)
        if self.method != "contrast":
            box = np.array(box_from_point(picture.pixels, point, self.method, size=self.size, sam=self.point_sam))
        reach = REACH + CONTEXT / 2 * (box[2:].max() if box.size else 2 * REACH)
        pixels, corner = around(picture.pixels, point, reach if self.sam else REACH)
        return Draft(wanted, picture.jpeg(), (width, height), point, pixels.copy(), corner, box)


def _window(pixels: UInt8, point: Iterable[float]) -> UInt8:
    return around(pixels, np.clip([*point], 0, np.array(pixels.shape[1::-1]) - 0.5), REACH)[0].copy()


def _finished(draft: Draft, windows: dict[Key, UInt8]) -> Draft:
    """Another method's box is as certain as it is near the default's."""
    pixels, corner = around(draft.pixels, draft.point - draft.corner, REACH)
    corner, points = corner + draft.corner, draft.wanted.neighbours
    ways = (None if (there := points[key]) is None else there - draft.point for key in windows)
    found = vote(pixels, draft.point - corner, list(zip(windows.values(), ways, strict=True)))
    box = clipped(moved(found.box, corner), *draft.size)
    draft.box = draft.box if draft.box.size else box
    draft.certainty = found.certainty * iou(draft.box[:, None], box[:, None]).item()
    return draft
