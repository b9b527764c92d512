"""Panels side by side, with their titles, a legend and a caption."""

import functools

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..formats.classes import Classes, Colour
from .paint import Panels

_MARGIN, _LINE = 8, 26
_PAPER, _INK = (255, 255, 255), (30, 30, 30)
_LABELLED = ("Mask", "Labelled points", "Truth", "Prediction")


def draw_sheet(panels: Panels, classes: Classes | None, caption: str, *, steady: bool = False) -> Image.Image:
    """The legend has the classes in view or, for a video's `steady` frames, all."""
    step = max(pixels.shape[1] for pixels in panels.values()) + _MARGIN
    width, top = _MARGIN + len(panels) * step, max(map(len, panels.values())) + _LINE + _MARGIN
    labelled = [pixels for title, pixels in panels.items() if title in _LABELLED]
    entries = [
        (name, colour)
        for name, colour in (zip(classes.names, classes.colors, strict=True) if classes and labelled else ())
        if steady or any(cv2.inRange(pixels, np.array(colour), np.array(colour)).any() for pixels in labelled)
    ]
    legend = _legend(tuple(entries), width)
    canvas = Image.new("RGB", (width, top + legend.height + _LINE), _PAPER)
    pen = _pen(canvas)
    for column, (title, pixels) in enumerate(panels.items()):
        canvas.paste(_title(title, step), (_MARGIN + column * step, 0))
        canvas.paste(Image.fromarray(pixels), (_MARGIN + column * step, _LINE))
    canvas.paste(legend, (0, top))
    pen.text((_MARGIN, top + legend.height), caption, _INK)
    return canvas


@functools.lru_cache(64)
def _title(text: str, width: int) -> Image.Image:
    _pen(strip := Image.new("RGB", (width, _LINE), _PAPER)).text((0, 4), text, _INK)
    return strip


@functools.lru_cache(4)
def _legend(entries: tuple[tuple[str, Colour], ...], width: int) -> Image.Image:
    pen = _pen(strip := Image.new("RGB", (width, _LINE * len(entries)), _PAPER))
    left, top = float(_MARGIN), 0
    for name, colour in entries:
        if left > _MARGIN and left + 22 + pen.textlength(name) > width:
            left, top = _MARGIN, top + _LINE
        pen.rectangle((left, top + 2, left + 16, top + 18), colour)
        pen.text((left + 22, top), name, _INK)
        left += 40 + pen.textlength(name)
    return strip.crop((0, 0, width, top + _LINE if entries else 0))


def _pen(canvas: Image.Image) -> ImageDraw.ImageDraw:
    pen = ImageDraw.Draw(canvas)
    pen.font = ImageFont.load_default(17)
    return pen
