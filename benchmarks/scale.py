"""Start-up, opening large trees, memory and workers."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import psutil
from torch.utils.data import DataLoader

from uavscenes import ImageSegDataset, LidarSegDataset, PlaceRecognitionDataset, PoseDataset
from uavscenes.jobs.runner import available_cores
from uavscenes.release.catalogue import RELEASED

from .inputs import Inputs
from .measure import Row, in_turns, limit_row, one_core, peak_megabytes, python, ratio_row, seconds
from .pack import packed


def start_up(_: Inputs) -> Iterator[Row]:
    for name, arguments in (
        ("import uavscenes", ("-c", "import uavscenes")),
        ("uavscenes --help", ("-m", "uavscenes", "--help")),
    ):
        yield limit_row(name, sorted(python(*arguments) for _ in range(5))[2], 0.5, "s")


def opening(inputs: Inputs) -> Iterator[Row]:
    for frames, limit in ((24_126, 1), (120_000, 5)):
        folders, zips = inputs.tree(frames, RELEASED), inputs.zips(frames, RELEASED, every_kind=True)
        with one_core():
            times = [seconds(partial(ImageSegDataset, root, "all")) for root in (folders, zips, zips)]
        yield limit_row(f"Open {frames} frames, folders", times[0], limit, "s")
        yield Row(f"Open {frames} frames, zips, the first time", "", f"{times[1]:.3g} s", "", "", True)
        yield limit_row(f"Open {frames} frames, zips", times[2], limit, "s")
        for kind in (LidarSegDataset, PlaceRecognitionDataset, PoseDataset):
            with one_core():
                first, again = (seconds(partial(kind, folders, "all")) for _ in range(2))
            yield limit_row(f"  as {kind.__name__}, {first:.2g} s the first time", again, limit, "s")


def memory(inputs: Inputs) -> Iterator[Row]:
    peak = peak_megabytes("tools/extract_bag.py", inputs.bag(600), "--out", inputs.folder / "ours")
    shutil.rmtree(inputs.folder / "ours")
    yield limit_row("extract_bag, peak memory, 600 frames", peak, 1000, "MB")
    for frames in (24_126, 120_000):
        yield _growth_row(f"{frames} frames", inputs.tree(frames, RELEASED))
    with packed(root := inputs.tree(4000), 224):
        yield _growth_row("packed", root)


def _growth_row(detail: str, root: Path) -> Row:
    dataset, sizes = ImageSegDataset(root, "all"), []
    batches = iter(DataLoader(dataset, batch_size=16, shuffle=True, num_workers=1))
    worker = max(psutil.Process().children(recursive=True), key=lambda child: child.create_time())
    for _ in range(250):
        next(batches)
        sizes.append(worker.memory_full_info().uss / 1e6)
    return limit_row(
        f"A worker's memory, growth over 3200 samples, {detail}", max(sizes[200:]) - max(sizes[:50]), 5, "MB"
    )


def workers(inputs: Inputs) -> Iterator[Row]:
    if available_cores() >= 2:
        dataset = ImageSegDataset(inputs.tree(640), "all")
        loaders = (DataLoader(dataset, 16, num_workers=count, persistent_workers=True) for count in (1, 2))
        epochs = [partial(_epoch, loader) for loader in loaders]
        one, two = in_turns(*epochs, rounds=3)
        yield ratio_row("DataLoader, 640 samples, one worker against two", one, two, 1.7)


def _epoch(loader: DataLoader[dict[str, object]]) -> None:
    for _ in loader:
        pass
