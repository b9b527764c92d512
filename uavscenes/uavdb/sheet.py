"""A contact sheet: each label enlarged, with failed masks and then the least certain first."""

from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from ..arrays import Bytes, UInt8
from ..formats import coco, image
from ..geometry.view import View
from ..release.storage import DiskFile
from .layout import LabelFiles
from .records import Label

MOST = 120
_TILE, _ACROSS, _CAPTION = 150, 10, 30
_BOX, _MASK, _FAILED = (255, 220, 0), (0, 255, 255), (255, 90, 90)


def doubtful_first(labels: list[Label]) -> list[Label]:
    return sorted(labels, key=lambda label: (not label.mask_failed, label.certainty))


def contact_sheet(root: Path, labels: list[Label]) -> bytes:
    tiles = [_tile(root, label) for label in doubtful_first(labels)[:MOST]]
    across = min(len(tiles), _ACROSS)
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % across)
    sheet = np.vstack([np.hstack(tiles[start : start + across]) for start in range(0, len(tiles), across)])
    return simplejpeg.encode_jpeg(sheet, 90)


def _tile(root: Path, label: Label) -> UInt8:
    box = np.array(label.box)
    scale = _TILE / max(2.5 * box[2:].max(), 32)
    shift = _TILE / 2 - scale * (box[:2] + box[2:] / 2)
    corner = np.maximum(-shift // scale, 0).astype(int)
    columns, rows = (slice(start, start + int(_TILE / scale) + 3) for start in corner.tolist())

    def shown(data: Bytes) -> UInt8:
        return image.decode_view(data, View.of(*image.image_size(data)), (rows, columns))

    def enlarged(pixels: UInt8) -> UInt8:
        matrix = np.column_stack([scale * np.eye(2), shift + scale * corner + (scale - 1) / 2])
        return np.asarray(cv2.warpAffine(pixels, matrix, (_TILE, _TILE), flags=cv2.INTER_NEAREST), np.uint8)

    tile = enlarged(DiskFile(str(LabelFiles.of(root, label.split, label.stem).image)).decode(shown))
    if label.mask and not label.mask_failed:
        mask = enlarged(coco.decode_mask({"size": [label.height, label.width], "counts": label.mask})[rows, columns])
        tile[mask > cv2.erode(mask, np.ones((3, 3)))] = _MASK
    corners = np.rint(scale * np.array([box[:2], box[:2] + box[2:]]) + shift).astype(int).tolist()
    cv2.rectangle(tile, corners[0], corners[1], _FAILED if label.mask_failed else _BOX)
    tile = np.pad(tile, ((0, _CAPTION), (0, 2), (0, 0)))
    for row, text in enumerate([label.stem[-22:], f"{label.certainty:.2f}" + "  mask failed" * label.mask_failed]):
        cv2.putText(tile, text, (2, _TILE + 12 + 13 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.38, (255,) * 3, 1, cv2.LINE_AA)
    return tile
