"""The figures that the UAVScenes paper publishes, under this package's names, with shares as fractions."""

from typing import NamedTuple

from ..metrics.base import Metrics
from ..release.catalogue import CLASSES

_SITES = ("AMtown", "AMvalley", "HKairport", "HKisland")


class Published(NamedTuple):
    """`tables` has each method's metrics by class, run or site, where the paper gives them."""

    source: str
    caveat: str
    methods: dict[str, Metrics]
    tables: dict[str, dict[str, Metrics]]


def _rows(text: str) -> dict[str, list[float]]:
    lines = (line.split("|") for line in text.strip().splitlines())
    return {name.strip(): [float(value) for value in values.split()] for name, values in lines}


def _overall(source: str, caveat: str, names: tuple[str, ...], unit: float, text: str) -> Published:
    methods = {name: {k: v * unit for k, v in zip(names, row, strict=True)} for name, row in _rows(text).items()}
    return Published(source, caveat, methods, {})


def _by_class(caveat: str, text: str) -> Published:
    rows = _rows(text)
    tables = {
        method: {name: {"iou": iou / 100} for name, iou in zip(CLASSES.names[1:], row[1:], strict=True)}
        for method, row in rows.items()
    }
    return Published("Table 3", caveat, {method: {"miou": row[0] / 100} for method, row in rows.items()}, tables)


def _by_site(source: str, caveat: str, parts: tuple[str, ...], names: tuple[str, ...], text: str) -> Published:
    """A row has each part's metrics in turn, and may end with their average."""
    tables = {
        method: {
            part: dict(zip(names, row[start : start + len(names)], strict=True))
            for part, start in zip((*parts, ""), range(0, len(row), len(names)), strict=False)
        }
        for method, row in _rows(text).items()
    }
    return Published(source, caveat, {method: table.pop("", {}) for method, table in tables.items()}, tables)


