"""Synthetic inputs of the release's size. A dozen frames are rendered, and repeated under new stamps."""

import json
import os
import zipfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from uavscenes.arrays import Array
from uavscenes.formats.point_text import encode_scan
from uavscenes.release import catalogue, layout
from uavscenes.release.layout import Modality, RunLayout
from uavscenes.simulation import Flight
from uavscenes.simulation import bag as ros
from uavscenes.simulation.flight import Picture
from uavscenes.simulation.release import encode_png

RUN = "AMtown02"
_DISTINCT = 12
_JPEG_BYTES = 830_000
# With these, a frame has MARS-LVIG's 160 messages.
_FILLER_TOPICS, _FILLER_RATE = 16, 50


class Inputs:
    """`image` is a JPEG file to use for every frame in place of the rendered ones."""

    def __init__(self, folder: Path, image: Path | None = None) -> None:
        self.folder, self._image = folder, image
        self.flight = Flight(frames=_DISTINCT, speed=450)

    @cached_property
    def contents(self) -> dict[Modality, list[bytes]]:
        files: dict[Modality, list[bytes]] = {Modality.IMAGE: [], Modality.MASK: []}
        for frame in range(_DISTINCT):
            picture = self.flight.picture(frame)
            files[Modality.IMAGE].append(self._image.read_bytes() if self._image else _jpeg_of_real_size(picture))
            files[Modality.MASK].append(encode_png(picture.mask))
        scans = [bytes(encode_scan(self.flight.sweep(frame).points)) for frame in range(_DISTINCT)]
        return files | {Modality.SCAN: scans}

    @cached_property
    def slots(self) -> list[Array]:
        return [self.flight.sweep(frame).slots for frame in range(_DISTINCT)]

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
        return root

    def zips(self, frames: int, runs: tuple[str, ...] = (RUN,), *, hollow: bool = False) -> Path:
        """The release's three deflated zips. `hollow` members are empty, for timing the index alone."""
        root = self.folder / f"zips-{frames}-{len(runs)}"
        root.mkdir()
        archives: dict[str, zipfile.ZipFile] = {}
        for path, kind, number in self._files(Path(), frames, runs, every_kind=hollow):
            if kind.wrapper not in archives:
                archives[kind.wrapper] = zipfile.ZipFile(root / f"{path.parts[0]}.zip", "w", zipfile.ZIP_DEFLATED)
            archives[kind.wrapper].writestr(str(path), b"" if hollow else self.contents[kind][number])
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
            (ros.image_record(stamp, jpegs[i % _DISTINCT]) for i, stamp in enumerate(image_stamps)),
            (ros.scan_record(stamp, self.slots[i % _DISTINCT]) for i, stamp in enumerate(scan_stamps)),
            *ros.navigation_records(flight),
            (
                ros.Record(stamp, f"/status_{topic}", "std_msgs/msg/UInt8", b"\0")
                for stamp in flight.stamps_at(_FILLER_RATE).tolist()
                for topic in range(_FILLER_TOPICS)
            ),
        ]

    @cached_property
    def parameters(self) -> Path:
        """What the baseline scripts would have typed in."""
        calibration, path = catalogue.CALIBRATIONS["AMtown"], self.folder / "parameters.json"
        values = {
            "K": calibration.lens.matrix.tolist(),
            "D": calibration.lens.distortion,
            "T": calibration.camera_from_lidar.matrix.tolist(),
        }
        path.write_text(json.dumps(values))
        return path

    def _files(
        self, root: Path, frames: int, runs: tuple[str, ...], *, every_kind: bool = False
    ) -> list[tuple[Path, Modality, int]]:
        kinds = set(Modality) - {Modality.POINT_PLY} if every_kind else (Modality.IMAGE, Modality.MASK, Modality.SCAN)
        files = []
        for run, numbers in zip(runs, np.array_split(np.arange(frames), len(runs)), strict=True):
            for kind in kinds:
                folder = RunLayout(root, run, 5).folder(kind)
                for number in numbers.tolist():
                    stamp = 1_658_132_926_098_563_936 + number * 500_000_007
                    is_text = kind.extensions == ("txt",)
                    stem = layout.scan_stem(stamp, stamp - 16_000_000) if is_text else layout.image_stem(stamp)
                    files.append((folder / f"{stem}.{kind.extensions[0]}", kind, number % _DISTINCT))
        return files


def _jpeg_of_real_size(picture: Picture) -> bytes:
    return min((picture.jpeg(quality) for quality in range(60, 96, 2)), key=lambda jpeg: abs(len(jpeg) - _JPEG_BYTES))
