"""A frame's image, mask, labelled points and depth, side by side."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..arrays import Array
from ..formats.classes import Classes
from ..geometry.projection import nearest_pixels
from ..release.frame import Frame
from ..release.sequence import Sequence
from .paint import depth_colours, depth_range, dots

_MARGIN, _LINE = 8, 26
_PAPER, _INK = (255, 255, 255), (30, 30, 30)


def draw_frame(sequence: Sequence, frame: Frame, *, caption: str = "", panel_width: int = 420) -> Image.Image:
    width, height = frame.image_size
    size = round(panel_width * height / width), panel_width
    camera, classes = frame.camera.resize(width=size[1], height=size[0]), sequence.classes
    image, mask, labels = frame.image(size), frame.mask(size), frame.point_labels()
    seen, rows, columns, depths = nearest_pixels(frame.points(), camera, sequence.camera_from_lidar)
    near, far = depth_range(depths)
    grey = np.repeat(image.mean(axis=2, keepdims=True), 3, axis=2)
    panels = {
        "Image": image,
        "Mask": classes.colorize(mask),
        "Labelled points": dots(150 + 0.4 * grey, rows, columns, classes.colorize(labels[seen])),
        f"Depth, {near:.0f} m (red) to {far:.0f} m (blue)": dots(
            0.3 * grey, rows, columns, depth_colours(depths, near, far)
        ),
    }
    step = panel_width + _MARGIN
    canvas = Image.new("RGB", (_MARGIN + len(panels) * step, size[0] + 3 * _LINE + _MARGIN), _PAPER)
    pen = ImageDraw.Draw(canvas)
    pen.font = ImageFont.load_default(17)
    for column, (title, pixels) in enumerate(panels.items()):
        pen.text((_MARGIN + column * step, 4), title, _INK)
        canvas.paste(Image.fromarray(pixels), (_MARGIN + column * step, _LINE))
    _legend(pen, size[0] + _LINE + _MARGIN, classes, np.union1d(mask, labels))
    pen.text((_MARGIN, size[0] + 2 * _LINE + _MARGIN), caption, _INK)
    return canvas


def _legend(pen: ImageDraw.ImageDraw, top: int, classes: Classes, present: Array) -> None:
    left = float(_MARGIN)
    for number in present[present < len(classes)]:
        pen.rectangle((left, top + 2, left + 16, top + 18), classes.colors[number])
        pen.text((left + 22, top), classes.names[number], _INK)
        left += 40 + pen.textlength(classes.names[number])
