"""The pack, and reading from zips."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from uavscenes import pack_tree
from uavscenes.geometry.view import Size
from uavscenes.release.pack.folders import clear_packs

from .datasets import FRAMES, compared
from .epoch import CASES, seconds_a_sample
from .inputs import Inputs
from .measure import Row, limit_row, one_core, ratio_row, seconds

_PACKED_FRAMES = 600  # more than the processor's caches hold
_IMAGES, _SCANS = "ImageSegDataset, 224", "LidarSegDataset"


@contextmanager
def packed(root: Path, *sizes: Size) -> Iterator[None]:
    for size in sizes:
        pack_tree(root, size)
    try:
        yield
    finally:
        clear_packs(root)


def samples(inputs: Inputs) -> Iterator[Row]:
    small, large = inputs.tree(FRAMES), inputs.tree(_PACKED_FRAMES)
    with one_core():
        for name in (_IMAGES, _SCANS):
            seconds_a_sample(small, name, True)
        epoch = _PACKED_FRAMES * seconds_a_sample(large, _IMAGES, True)
        packing = seconds(lambda: pack_tree(large))
    yield limit_row("Packing images, masks, scans and labels", packing / epoch, 1.5, "epochs")
    with packed(large, (448, 448), (480, 573)):
        for name in (name for name in CASES if "crop" not in name and "NovelView" not in name):
            target = {_IMAGES: 60, _SCANS: 100}.get(name)
            yield ratio_row(f"{name}, packed", *compared(name, (small, False), (large, True)), target)


def zips(inputs: Inputs) -> Iterator[Row]:
    for name, target in ((_IMAGES, 0.8), (_SCANS, 0.5)):
        times = compared(name, (inputs.tree(FRAMES), True), (inputs.zips(FRAMES), True))
        yield ratio_row(f"{name}, folders against zips", *times, target)
