"""Writes one run's frames and files, keeping what is there."""

import numpy as np

from ...arrays import Bytes
from ...bags.messages.images import Image
from ...errors import MissingDataError, UsageError, warn
from ...files import prepare_folder, write_atomic
from ...formats import image as image_format
from ...formats import point_text, scan_npy
from ...formats.extraction import Extraction, decode_extraction
from ...geometry.scan import Scan
from ...release import layout
from ...release.discovery import RunSources, discover
from ...release.layout import Modality, RunLayout
from ..output import Output
from .options import ExtractOptions
from .pairing import Pair
from .sensor import Sensor


class RunWriter:
    def __init__(
        self, run: RunLayout, images: Sensor[Image] | None, scans: Sensor[Scan] | None, options: ExtractOptions
    ) -> None:
        self.images, self.scans, self._options = images, scans, options
        sources = (discover(run.root) if run.root.is_dir() else {}).get(run.run, RunSources())
        self._image_output = Output(run, Modality.IMAGE, sources, nested=False)
        self._scan_output = Output(run, Modality.SCAN, sources, nested=False)
        self._outputs = [self._scan_output] * bool(scans) + [self._image_output] * bool(images)
        self.folder = self._image_output.folder.parent
        self.run_files = {
            name: file
            for name, found in sources.files.items()
            for source, file in reversed(found)
            if source.tree == run.root and source.interval in (run.interval, None)
        }
        """Those that were there before."""
        stored = self.run_files.get(layout.EXTRACTION)
        self.settings = stored.decode(decode_extraction) if stored else Extraction()

    @property
    def has_images(self) -> bool:
        return bool(self._image_output.existing)

    @property
    def has_scans(self) -> bool:
        return bool(self._scan_output.existing)

    def missing(self, pairs: list[Pair]) -> list[Pair]:
        """The frames that need writing. Refuses to mix with another flight, pairing or scan format."""
        scans = self._scan_output.existing
        present, leader = np.union1d(self._image_output.existing.stamps, scans.stamps), self.images or self.scans
        if len(present) and leader and not np.isin(present, leader.stamps).any():
            raise UsageError(f"{self.folder} holds {len(present)} frames of another recording. Pass another --name.")
        if pairs and (others := len(np.setdiff1d(present, [pair.image for pair in pairs]))):
            warn(f"{self.folder} also holds {others} frames that were not chosen now; they stay part of the run")
        if self._options.overwrite:
            return pairs
        for pair in pairs if self.scans else []:
            if (old := scans.file(pair.image)) is None:
                continue
            if scans.own_stamp(pair.image) != pair.scan:
                raise UsageError(f"{old.path} pairs this image with another scan. Pass --overwrite, or another --out.")
            if not old.path.endswith(self._options.scan_format):
                raise UsageError(f"{old.path} has another --scan-format. Pass --overwrite, or another --out.")
        return [pair for pair in pairs if any(pair.image not in output.existing for output in self._outputs)]

    def differing(self, name: str, content: bytes) -> str | None:
        """The path of the run file that stands in the way of `content`, if there is one."""
        old = self.run_files.get(name)
        return old.path if old and not self._options.overwrite and old.read() != content else None

    def prepare(self) -> None:
        prepare_folder(self.folder)
        for output in self._outputs:
            prepare_folder(output.folder)

    def write_run_file(self, name: str, content: bytes) -> None:
        # The settings describe the frames, so they must follow them.
        if self._options.overwrite or name == layout.EXTRACTION or name not in self.run_files:
            write_atomic(self.folder / name, content)

    def write_frame(self, pair: Pair) -> None:
        # Both are decoded before either is written, so that a damaged one leaves no half frame.
        files = []
        if self.scans:
            name = f"{layout.scan_stem(*pair)}.{self._options.scan_format}"
            files.append((self._scan_output, name, self._scan_file(self.scans, pair.scan)))
        if self.images:
            image = self.images[pair.image].file()
            name = f"{layout.image_stem(pair.image)}.{'jpg' if image_format.is_jpeg(image) else 'png'}"
            files.append((self._image_output, name, image))
        for output, name, content in files:
            if self._options.overwrite or pair.image not in output.existing:
                output.write(pair.image, name, content)

    def _scan_file(self, scans: Sensor[Scan], stamp: int) -> Bytes:
        scan = scans[stamp]
        if self._options.drop_noise and len(scan.points):
            if scan.tag is None:
                raise MissingDataError(f"{scans.origin(stamp)}: --drop-noise needs Livox tags, and the scan has none")
            scan = scan.without_noise(self._options.drop_noise)
        return scan_npy.encode_scan(scan) if self._options.scan_format == "npy" else point_text.encode_scan(scan.points)
