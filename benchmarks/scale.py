"""Start-up, opening large trees, memory and workers."""

import shutil
from collections.abc import Iterator
from functools import partial

import psutil
from torch.utils.data import DataLoader

from uavscenes import ImageSegDataset
from uavscenes.jobs.runner import available_cores
from uavscenes.release.catalogue import RELEASED

from .inputs import Inputs
from .measure import Row, in_turns, limit_row, one_core, peak_megabytes, python, ratio_row, seconds


def start_up(_: Inputs) -> Iterator[Row]:
    for name, arguments in (
        ("import uavscenes", ("-c", "import uavscenes")),
        ("uavscenes --help", ("-m", "uavscenes", "--help")),
    ):
        yield limit_row(name, sorted(python(*arguments) for _ in range(5))[2], 0.5, "s")


def opening(inputs: Inputs) -> Iterator[Row]:
    for frames, limit in ((24_126, 1), (120_000, 5)):
        folders, zips = inputs.tree(frames, RELEASED), inputs.zips(frames, RELEASED, hollow=True)
        with one_core():
            times = [seconds(partial(ImageSegDataset, root, "all")) for root in (folders, zips, zips)]
        yield limit_row(f"Open {frames} frames, folders", times[0], limit, "s")
        yield Row(f"Open {frames} frames, zips, the first time", "", f"{times[1]:.3g} s", "", "", True)
        yield limit_row(f"Open {frames} frames, zips", times[2], limit, "s")


def memory(inputs: Inputs) -> Iterator[Row]:
    peak = peak_megabytes("tools/extract_bag.py", inputs.bag(600), "--out", inputs.folder / "ours")
    shutil.rmtree(inputs.folder / "ours")
    yield limit_row("extract_bag, peak memory, 600 frames", peak, 1000, "MB")
    dataset, sizes = ImageSegDataset(inputs.tree(24_126, RELEASED), "all"), []
    batches = iter(DataLoader(dataset, batch_size=16, shuffle=True, num_workers=1))
    worker = max(psutil.Process().children(), key=lambda child: child.create_time())
    for _ in range(250):
        next(batches)
        sizes.append(worker.memory_full_info().uss / 1e6)
    yield limit_row("A worker's private memory, growth over 3200 samples", max(sizes[200:]) - max(sizes[:50]), 5, "MB")


def workers(inputs: Inputs) -> Iterator[Row]:
    if available_cores() >= 2:
        dataset = ImageSegDataset(inputs.tree(640), "all")
        epochs = [partial(_epoch, DataLoader(dataset, batch_size=16, num_workers=count)) for count in (1, 2)]
        one, two = in_turns(*epochs, rounds=3)
        yield ratio_row("DataLoader, 640 samples, one worker against two", one, two, 1.7)


def _epoch(loader: DataLoader[dict[str, object]]) -> None:
    for _ in loader:
        pass
