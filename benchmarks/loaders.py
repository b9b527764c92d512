"""Every dataset through a DataLoader: samples a second with 0, 1 and 2 workers."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader, RandomSampler

from uavscenes import DeviceLoader
from uavscenes.release.catalogue import RELEASED

from .epoch import CASES
from .inputs import RUN, Inputs
from .measure import Row
from .pack import packed

_TREES = (100, (RUN,)), (24_126, RELEASED)
_BATCH, _SECONDS = 16, 1.5
_OWN_SIZES = {"DepthDataset": (448, 448), "PoseDataset": (480, 573)}


def rates(inputs: Inputs) -> Iterator[Row]:
    for frames, runs in _TREES:
        folders, zips = inputs.tree(frames, runs), inputs.zips(frames, runs)
        for (name, case), (source, root) in itertools.product(CASES.items(), (("folders", folders), ("zips", zips))):
            yield _row(f"{name}, {frames}, {source}", case.ours(root))
        # The other sizes would take 40 GB more of the large tree.
        with packed(folders, 224, *_OWN_SIZES.values() if frames == 100 else ()):
            for name, case in CASES.items():
                dataset = case.ours(folders)
                if "crop" not in name and "NovelView" not in name and (frames == 100 or name not in _OWN_SIZES):
                    yield _row(f"{name}, {frames}, pack", dataset)
                    yield _row("  through DeviceLoader", dataset, DeviceLoader, device="cpu")


def _row(work: str, dataset: Any, kind: Any = DataLoader, **options: Any) -> Row:
    # Full-size batches of 16 would take a gigabyte each.
    batch = 2 if "NovelView" in work else _BATCH
    options = options or {"collate_fn": dataset.collate}
    sampler = RandomSampler(dataset, replacement=True, num_samples=10**6)
    speeds = [
        batch * batches_a_second(kind(dataset, batch, sampler=sampler, num_workers=n, **options)) for n in range(3)
    ]
    return Row(work, f"{speeds[0]:.0f}/s", f"{speeds[1]:.0f}/s", f"{speeds[2]:.0f}/s", "", True)


def batches_a_second(batches: Any, seconds: float = _SECONDS) -> float:
    """Once the workers have started, and what they had queued is used up. Two workers deliver in pairs."""
    remaining = iter(batches)
    for _ in range(4):
        next(remaining)
    start, count = time.perf_counter(), 0
    while time.perf_counter() < start + seconds or count % 2:
        next(remaining)
        count += 1
    return count / (time.perf_counter() - start)
