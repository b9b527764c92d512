"""Prints the baseline, ours and their ratio for each piece of work. Exits 1 if a target is missed."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import cv2
import torch
from threadpoolctl import threadpool_limits

from . import (
    bags,
    datasets,
    drones,
    gpu,
    labelling,
    loaders,
    maps,
    pack,
    scale,
    scoring,
    sizes,
    tools,
    tracking,
    training,
    trees,
)
from .inputs import Inputs

USUAL = {
    "datasets": datasets.samples,
    "zips": pack.zips,
    "pack": pack.samples,
    "extract": tools.extract,
    "project": tools.project,
    "accumulators": scoring.accumulators,
    "tracking": tracking.scoring,
    "start-up": scale.start_up,
    "opening": scale.opening,
    "memory": scale.memory,
    "workers": scale.workers,
}
BENCHMARKS = USUAL | {
    "trees": trees.commands,
    "download": trees.downloading,
    "render": maps.rendering,
    "fuse": maps.fusing,
    "sizes": sizes.commands,
    "epochs": sizes.datasets,
    "loaders": loaders.rates,
    "gpu": gpu.feeding,
    "scoring": scoring.tasks,
    "lpips": scoring.lpips,
    "boxes": drones.boxes,
    "masks": drones.masks,
    "label": labelling.video,
    "detection": labelling.detection,
    "models": training.models,
    "sparse": training.sparse,
    "bags": bags.reading,
    "extract-others": bags.extracting,
    "extract-memory": bags.memory,
}
_LINE = "{:<58}{:>10}{:>10}{:>11}{:>12}  {}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; default: the first {len(USUAL)}"
    )
    parser.add_argument("--image", type=Path, help="a real 2448 x 2048 JPEG to use in place of the rendered ones")
    parser.add_argument(
        "--scratch", type=Path, help="where the inputs go; they need 5 GB, and loaders and extract-memory 18"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"no benchmark named {', '.join(unknown)}")
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    threadpool_limits(1)
    all_met = True
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        os.environ["UAVSCENES_CACHE"] = str(Path(folder, "cache").absolute())
        inputs = Inputs(Path(folder).absolute(), arguments.image)
        print(f"Synthetic frames: {inputs.describe()}\n")
        print(_LINE.format("Work", "Baseline", "Ours", "Ratio", "Target", "").rstrip())
        for name in arguments.names or USUAL:
            for row in BENCHMARKS[name](inputs):
                print(_LINE.format(*row[:-1], "" if row.met else "MISSED").rstrip(), flush=True)
                all_met &= row.met
    sys.exit(not all_met)


if __name__ == "__main__":
    main()
