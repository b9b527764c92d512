"""Keeps a run from being extracted half one way and half another."""

from ...bags import kinds
from ...bags.bag import Bag
from ...errors import UsageError
from ...formats.extraction import Extraction
from ...formats.stamps import format_stamp
from .options import ExtractOptions
from .writer import RunWriter


def settings_for(bag: Bag, writer: RunWriter, options: ExtractOptions) -> Extraction:
    """The run's settings after this extraction. Those of a sensor that is left out stay as they were."""
    before = settings = writer.settings
    if writer.images:
        chosen = len(bag.topics_of(kinds.IMAGES)) > 1 and writer.images.stream.topic != kinds.IMAGES.usual_topic
        settings = settings._replace(image_topic=writer.images.stream.topic if chosen else None)
    if writer.scans:
        chosen = len(bag.topics_of(kinds.SCANS)) > 1 and writer.scans.stream.topic != kinds.SCANS.usual_topic
        settings = settings._replace(
            lidar_topic=writer.scans.stream.topic if chosen else None,
            drop_noise=options.drop_noise,
            image_time_offset_ns=options.offset if writer.images else 0,
        )
    checks = [
        ("--image-topic", writer.has_images, before.image_topic, settings.image_topic),
        ("--lidar-topic", writer.has_scans, before.lidar_topic, settings.lidar_topic),
        ("--drop-noise", writer.has_scans, before.drop_noise, settings.drop_noise),
        ("--image-time-offset", writer.has_scans, *(format_stamp(s.image_time_offset_ns) for s in (before, settings))),
    ]
    for option, has_files, old, new in checks:
        if has_files and old != new and not options.overwrite:
            was = f"with {option} {old}" if old else f"without {option}"
            raise UsageError(
                f"{writer.folder} was extracted {was}. Do the same, or pass --overwrite or another --name."
            )
    return settings
