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
from ...bags.stream import Stream
from ...errors import FormatError, MissingDataError, UAVScenesError, UsageError, warn
from ...formats.extraction import decode_image_time_offset, encode_extraction
from ...formats.rtk import encode_rtk
from ...formats.stamps import format_stamp
from ...release import layout
from ...release.discovery import run_name
from ...release.layout import RunLayout
from .. import runner
from . import calibration, navigation, pairing, sensor
from .navigation import TrackReader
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
    images = Sensor(camera) if (camera := _stream(bag, kinds.IMAGES, options.image_topic)) else None
    scans = Sensor(lidar) if (lidar := _stream(bag, kinds.SCANS, options.lidar_topic)) else None
    fixes = TrackReader(receiver) if (receiver := _stream(bag, kinds.FIXES, options.rtk_topic)) else None
    sensors: list[Sensor[Any]] = [each for each in (images, scans) if each]
    tables = navigation.navigation_streams(bag) if options.navigation or not sensors else []
    if not sensors and not tables:
        raise MissingDataError(f"{bag.source}: no camera, LiDAR or navigation topic; {bag.describe_topics()}")
    errors = sensor.index(sensors, workers=options.workers, progress=options.progress)
    try:
        plan = pairing.plan_frames(images, scans, name, options)
    except UsageError as error:
        raise UsageError(f"{bag.source}: {error}") from None

    # Everything that can refuse the job comes before the first write.
    writer = RunWriter(RunLayout(out, name, plan.interval), images, scans, options)
    missing, files = writer.missing(plan.pairs), _calibration(bag, images, name, writer, options)
    offset = nanoseconds(options.image_time_offset) if images and scans else 0
    if scans:
        _check_offset(offset, writer, options)
    if offset or (scans if layout.EXTRACTION in writer.run_files else tables):
        files[layout.EXTRACTION] = encode_extraction(offset)
    writer.prepare()
    for file_name, content in files.items():
        writer.write_run_file(file_name, content)

    def write_frame(pair: pairing.Pair) -> None:
        if fixes:
            fixes.read_until(sensors[0].origin(pair.image if images else pair.scan).time)
        writer.write_frame(pair)

    done, failed = runner.run(write_frame, missing, label=name, workers=options.workers, progress=options.progress)
    fix_count = _write_track(fixes, writer, name, plan) if fixes else 0
    errors += failed + (fixes.errors if fixes else [])
    if tables:
        errors += navigation.write_tables(tables, writer.folder / "navigation", overwrite=options.overwrite)
    if bag.damaged:
        errors.append(FormatError(f"{bag.source}: parts of the recording are damaged or missing, and are left out"))
    return ExtractReport(
        run=name,
        folder=writer.folder,
        topics=list(dict.fromkeys(stream.topic for stream in (camera, lidar, receiver, *tables) if stream)),
        frames=len(plan.pairs),
        written=len(done),
        kept=len(plan.pairs) - len(missing),
        unpaired_images=plan.unpaired_images,
        unpaired_scans=plan.unpaired_scans,
        fixes=fix_count,
        errors=errors,
    )


def _stream(bag: Bag, kind: Kind[T], topic: str | None) -> Stream[T] | None:
    if topic == NO_TOPIC or (topic := topic or bag.default_topic(kind)) is None:
        return None
    if not len(stream := bag.stream(kind, topic)):
        raise MissingDataError(f"{bag.source}: {topic} has no messages")
    return stream


def _write_track(fixes: TrackReader, writer: RunWriter, name: str, plan: pairing.Plan) -> int:
    """Returns the number of fixes."""
    if (track := fixes.track()) is None:
        return 0
    navigation.warn_if_apart(fixes.stream, track, [pair.image for pair in plan.pairs])
    if other := writer.differing(layout.RTK, table := encode_rtk(name, track)):
        warn(f"{other} differs from the bag's fixes and is kept. Pass --overwrite to replace it.")
    writer.write_run_file(layout.RTK, table)
    return len(track.stamps)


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
