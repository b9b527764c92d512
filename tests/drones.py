"""The real drones, and synthetic scenes whose truth is exact."""

import csv

import cv2
import numpy as np

from uavscenes.metrics.boxes import iou


def overlap(box, truth):
    return iou(np.array(box, float)[:, None], np.array(truth, float)[:, None]).item()


def centre(box):
    return np.add(box[:2], np.divide(box[2:], 2))


def photos(real_data, name):
    folder = real_data / "drones" / name
    with (folder / "boxes.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    return [
        (cv2.imread(str(folder / row["file"]))[..., ::-1], np.array([float(row[k]) for k in "xywh"])) for row in rows
    ]


def scene(box, level=40, size=(320, 240), background=None):
    """A cross of thin arms with a body, which fills the box, on a sky that brightens downwards."""
    sky = np.linspace(120, 160, size[1])[:, None, None] + np.random.default_rng(0).normal(0, 1.5, (*size[::-1], 3))
    pixels = (sky if background is None else background).astype(np.uint8)
    x, y, w, h = map(int, box)
    for thick in (
        (slice(y, y + h), slice(x + 2 * w // 5, x + 3 * w // 5 + 1)),
        (
            slice(y + 2 * h // 5, y + 3 * h // 5 + 1),
            slice(x, x + w),
        ),
    ):
        pixels[thick] = level
    return pixels


def path_box(frame):
    """Far enough apart that a label one frame off misses the target."""
    return 20 + 37 * (frame % 7), 20 + 3 * frame, 30, 20


def write_video(path, frames=45):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 25, (320, 240))
    for frame in range(1, frames + 1):
        writer.write(scene(path_box(frame)))
    writer.release()
    return path


def write_points(path, frames, shift=0):
    path.write_text("".join(f"{frame + shift} {x} {y}\n" for frame in frames for x, y in [centre(path_box(frame))]))
    return path
