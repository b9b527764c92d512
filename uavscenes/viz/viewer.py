"""A run in Rerun. Nothing else touches its SDK."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg

from ..errors import MissingDataError, UAVScenesError, UsageError, warn
from ..files import atomic_path, naming_disk_errors
from ..formats.classes import IGNORE
from ..jobs import runner
from ..lazy import from_extra
from ..release.frame import Frame
from ..release.sequence import Sequence
from .frame import checked_width
from .paint import at_width, depth_colours, depth_range

_CAMERA, _POINTS = "world/camera", "world/points"
_IMAGE, _MASK = f"{_CAMERA}/view/image", f"{_CAMERA}/view/mask"
_TRAIL, _FPS = 20, 5  # scans in view at once, and frames played a second

_Entities = dict[str, Any]


def view_run(run: Sequence, save: Path | None, width: int, **spread: Any) -> list[UAVScenesError]:
    """Send the frames to a viewer, or `save` them. Returns the errors of those that are left out."""
    rr = from_extra("rerun", "viewer")
    scene = _Scene(rr, run, checked_width(width))
    with _recording(rr, save, scene.blueprint()) as recording:
        recording.send_recording_name(run.name)
        for path, entity in scene.fixed():
            recording.log(path, entity, static=True)

        def log(found: tuple[int, _Entities]) -> None:
            recording.set_time("frame", sequence=found[0])
            recording.set_time("time", timestamp=np.datetime64(int(run.stamps[found[0]]), "ns"))
            for path, entity in found[1].items():
                recording.log(path, entity)

        _, errors = runner.run(lambda at: (at, scene.at(run[at])), range(len(run)), label=run.name, then=log, **spread)
        if len(errors) == len(run):
            raise errors[0]
        return errors


@contextmanager
def _recording(rr: Any, save: Path | None, blueprint: Any) -> Iterator[Any]:
    recording = rr.RecordingStream("uavscenes", recording_id=os.urandom(16).hex())
    if save is None:
        if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise UsageError(
                "there is no display to open the viewer on. Pass --save FILE.rrd, and open that elsewhere."
            )
        program = shutil.which("rerun", path=sysconfig.get_path("scripts"))  # the environment may not be on PATH
        rr.spawn(recording=recording, executable_path=program, hide_welcome_screen=True)
        recording.send_blueprint(blueprint)
        yield recording
        recording.disconnect()
        return
    with atomic_path(save) as partial, naming_disk_errors(save):
        partial.touch()
        recording.save(partial, blueprint)
        try:
            yield recording
            recording.flush()
        except (RuntimeError, ValueError) as error:
            raise OSError(f"{save}: {error}") from None
        finally:
            recording.disconnect()


class _Scene:
    """Without poses, the world is the LiDAR's frame."""

    def __init__(self, rr: Any, run: Sequence, width: int) -> None:
        self._rr, self._run, self._posed = rr, run, bool(run.having("pose"))
        self._path = run.having("pose").poses[:, :3, 3] if self._posed else np.empty((0, 3))
        self._with_points = bool(run.having("points"))
        if self._with_points and self._posed and not run.run.is_calibrated:
            self._with_points = False
            warn(f"{run.name} has no calibration to place its scans by, so they are left out. Pass --calibration.")
        # Rerun draws in float32.
        self._origin = self._path[0].round(-4) if self._posed else np.zeros(3)
        self._size = self._lens = None
        if run.having("image") or run.having("mask"):
            self._size = at_width(min(width, run.run.image_size[0]), *run.run.image_size)
            with suppress(MissingDataError):
                self._lens = run.map_camera.resize(width=self._size[1], height=self._size[0]) if self._posed else None

    def fixed(self) -> Iterator[tuple[str, Any]]:
        rr, classes = self._rr, self._run.classes
        named = [*zip(range(len(classes)), classes.names, classes.colors, strict=True), (IGNORE, "ignored", (255,) * 3)]
        yield "/", rr.AnnotationContext(named)
        yield "world", rr.ViewCoordinates.RFU if self._posed else rr.ViewCoordinates.DLF
        if self._posed:
            yield "world/path", rr.LineStrips3D([self._path - self._origin], colors=(255, 255, 255), radii=-1.0)
        if self._lens:
            matrix = self._lens.matrix + np.outer((0.5, 0.5, 0), (0, 0, 1))  # Rerun counts from the pixel's corner
            size = self._lens.width, self._lens.height
            yield f"{_CAMERA}/view", rr.Pinhole(image_from_camera=matrix, resolution=size, image_plane_distance=12.0)

    def at(self, frame: Frame) -> _Entities:
        rr, placed = self._rr, frame.has("pose")
        found: _Entities = {}
        if placed:
            pose = frame.world_from_camera
            found[_CAMERA] = rr.Transform3D(translation=pose.translation - self._origin, mat3x3=pose.rotation)
        if frame.has("image"):
            jpeg = simplejpeg.encode_jpeg(self._pinhole(frame.image(self._size)), 85, colorsubsampling="420")
            found[_IMAGE] = rr.EncodedImage(contents=jpeg, media_type="image/jpeg")
        if frame.has("mask"):
            mask = self._pinhole(frame.mask(self._size), nearest=True, fill=IGNORE)
            found[_MASK] = rr.SegmentationImage(mask, opacity=1.0)
        if self._with_points and frame.has("points") and placed == self._posed:
            found[_POINTS] = self._points(frame)
        # What a frame lacks must not linger from the one before.
        return {path: rr.Clear(recursive=False) for path in (_IMAGE, _MASK) if self._size} | found

    def _pinhole(self, pixels: Any, **options: Any) -> Any:
        return self._lens.undistort(pixels, **options) if self._lens and any(self._lens.distortion) else pixels

    def _points(self, frame: Frame) -> Any:
        points = frame.points()
        if frame.has("point_labels"):
            looks = {"class_ids": frame.point_labels(points).astype(np.uint16), "show_labels": False}
        else:
            ranges = np.linalg.norm(points, axis=1)
            looks = {"colors": depth_colours(ranges, *depth_range(ranges))}
        placed = frame.world_from_lidar @ points - self._origin if self._posed else points
        return self._rr.Points3D(placed.astype(np.float32, copy=False), radii=0.2, **looks)

    def blueprint(self) -> Any:
        layout = from_extra("rerun.blueprint", "viewer")
        since = layout.TimeRangeBoundary.cursor_relative
        trail = layout.VisibleTimeRanges(
            timeline="frame", start=since(seq=1 - _TRAIL if self._posed else 0), end=since(seq=0)
        )
        hidden = [f"- /{_MASK}"] if self._posed else [f"- /{_CAMERA}/**"]
        middle, span = (
            (self._path.mean(axis=0) - self._origin, np.ptp(self._path, axis=0).max() + 150) if self._posed else (0, 0)
        )
        ground = middle - np.array([0, 0, 60])
        eye = layout.EyeControls3D(position=ground + span * np.array([0, -0.6, 0.4]), look_target=ground)
        world = layout.Spatial3DView(
            origin="world",
            name="World",
            contents=["+ /world/**", *hidden],
            overrides={_POINTS: trail},
            eye_controls=eye if self._posed else None,
        )
        pictures = [
            layout.Spatial2DView(origin=f"{_CAMERA}/view", name=name.capitalize(), contents=f"/{path}")
            for name, path in (("image", _IMAGE), ("mask", _MASK))
            if self._run.having(name)
        ]
        views = layout.Horizontal(world, layout.Vertical(*pictures), column_shares=[5, 2]) if pictures else world
        return layout.Blueprint(
            views, layout.TimePanel(timeline="frame", state="collapsed", fps=_FPS), collapse_panels=True
        )
