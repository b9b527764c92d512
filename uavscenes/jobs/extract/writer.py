"""Writes one run's frames and files, keeping what is there."""

from pathlib import Path

import numpy as np

from ...bags.images import Image
from ...bags.scans import Scan
from ...errors import UsageError, naming, warn
from ...files import prepare_folder, write_atomic
from ...formats import image as image_format
from ...formats.point_text import encode_scan
from ...release import layout
from ...release.discovery import RunSources, discover
from ...release.layout import Modality, RunLayout
from ..output import Output
from .pairing import Pair
from .sensor import Sensor


class RunWriter:
    def __init__(self, run: RunLayout, images: Sensor[Image], scans: Sensor[Scan], *, overwrite: bool) -> None:
        self._images, self._scans, self._overwrite = images, scans, overwrite
        sources = (discover(run.root) if run.root.is_dir() else {}).get(run.run, RunSources())
        self._image_output = Output(run, Modality.IMAGE, sources, nested=False)
        self._scan_output = Output(run, Modality.SCAN, sources, nested=False)
        self.folder = self._image_output.folder.parent
        self._run_files = {
            name: file
            for name, found in sources.files.items()
            for source, file in reversed(found)
            if source.tree == run.root and source.interval in (run.interval, None)
        }

    def missing(self, pairs: list[Pair]) -> list[Pair]:
        """The frames that need writing. Refuses to mix with another flight, or with another pairing."""
        images, scans = self._image_output.existing, self._scan_output.existing
        present = np.union1d(images.stamps, scans.stamps)
        if len(present) and not np.isin(present, self._images.stamps).any():
            raise UsageError(f"{self.folder} holds {len(present)} frames of another recording. Pass another --name.")
        if others := len(np.setdiff1d(present, [pair.image for pair in pairs])):
            warn(f"{self.folder} also holds {others} frames that were not chosen now; they stay part of the run")
        if self._overwrite:
            return pairs
        for pair in pairs:
            if scans.own_stamp(pair.image) not in (None, pair.scan) and (old := scans.file(pair.image)):
                raise UsageError(f"{old.path} pairs this image with another scan. Pass --overwrite, or another --out.")
        return [pair for pair in pairs if pair.image not in images or pair.image not in scans]

    def differing(self, name: str, content: bytes) -> str | None:
        """The path of the run file that stands in the way of `content`, if there is one."""
        old = self._run_files.get(name)
        return old.path if old and not self._overwrite and old.read() != content else None

    def prepare(self) -> None:
        prepare_folder(self.folder)
        self._image_output.prepare()
        self._scan_output.prepare()

    def write_run_file(self, name: str, content: bytes) -> None:
        if self._overwrite or name not in self._run_files:
            write_atomic(Path(self.folder, name), content)

    def write_frame(self, pair: Pair) -> None:
        # Both are decoded before either is written, so that a damaged one leaves no half frame.
        image, scan = self._images[pair.image].data, encode_scan(self._scans[pair.scan].points)
        with naming(self._images.origin(pair.image)):
            image_format.check_complete(image)
        image_name = f"{layout.image_stem(pair.image)}.{'jpg' if image_format.is_jpeg(image) else 'png'}"
        for output, name, content in (
            (self._scan_output, f"{layout.scan_stem(*pair)}.txt", scan),
            (self._image_output, image_name, image),
        ):
            if self._overwrite or pair.image not in output.existing:
                output.write(pair.image, name, content)
