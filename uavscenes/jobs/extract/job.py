"""The steps of an extraction, in order."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ...bags import kinds
from ...bags.bag import Bag
from ...bags.kinds import Kind
from ...bags.messages.images import Image
from ...bags.parts import StrPath
from ...errors import FormatError, MissingDataError, UAVScenesError, UsageError, warn
from ...formats.extraction import decode_image_time_offset, encode_extraction
from ...formats.rtk import encode_rtk
from ...formats.stamps import format_stamp
from ...release import layout
from ...release.discovery import run_name
from ...release.layout import RunLayout
from .. import runner
from . import calibration, navigation, pairing, sensor
from .options import NO_TOPIC, ExtractOptions, nanoseconds
from .sensor import Sensor
from .writer import RunWriter

T = TypeVar("T")


@dataclass(frozen=True)
class ExtractReport:
    """Of the `frames` chosen, `written` were written now and `kept` were there already."""

    run: str
    folder: Path
    topics: list[str]
    frames: int
    written: int
    kept: int
    unpaired_images: int
    unpaired_scans: int
    fixes: int
    errors: list[UAVScenesError]
    """What was damaged, and so is left out."""


def extract_bag(bag: StrPath | Iterable[StrPath], out: StrPath, **options: Any) -> ExtractReport:
    """Write one recording as a run under `out`. The options are those of `ExtractOptions`."""
    chosen = ExtractOptions(**options)
    with Bag(bag, record_time=chosen.record_time) as recording:
        return _extract(recording, Path(out).expanduser().absolute(), chosen)


def _extract(bag: Bag, out: Path, options: ExtractOptions) -> ExtractReport:
    # The name under which the folder will be found again.
    name = RunLayout(out, bag.name if options.name is None else options.name, 1).run
    name = run_name(f"interval1_{name}")
    images = _sensor(bag, kinds.IMAGES, options.image_topic)
    scans = _sensor(bag, kinds.SCANS, options.lidar_topic)
    fixes = _sensor(bag, kinds.FIXES, options.rtk_topic, keep=True)
    sensors: list[Sensor[Any]] = [each for each in (images, scans, fixes) if each]
    tables = navigation.navigation_streams(bag) if options.navigation or not (images or scans) else []
    if not sensors and not tables:
        raise MissingDataError(f"{bag.source}: no camera, LiDAR or navigation topic; {bag.describe_topics()}")
    errors = sensor.index(sensors, workers=options.workers, progress=options.progress)
    try:
        plan = pairing.plan_frames(images, scans, name, options)
    except UsageError as error:
        raise UsageError(f"{bag.source}: {error}") from None

    # Everything that can refuse the job comes before the first write.
    writer = RunWriter(RunLayout(out, name, plan.interval), images, scans, options)
    missing = writer.missing(plan.pairs)
    offset = nanoseconds(options.image_time_offset) if images and scans else 0
    files = _calibration(bag, images, name, writer, options)
    if scans:
        _check_offset(offset, writer, options)
    if (
        offset
        or (layout.EXTRACTION in writer.run_files and scans)
        or (layout.EXTRACTION not in writer.run_files and tables)
    ):
        files[layout.EXTRACTION] = encode_extraction(offset)
    track = navigation.read_track(fixes) if fixes else None
    if fixes and track:
        pairing.warn_if_apart(fixes, plan.pairs)
        files[layout.RTK] = encode_rtk(name, track)
        if other := writer.differing(layout.RTK, files[layout.RTK]):
            warn(f"{other} differs from the bag's fixes and is kept. Pass --overwrite to replace it.")

    writer.prepare(files)
    done, failed = runner.run(
        writer.write_frame, missing, label=name, workers=options.workers, progress=options.progress
    )
    if tables:
        errors += navigation.write_tables(tables, writer.folder / "navigation", overwrite=options.overwrite)
    if bag.damaged:
        errors.append(FormatError(f"{bag.source}: parts of the recording are damaged or missing, and are left out"))
    return ExtractReport(
        run=name,
        folder=writer.folder,
        topics=list(dict.fromkeys(stream.topic for stream in [*(each.stream for each in sensors), *tables])),
        frames=len(plan.pairs),
        written=len(done),
        kept=len(plan.pairs) - len(missing),
        unpaired_images=plan.unpaired_images,
        unpaired_scans=plan.unpaired_scans,
        fixes=len(track.stamps) if track else 0,
        errors=errors + failed,
    )


def _sensor(bag: Bag, kind: Kind[T], topic: str | None, *, keep: bool = False) -> Sensor[T] | None:
    if topic == NO_TOPIC or (topic := topic or bag.default_topic(kind)) is None:
        return None
    if not len(stream := bag.stream(kind, topic)):
        raise MissingDataError(f"{bag.source}: {topic} has no messages")
    return Sensor(stream, keep=keep)


def _calibration(
    bag: Bag, images: Sensor[Image] | None, name: str, writer: RunWriter, options: ExtractOptions
) -> dict[str, bytes]:
    source = calibration.chosen_calibration(options.calibration, name)
    # CameraInfo never replaces a file, to which the user may have added the LiDAR's position.
    if source is None and images and layout.CALIBRATION not in writer.run_files:
        source = calibration.recorded_calibration(bag, images.stream.topic, options.camera_info_topic, name)
    if source is None:
        return {}
    content = calibration.calibration_file(source, images)
    if other := writer.differing(layout.CALIBRATION, content):
        raise UsageError(f"{other} holds another calibration. Pass --overwrite to replace it.")
    return {layout.CALIBRATION: content}


def _check_offset(offset: int, writer: RunWriter, options: ExtractOptions) -> None:
    if options.overwrite:
        return
    file = writer.run_files.get(layout.EXTRACTION)
    before = file.decode(decode_image_time_offset) if file else 0 if writer.has_scans else offset
    if before != offset:
        raise UsageError(
            f"{writer.folder} was extracted with --image-time-offset {format_stamp(before)}. "
            "Pass that, --overwrite, or another --out."
        )
