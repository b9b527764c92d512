"""Synthetic inputs of the release's size. A dozen frames are rendered, and repeated under new stamps."""

import copy
import json
import os
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from uavscenes.arrays import Array
from uavscenes.formats.point_text import encode_rows, encode_scan
from uavscenes.formats.poses import encode_poses
from uavscenes.formats.rtk import encode_rtk
from uavscenes.release import catalogue, layout
from uavscenes.release.layout import Modality, RunLayout
from uavscenes.simulation import Flight
from uavscenes.simulation import bag as ros
from uavscenes.simulation.flight import Picture
from uavscenes.simulation.release import encode_png, released_poses

RUN = "AMtown02"
DISTINCT = 12
_JPEG_BYTES = 830_000
# With these, a frame has MARS-LVIG's 160 messages.
_FILLER_TOPICS, _FILLER_RATE = 16, 50


class Inputs:
    """`image` is a JPEG file to use for every frame in place of the rendered ones."""

    def __init__(self, folder: Path, image: Path | None = None) -> None:
        self.folder, self._image = folder, image
        self.flight = Flight(frames=DISTINCT, speed=450)
        calibration = catalogue.CALIBRATIONS["AMtown"]
        typed_in = {
            "K": calibration.lens.matrix.tolist(),
            "D": calibration.lens.distortion,
            "T": calibration.camera_from_lidar.matrix.tolist(),
        }
        self.parameters = folder / "parameters.json"
        """What the baseline scripts would have typed in."""
        self.parameters.write_text(json.dumps(typed_in))

    @cached_property
    def contents(self) -> dict[Modality, list[bytes]]:
        files: dict[Modality, list[bytes]] = {Modality.IMAGE: [], Modality.MASK: []}
        for frame in range(DISTINCT):
            picture = self.flight.picture(frame)
            files[Modality.IMAGE].append(self._image.read_bytes() if self._image else _jpeg_of_real_size(picture))
            files[Modality.MASK].append(encode_png(picture.mask))
        sweeps = [self.flight.sweep(frame) for frame in range(DISTINCT)]
        return files | {
            Modality.SCAN: [bytes(encode_scan(sweep.points)) for sweep in sweeps],
            Modality.POINT_LABELS: [bytes(encode_rows(sweep.ids)) for sweep in sweeps],
        }

    @cached_property
    def slots(self) -> list[Array]:
        return [self.flight.sweep(frame).slots for frame in range(DISTINCT)]

    def describe(self) -> str:
        sizes = {kind: np.mean([len(content) for content in files]) / 1000 for kind, files in self.contents.items()}
        points = np.mean([scan.count(b"\n") for scan in self.contents[Modality.SCAN]])
        return f"JPEG {sizes[Modality.IMAGE]:.0f} kB, mask {sizes[Modality.MASK]:.0f} kB, {points:.0f} points a scan"

    def tree(self, frames: int, runs: tuple[str, ...] = (RUN,)) -> Path:
        """`frames` in all, as hard links."""
        root = self.folder / f"tree-{frames}-{len(runs)}"
        if not root.exists():
            for path, kind, number in self._files(root, frames, runs):
                original = self.folder / f"{kind.folder}-{number}"
                if not original.exists():
                    original.write_bytes(self.contents[kind][number])
                path.parent.mkdir(parents=True, exist_ok=True)
                os.link(original, path)
            for path, content in self._run_files(root, frames, runs):
                path.write_bytes(content)
        return root

    def zips(self, frames: int, runs: tuple[str, ...] = (RUN,), *, every_kind: bool = False) -> Path:
        """The release's three deflated zips, whose members share their bytes. `every_kind` adds the colour folders."""
        root = self.folder / f"zips-{frames}-{len(runs)}-{every_kind}"
        if root.exists():
            return root
        root.mkdir()
        archives: dict[str, zipfile.ZipFile] = {}
        written: dict[tuple[Modality, int], zipfile.ZipInfo] = {}
        for path, kind, number in self._files(Path(), frames, runs, every_kind=every_kind):
            if kind.wrapper not in archives:
                archives[kind.wrapper] = zipfile.ZipFile(root / f"{path.parts[0]}.zip", "w", zipfile.ZIP_DEFLATED)
            archive = archives[kind.wrapper]
            if (kind, number) in written:
                archive.filelist.append(twin := copy.copy(written[kind, number]))
                twin.filename = str(path)
            else:
                archive.writestr(str(path), self.contents[kind][number] if kind in self.contents else b"")
                written[kind, number] = archive.filelist[-1]
        for path, content in self._run_files(Path(), frames, runs):
            archives[Modality.IMAGE.wrapper].writestr(str(path), content)
        for archive in archives.values():
            archive.close()
        return root

    def bag(self, frames: int) -> Path:
        path = self.folder / f"bag-{frames}" / f"{RUN}.bag"
        return path if path.exists() else ros.write_records(path, *self.records(frames))

    def records(self, frames: int) -> list[ros.Records]:
        flight, jpegs = replace(self.flight, frames=frames, speed=8), self.contents[Modality.IMAGE]
        image_stamps, scan_stamps = flight.image_stamps.tolist(), flight.scan_stamps.tolist()
        return [
            (ros.image_record(stamp, jpegs[i % DISTINCT]) for i, stamp in enumerate(image_stamps)),
            (ros.scan_record(stamp, self.slots[i % DISTINCT]) for i, stamp in enumerate(scan_stamps)),
            *ros.navigation_records(flight),
            (
                ros.Record(stamp, f"/status_{topic}", "std_msgs/msg/UInt8", b"\0")
                for stamp in flight.stamps_at(_FILLER_RATE).tolist()
                for topic in range(_FILLER_TOPICS)
            ),
        ]

    def _flights(self, frames: int, runs: tuple[str, ...]) -> dict[str, Flight]:
        """The runs have their real lengths, if those add up to `frames`."""
        counts = [catalogue.RUNS[run].key_frames for run in runs]
        if sum(counts) != frames:
            counts = list(map(len, np.array_split(np.arange(frames), len(runs))))
        return {
            run: replace(self.flight, frames=5 * count, speed=8, traversal=number)
            for number, (run, count) in enumerate(zip(runs, counts, strict=True))
        }

    def _run_files(self, root: Path, frames: int, runs: tuple[str, ...]) -> Iterator[tuple[Path, bytes]]:
        """As in the release, the poses are those of all frames, with a pinhole camera."""
        for run, flight in self._flights(frames, runs).items():
            poses = encode_poses(run, flight.image_stamps, released_poses(flight), flight.camera.undistorted())
            yield RunLayout(root, run, 5).run_file(layout.POSES), poses
            yield RunLayout(root, run, 5).run_file(layout.RTK), encode_rtk(run, flight.track(flight.stamps_at(5)))

    def _files(
        self, root: Path, frames: int, runs: tuple[str, ...], *, every_kind: bool = False
    ) -> list[tuple[Path, Modality, int]]:
        kinds = (
            set(Modality) - {Modality.POINT_PLY, Modality.INSTANCES, Modality.DENSE_DEPTH}
            if every_kind
            else self.contents
        )
        files = []
        for run, flight in self._flights(frames, runs).items():
            for kind in kinds:
                folder = RunLayout(root, run, 5).folder(kind)
                for number, stamp in enumerate(flight.image_stamps[::5].tolist()):
                    is_text = "txt" in kind.extensions
                    stem = layout.scan_stem(stamp, stamp - 16_000_000) if is_text else layout.image_stem(stamp)
                    files.append((folder / f"{stem}.{kind.extensions[0]}", kind, number % DISTINCT))
        return files


def _jpeg_of_real_size(picture: Picture) -> bytes:
    return min((picture.jpeg(quality) for quality in range(60, 96, 2)), key=lambda jpeg: abs(len(jpeg) - _JPEG_BYTES))
