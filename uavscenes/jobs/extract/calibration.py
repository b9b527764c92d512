"""The calibration that an extracted run gets: the one asked for, or the bag's CameraInfo."""

from contextlib import suppress

from ...bags import kinds
from ...bags.bag import Bag
from ...bags.messages.images import Image
from ...errors import FormatError, MissingDataError, UsageError, listed, warn
from ...files import StrPath
from ...formats import image as image_format
from ...formats.calibration import Calibration, encode_calibration
from ...release import catalogue
from .options import NO_TOPIC
from .sensor import Sensor


def chosen_calibration(choice: StrPath | None, run: str) -> Calibration | None:
    if choice != catalogue.PUBLISHED:
        return None if choice is None else catalogue.named_calibration(choice)
    if (published := catalogue.run_calibration(run, published=True)) is None:
        raise MissingDataError(f"{run} is not a MARS-LVIG run, so it has no published calibration")
    return published


def recorded_calibration(bag: Bag, image_topic: str, topic: str | None, run: str) -> Calibration | None:
    """A CameraInfo that cannot be used costs only the calibration."""
    if topic == NO_TOPIC or (topic := topic or bag.camera_info_topic(image_topic)) is None:
        if topic is None and (others := bag.topics_of(kinds.CAMERA_INFO)):
            warn(f"{bag.source}: {listed(others)} may not belong to {image_topic}. Choose with --camera-info-topic.")
        return None
    infos = bag.stream(kinds.CAMERA_INFO, topic)
    try:
        camera = next(iter(infos)).camera(rectified="image_rect" in image_topic)
    except (FormatError, UsageError, StopIteration) as error:
        warn(f"{bag.source}: no calibration is written, because of {topic}: {str(error) or 'it has no messages'}")
        return None
    built_in = catalogue.run_calibration(run)
    return Calibration(f"{bag.source}: {topic}", camera, built_in.extrinsics if built_in else None)


def calibration_file(calibration: Calibration, images: Sensor[Image] | None) -> bytes:
    """For the size of the first readable image."""
    if images is None:
        if not calibration.sized:
            raise UsageError(f"{calibration.source}: add `width:` and `height:`, since no images are extracted")
        return encode_calibration(calibration.lens, calibration.extrinsics)
    for stamp in images.stamps.tolist():
        size = None
        with suppress(FormatError):
            size = image_format.image_size(images[stamp].file())
        if size:
            return encode_calibration(calibration.camera(width=size[0], height=size[1]), calibration.extrinsics)
    raise FormatError(f"{images.origin(images.stamps[0])}: neither this nor any later image can be read")
