"""A synthetic flight as a release tree."""

import io
from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image

from ..arrays import Array, Bytes, Float64
from ..errors import UsageError
from ..files import StrPath, prepare_folder, write_atomic
from ..formats.calibration import encode_calibration
from ..formats.point_text import encode_rows, encode_scan
from ..formats.poses import KEY_FRAME_STEP, encode_poses
from ..formats.rtk import encode_rtk
from ..geometry.timeline import bracket
from ..jobs import runner
from ..release import layout
from ..release.catalogue import CLASSES
from ..release.layout import Modality, RunLayout
from .bag import NOTICE
from .flight import PERIOD, Flight

_FROM_PICTURE = Modality.IMAGE, Modality.MASK, Modality.MASK_COLOR
_FROM_SWEEP = Modality.SCAN, Modality.POINT_LABELS, Modality.POINT_COLORS


def write_release(
    flight: Flight,
    root: StrPath,
    *,
    interval: int = 1,
    modalities: Collection[Modality] = (*_FROM_PICTURE, *_FROM_SWEEP),
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool = False,
) -> Path:
    """Write every `interval`-th frame with its true labels, and the run's poses, RTK table and calibration.

    As in the release, every fifth pose is true and the others are interpolated. Unlike the release's, the
    pose file holds the true lens distortion.
    """
    run = RunLayout(Path(root), flight.name, interval)
    for folder in map(run.folder, modalities):
        if not overwrite and any(folder.glob("*")):
            raise UsageError(f"{folder} has files already. Pass overwrite=True to replace them.")
    for folder in (run.run_file(layout.POSES).parent, *map(run.folder, modalities)):
        prepare_folder(folder)
    run_files = {
        "SYNTHETIC.txt": f"{NOTICE}\n".encode(),
        layout.POSES: encode_poses(flight.name, flight.image_stamps, released_poses(flight), flight.camera),
        layout.RTK: encode_rtk(flight.name, flight.track(flight.stamps_at(5))),
        layout.CALIBRATION: encode_calibration(flight.camera, flight.camera_from_lidar),
    }
    for name, content in run_files.items():
        if overwrite or not run.run_file(name).exists():
            write_atomic(run.run_file(name), content)

    def write_frame(frame: int) -> None:
        for modality, content in _frame_files(flight, frame, modalities).items():
            stamps = int(flight.image_stamps[frame]), int(flight.scan_stamps[frame])
            stem = layout.scan_stem(*stamps) if modality in _FROM_SWEEP else layout.image_stem(stamps[0])
            write_atomic(run.folder(modality) / f"{stem}.{modality.extensions[0]}", content)

    frames = range(0, flight.frames, interval)
    runner.run_all(write_frame, frames, label="simulate", workers=workers, progress=progress)
    return run.root


def encode_png(pixels: Array) -> bytes:
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG")
    return stream.getvalue()


def _frame_files(flight: Flight, frame: int, wanted: Collection[Modality]) -> dict[Modality, Bytes]:
    files: dict[Modality, Bytes] = {}
    if any(modality in wanted for modality in _FROM_PICTURE):
        picture = flight.picture(frame)
        files[Modality.IMAGE], files[Modality.MASK] = picture.jpeg(), encode_png(picture.mask)
        if Modality.MASK_COLOR in wanted:
            files[Modality.MASK_COLOR] = encode_png(CLASSES.raw_palette[picture.mask])
    if any(modality in wanted for modality in _FROM_SWEEP):
        sweep = flight.sweep(frame)
        files[Modality.SCAN], files[Modality.POINT_LABELS] = encode_scan(sweep.points), encode_rows(sweep.ids)
        files[Modality.POINT_COLORS] = encode_rows(sweep.ids, CLASSES.raw_palette)
    return {modality: content for modality, content in files.items() if modality in wanted}


def released_poses(flight: Flight) -> Float64:
    keys = flight.image_stamps[::KEY_FRAME_STEP]
    keys = np.append(keys, keys[-1] + KEY_FRAME_STEP * PERIOD)
    first, second, weight, _ = bracket(keys, flight.image_stamps, reach=0)
    measured, share = flight.world_from_camera(keys), weight[:, None, None]
    return (1 - share) * measured[first] + share * measured[second]
