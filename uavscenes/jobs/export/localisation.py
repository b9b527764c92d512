"""ACE, the geo-localisation benchmark, TUM and geotags: where each image was taken."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import utm

from ...arrays import Bytes
from ...errors import UsageError, listed
from ...formats.tum import encode_tum
from ...geometry.view import Size, View, checked_size
from ...release import catalogue
from ...release.layout import POSES, Modality
from ...release.parts import part_of, without_interpolated
from ...release.sequence import Sequence
from . import images
from .base import Content, Format, Item, Request, local_origin, number_lines, shifted, stem


class Ace(Format):
    """A scene for each site, whose runs share a world frame."""

    def __init__(self, request: Request, size: Size = None, interpolated: bool = False) -> None:
        super().__init__(request)
        self._size = checked_size(size)
        runs = request.splits(request.runs("image", "pose", interpolated=interpolated), "pose")
        sites = {run.name: catalogue.site_of(run.name) for run, _ in runs}
        trained = {sites[run.name] for run, split in runs if split == "train"}
        if alone := sorted(set(sites.values()) - trained):
            request.notes.append(
                f"no training run for {listed(alone)}. A scene is the runs whose names differ only in a final number."
            )
        origins = {
            site: local_origin(run for run, _ in runs if sites[run.name] == site) for site in set(sites.values())
        }
        self._runs = {
            run.name: (View.of(*run.run.image_size, self._size).camera(run.map_camera), origins[sites[run.name]])
            for run, _ in runs
        }
        self.basis, self.items = (*self._runs.values(), *(run.poses for run, _ in runs)), []
        for run, split in runs:
            kinds = {"rgb": images.suffix_of(run), "poses": "txt", "calibration": "txt"}
            for frame in run:
                paths = (f"{sites[run.name]}/{split}/{kind}/{run.name}_{stem(frame)}.{kinds[kind]}" for kind in kinds)
                self.items.append(Item(frame, split, tuple(paths)))

    def frame_files(self, item: Item) -> tuple[Iterable[Content], None]:
        frame, path, (lens, origin) = item.frame, item.paths[0], self._runs[item.frame.sequence]
        focal = max(lens.fx, lens.fy)  # ACE insists on square pixels
        camera = replace(lens.undistorted(), fx=focal, fy=focal)
        size = lens.width, lens.height
        image: Content | None = images.unchanged(frame, size, path) if camera == lens and not self._size else None
        image = image or images.encoded(lens.undistort(frame.image(self._size or size[::-1]), to=camera), path)
        from_corner = replace(camera, cx=camera.cx + 0.5, cy=camera.cy + 0.5)
        return [image, *map(number_lines, (shifted(frame.world_from_camera.matrix, origin), from_corner.matrix))], None


class GeoLocalisation(Format):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        if "@" in str(request.out):
            raise UsageError(f"{request.out}: the benchmark splits whole paths at @, so choose an --out without one")
        self.items = []
        runs = request.splits(request.runs("image", "rtk"), "place")
        zones = [utm.latlon_to_zone_number(*run.rtk[0, :2]) for run, _ in runs]
        for (run, split), own in zip(runs, zones, strict=True):
            # Runs on both sides of a zone's border must share a plane.
            zone = next(zone for zone in zones if abs(zone - own) <= 1)
            for part, role, frames in self._parts(run, split):
                self.items += _geotagged(frames, part, role, zone)

    def _parts(self, run: Sequence, split: str) -> Iterator[tuple[str, str, Sequence]]:
        if self._request.test:
            yield "test", "queries" if split == "test" else "database", run
            return
        first, last = (
            part_of(self._request.data[run.name], "place", half, (), False)[0].having("image", "rtk")
            for half in ("train", "test")
        )
        if split == "test":
            yield "test", "database" if run.name in catalogue.PLACE_DATABASE else "queries", last
            return
        # The benchmark wants queries apart from its database, and a validation split, which the paper lacks.
        for part, frames in (("train", first), ("val", last)):
            yield part, "database", frames[::2]
            yield part, "queries", frames[1::2]

    def frame_files(self, item: Item) -> tuple[Iterable[Content], None]:
        return [images.as_it_is(item.frame, item.paths[0])], None


def _geotagged(frames: Sequence, split: str, role: str, zone: int) -> Iterator[Item]:
    if not frames:
        return
    latitude, longitude, height = frames.rtk[:, :3].T
    band, note = utm.latitude_to_zone_letter(latitude[0]), re.sub(r"[^\w-]", "_", frames.name)
    east, north, _, _ = utm.from_latlon(latitude, longitude, zone, band)
    for i, frame in enumerate(frames):
        place = f"@{east[i]:010.2f}@{north[i]:010.2f}@{zone}@{band}@{latitude[i]:.7f}@{longitude[i]:.7f}"
        yield Item(frame, split, (f"images/{split}/{role}/{place}@@@@@@{height[i]:.2f}@{stem(frame)}@{note}@.jpg",))


class Tum(Format):
    """Laid out as `eval pose` takes predictions."""

    def __init__(self, request: Request, interpolated: bool = True) -> None:
        super().__init__(request)
        # A run that was downloaded as poses alone has no frames to ask.
        bare = [run for name in request.names if not (run := request.data[name]) and run.run.run_file(POSES)]
        self._runs = [Sequence(run.run, run.run.poses.trajectory.stamps) for run in bare]
        self._runs = [run if interpolated else without_interpolated(run) for run in self._runs]
        if len(bare) < len(request.names):
            self._runs += request.runs("pose", interpolated=interpolated)
        self.items = [Item(frame, "all", ()) for run in self._runs for frame in run]

    def index(self, done: list[tuple[Item, Any]]) -> Iterator[tuple[str, Bytes]]:
        return ((f"{run.name}/poses.tum", encode_tum(np.array(run.stamps), run.poses)) for run in self._runs)


class Geotags(Format):
    """Each image's RTK position, for structure from motion."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._runs = request.runs("image", "rtk")
        self.items = [Item(frame, "all", ()) for run in self._runs for frame in run]

    def index(self, done: list[tuple[Item, Any]]) -> Iterator[tuple[str, Bytes]]:
        layouts = {
            "colmap.txt": ("", "{0} {1:.9f} {2:.9f} {3:.3f}\n"),
            "geo.txt": ("EPSG:4326\n", "{0} {2:.9f} {1:.9f} {3:.3f}\n"),
            "geotags.csv": ("image,latitude,longitude,altitude\n", "{0},{1:.9f},{2:.9f},{3:.3f}\n"),
        }
        for run in self._runs:
            names = [Path(frame.file(Modality.IMAGE).path).name for frame in run]
            for file, (header, line) in layouts.items():
                rows = map(line.format, names, *run.rtk[:, :3].T, strict=True)
                yield f"{run.name}/{file}", "".join([header, *rows]).encode()