_IMAGE_SEG = """
ResNet-34    | 59.9 74.3 53.9 77.4 91.6 25.4 21.4 69.9 88.1 53.8 89.8 87.4 74.7 2.1 64.2 52.0 89.1 22.3 41.5
ResNet-50    | 61.3 76.0 52.6 77.8 88.4 19.3 30.9 69.3 91.9 49.4 90.4 88.6 77.9 8.5 65.8 51.9 94.5 20.1 49.8
ResNet-101   | 60.7 77.0 53.9 78.1 75.9 29.2 33.8 70.3 92.6 54.0 91.0 80.9 80.4 8.3 66.2 50.3 91.1 16.5 43.3
ConvNext-t   | 55.3 72.4 46.4 71.1 84.4 18.1 20.7 64.2 82.8 46.2 91.2 84.4 79.1 1.1 61.4 39.9 81.1 10.5 39.8
ConvNextV2-t | 53.1 70.8 44.6 67.4 88.0 21.0 18.0 55.9 80.1 43.6 90.7 86.6 72.3 5.8 56.9 27.6 80.0 7.8 38.5
MambaOut-s   | 51.8 65.2 46.6 69.9 56.5 25.4 19.0 58.1 78.0 36.5 82.3 82.7 76.2 2.6 57.8 44.1 79.9 12.0 39.2
MambaOut-t   | 50.0 59.0 43.1 63.5 65.6 19.1 20.0 55.9 74.0 34.4 80.0 81.0 76.1 1.3 57.8 40.5 80.0 12.0 37.1
ViT-t        | 62.8 74.3 58.8 76.7 90.9 41.2 52.8 51.3 80.4 39.4 93.6 90.3 88.9 19.3 76.4 62.3 86.4 26.5 20.3
ViT-s        | 63.9 75.0 61.2 77.4 88.7 49.0 54.9 56.5 86.5 51.4 94.3 90.0 89.5 11.2 80.5 52.4 89.7 20.2 21.9
DeiT3-s      | 67.6 76.0 67.0 81.1 91.0 58.1 57.8 62.7 88.0 41.6 91.1 91.7 90.0 24.1 82.9 63.2 93.0 28.1 30.0
DeiT3-m      | 68.3 77.6 66.2 79.3 92.2 52.3 56.6 58.9 88.6 53.2 93.6 92.4 90.1 30.9 83.5 60.4 93.7 27.3 32.5
"""
_LIDAR_SEG = """
MinkUNet | 32.7 74.5 43.4 57.6 61.3 0.0 10.3 14.4 47.3 32.3 86.2 81.8 2.3 1.4 31.1 9.9 18.3 13.4 3.1
SPUNet   | 34.4 73.9 38.1 56.3 37.0 0.0 15.1 38.5 65.4 38.8 85.7 78.1 0.0 0.0 23.0 8.4 47.2 13.0 0.0
PTv2     | 33.2 71.7 38.4 32.7 38.2 0.0 8.6 47.9 34.2 50.1 75.1 55.0 3.0 53.8 41.3 2.0 0.1 27.1 18.4
"""
_PLACE = """
GeM (C)          | 42.1 55.8 62.0
RRM (C)          | 41.7 53.4 61.1
ConvAP (C)       | 41.1 54.8 63.0
MixVPR (C)       | 34.0 53.0 61.6
AnyLoc (C)       | 58.5 74.4 79.1
SALAD (C)        | 67.1 76.4 79.8
MinkLoc3D (L)    | 41.9 60.0 66.7
MinkLoc3D V2 (L) | 42.8 61.5 67.3
BEVPlace (L)     | 32.6 54.6 64.2
MinkLoc++ (C+L)  | 47.1 63.5 69.0
AdaFusion (C+L)  | 46.3 63.4 70.2
LCPR (C+L)       | 42.3 62.3 68.8
UMF (C+L)        | 40.1 53.9 61.0
"""
_NOVEL_VIEW = """
Instant-NGP | 20.09 0.451 0.674 23.20 0.497 0.622 19.39 0.442 0.604 16.81 0.508 0.556
3DGS        | 22.95 0.547 0.551 25.12 0.576 0.514 20.92 0.523 0.481 17.85 0.553 0.494
GaussianPro | 22.83 0.546 0.549 25.09 0.576 0.511 20.86 0.521 0.478 17.82 0.552 0.491
DCGaussian  | 22.92 0.537 0.556 25.10 0.573 0.516 20.81 0.510 0.495 17.77 0.546 0.503
Pixel-GS    | 22.95 0.547 0.551 25.11 0.576 0.514 20.93 0.523 0.481 17.84 0.553 0.494
"""
_POSE = """
ACE       | 180.8 1.5 145.8 0.6 83.0 0.6 121.9 0.8 132.9 0.9
FocusTune | 188.9 1.0 156.0 0.6 72.1 0.6 113.7 0.9 132.7 0.8
GLACE     | 90.9 0.6 90.1 0.4 58.3 0.5 102.8 0.7 85.5 0.6
PoseNet   | 43.1 0.2 22.7 0.2 14.9 0.2 22.5 0.1 25.8 0.2
AtLoc     | 12.7 0.2 9.0 0.1 6.0 0.1 6.7 0.1 8.6 0.1
RobustLoc | 5.9 0.1 9.8 0.1 4.9 0.1 3.6 0.1 6.1 0.1
"""
_DEPTH = """
ZoeDepth-K                | 0.976 81.752 0
ZoeDepth-N                | 0.975 81.508 0
ZoeDepth-NK               | 0.894 69.939 0
Depth Anything (ViT-b)    | 0.707 46.102 0.010
Depth Anything (ViT-l)    | 0.472 36.029 0.453
Depth Anything V2 (ViT-b) | 0.939 76.630 1.670
Depth Anything V2 (ViT-l) | 1.517 261.925 0.089
Metric3D (ConvNeXt-t)     | 0.790 58.411 0.009
Metric3D (ConvNeXt-l)     | 0.682 53.504 0.160
Metric3D V2 (ViT-s)       | 0.830 68.084 0.028
Metric3D V2 (ViT-l)       | 0.540 31.960 0.074
Marigold                  | 0.994 84.409 0
GeoWizard                 | 0.995 84.485 0
"""

PUBLISHED = {
    "image-seg": _by_class("They are for the centre square at 224 x 224.", _IMAGE_SEG),
    "lidar-seg": _by_class("They come from Pointcept, which scores an absent class as 0.", _LIDAR_SEG),
    "place": _overall(
        "Table 4",
        "C is camera and L LiDAR. Their queries include Featureless_GNSS01, which was not released, and the paper "
        "does not state its radius.",
        ("recall@1", "recall@5", "recall@10"),
        0.01,
        _PLACE,
    ),
    "novel-view": _by_site(
        "Table 5",
        "They are at 2448 x 2048. Which view in five was held out is not known.",
        tuple(f"{site}01" for site in _SITES),
        ("psnr", "ssim", "lpips"),
        _NOVEL_VIEW,
    ),
    "pose": _by_site(
        "Table 6", "They are without alignment.", _SITES, ("median_position_m", "median_rotation_deg"), _POSE
    ),
    "depth": _overall(
        "Table 7",
        "They are zero-shot, from Monodepth2's code, which caps predictions at 80 m. One delta is printed as "
        "1.670, which cannot be a share.",
        ("absrel", "sqrel", "delta1"),
        1,
        _DEPTH,
    ),
}
