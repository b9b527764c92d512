"""Each command and dataset on a small tree and on one ten times as large, to show what grows faster than its input."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import uavscenes
from uavscenes.jobs.export.job import FORMATS
from uavscenes.simulation import write_map, write_release

from .inputs import RUN, Inputs
from .measure import Row, duration, one_core, python, seconds

_FRAMES = 35, 350
_TRAINING = f"--sequence {RUN} --backbone resnet18 --no-pretrained --channels 32 --epochs 1"
_COMMANDS = {
    "info": "info {root}",
    "info --classes": "info {root} --classes",
    "info BAG": "info {bag}",
    "verify": "verify {root}",
    "verify --agreement": "verify {root} --agreement",
    "extract": "extract {bag} --out {out}",
    "project": "project {root} --out {out}",
    "pack": "pack {root} --size 224",
    **{f"export {name}": f"export {name} {{root}} --out {{out}}" for name in FORMATS},
    "export ace --size 480x573": "export ace {root} --out {out} --size 480x573",
    "show": "show {root} --out {out}/frame.png",
    "show, a video": "show {root} --out {out}/run.mp4",
    "show --trajectory": "show {root} --trajectory --out {out}/path.png",
    "view": "view {root} --save {out}/run.rrd",
    "render depth, 612 wide": "render depth {root} --map {mesh} --width 612 --out {out}",
    "render labels, 612 wide": "render labels {root} --map {mesh} --width 612 --out {out}",
    "fuse": "fuse {root} --out {out}/map.ply",
    "poses": "poses {bare} {tum} --overwrite",
    "calibrate, 612 wide": "calibrate {survey} --dry-run",
    "train image-seg, an epoch": "train image-seg {root} --out {model} --overwrite " + _TRAINING,
    "predict image-seg": "predict image-seg {root} --checkpoint {model} --out {out} --split all",
}


def commands(inputs: Inputs) -> Iterator[Row]:
    out, paths = inputs.folder / "out", [_paths(inputs, frames) for frames in _FRAMES]

    def run(command: str, given: dict[str, Path]) -> float:
        for folder in (out, inputs.folder / "cache" / "packs"):
            shutil.rmtree(folder, ignore_errors=True)
        return python("-m", "uavscenes", *(word.format(out=out, **given) for word in command.split()))

    for name, command in _COMMANDS.items():
        with one_core():
            _, small, large = (run(command, given) for given in (paths[0], *paths))
        yield _row(name, small, large)


def datasets(inputs: Inputs) -> Iterator[Row]:
    def epoch(name: str, frames: int) -> None:
        for _ in getattr(uavscenes, name)(inputs.tree(frames), "all"):
            pass

    for name in (name for name in uavscenes.__all__ if name.endswith("Dataset")):
        with one_core():
            *_, small, large = (seconds(partial(epoch, name, frames)) for frames in _FRAMES * 2)
        yield _row(f"{name}, an epoch", small, large)


def _paths(inputs: Inputs, frames: int) -> dict[str, Path]:
    flight, folder = replace(inputs.flight, name=RUN, frames=5 * frames, speed=8), inputs.folder / f"sizes-{frames}"
    uavscenes.write_tum(folder / "poses.tum", flight.image_stamps, flight.world_from_camera(flight.image_stamps))
    return {
        "root": inputs.tree(frames),
        "bag": inputs.bag(frames),
        "bare": shutil.copytree(inputs.tree(frames), folder / "bare"),
        "survey": write_release(replace(flight, width=612, firings=6000), folder / "survey", interval=5),
        "mesh": write_map(flight, folder, step=1),
        "tum": folder / "poses.tum",
        "model": folder / "model",
    }


def _row(work: str, small: float, large: float) -> Row:
    name = f"{work}, {_FRAMES[0]} and {_FRAMES[1]} frames"
    return Row(name, duration(small), duration(large), f"{large / small:.1f}x", "< 12x", large < 12 * small)
