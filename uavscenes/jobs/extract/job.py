"""The steps of an extraction, in order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...bags import kinds
from ...bags.bag import Bag
from ...bags.kinds import Kind
from ...bags.parts import as_paths
from ...bags.stream import Stream
from ...errors import FormatError, MissingDataError, NetworkError, UAVScenesError, UsageError, warn
from ...files import StrPath
from ...formats.extraction import encode_extraction
from ...formats.rtk import encode_rtk
from ...release import layout
from ...release.discovery import run_name
from ...release.layout import RunLayout
from .. import runner
from . import calibration, navigation, pairing, sensor
from .navigation import TrackReader
from .options import NO_TOPIC, ExtractOptions
from .sensor import Sensor
from .settings import settings_for
from .writer import RunWriter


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


def extract_bag(
    bag: StrPath | Iterable[StrPath], out: StrPath, *, name: str | None = None, **options: Any
) -> ExtractReport:
    """Write one recording as a run under `out`. The options are `scheduler` and those of `ExtractOptions`."""
    reports: list[ExtractReport] = []
    if errors := extract_recordings([(name, as_paths(bag))], out, reports.append, **options):
        raise errors[0]
    return reports[0]


def extract_recordings(
    recordings: Sequence[tuple[str | None, list[Path]]],
    out: StrPath,
    done: Callable[[ExtractReport], object],
    *,
    scheduler: runner.Scheduler = None,
    **options: Any,
) -> list[UAVScenesError]:
    """Each name and its files, one after another, or on a cluster a recording a task. Returns why some failed."""
    chosen, root = ExtractOptions(**options), Path(out).expanduser().absolute()
    progress = chosen.progress and scheduler is not None
    chosen = chosen if scheduler is None else chosen.for_a_worker()

    def extract(recording: tuple[str | None, list[Path]]) -> ExtractReport:
        with Bag(recording[1], record_time=chosen.record_time) as bag:
            return _extract(bag, recording[0], root, chosen)

    def received(report: ExtractReport) -> None:
        if not report.folder.is_dir():
            raise NetworkError(f"{report.folder}: a worker wrote this on its own disk. Choose an --out that all share.")
        done(report)

    return runner.run(
        extract,
        recordings,
        label="extract",
        unit="bag",
        workers=1,
        scheduler=scheduler,
        progress=progress,
        then=received,
    )[1]


def _extract(bag: Bag, name: str | None, out: Path, options: ExtractOptions) -> ExtractReport:
    # The name under which the folder will be found again.
    name = RunLayout(out, bag.name if name is None else name, 1).run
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
    missing, settings = writer.missing(plan.pairs), settings_for(bag, writer, options)
    files = _calibration(bag, name, writer, options, other_camera=settings.image_topic != writer.settings.image_topic)
    if settings != writer.settings or (tables and layout.EXTRACTION not in writer.run_files):
        files[layout.EXTRACTION] = encode_extraction(settings)
    if fixes and sensors:
        navigation.warn_if_on_another_clock(fixes.stream, sensors[0].stream)
    writer.prepare()
    for file_name, content in files.items():
        writer.write_run_file(file_name, content)

    def write_frame(pair: pairing.Pair) -> None:
        if fixes:
            fixes.read_until(sensors[0].origin(pair.image).time)
        writer.write_frame(pair)

    done, failed = runner.run(write_frame, missing, label=name, workers=options.workers, progress=options.progress)
    fix_count = _write_track(fixes, writer, name) if fixes else 0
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


def _stream[T](bag: Bag, kind: Kind[T], topic: str | None) -> Stream[T] | None:
    if topic == NO_TOPIC or (topic := topic or bag.default_topic(kind)) is None:
        return None
    if not len(stream := bag.stream(kind, topic)):
        raise MissingDataError(f"{bag.source}: {topic} has no messages")
    return stream


def _write_track(fixes: TrackReader, writer: RunWriter, name: str) -> int:
    """Returns the number of fixes."""
    if (track := fixes.track()) is None:
        return 0
    if other := writer.differing(layout.RTK, table := encode_rtk(name, track)):
        warn(f"{other} differs from the bag's fixes and is kept. Pass --overwrite to replace it.")
    writer.write_run_file(layout.RTK, table)
    return len(track.stamps)


def _calibration(
    bag: Bag, name: str, writer: RunWriter, options: ExtractOptions, *, other_camera: bool
) -> dict[str, bytes]:
    source, old = calibration.chosen_calibration(options.calibration, name), writer.run_files.get(layout.CALIBRATION)
    # The user may have added the LiDAR's position to the file, so CameraInfo replaces it only for a reason.
    if (
        source is None
        and writer.images
        and (not old or (options.overwrite and (other_camera or options.camera_info_topic)))
    ):
        source = calibration.recorded_calibration(bag, writer.images.stream.topic, options.camera_info_topic, name)
        if source is None and old and other_camera:
            warn(f"{old.path} is kept, but was for another camera. Pass --calibration.")
    if source is None:
        return {}
    content = calibration.calibration_file(source, writer.images)
    if other := writer.differing(layout.CALIBRATION, content):
        raise UsageError(f"{other} holds another calibration. Pass --overwrite to replace it.")
    return {layout.CALIBRATION: content}
