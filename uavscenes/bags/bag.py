"""A recording, and which of its topics to read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from ..errors import FormatError, MissingDataError, UAVScenesError, UsageError, listed, warn
from ..files import StrPath
from ..geometry.scan import Scan
from ..memory import reuse_large_buffers
from . import kinds, parts
from .containers.container import ROS_ENCODINGS, Container
from .containers.opening import open_container
from .kinds import Kind
from .messages.camera_info import CameraInfo
from .messages.images import Image
from .messages.navigation import Attitude, Fix, Imu, RtkHeading, RtkQuality
from .stream import Records, Stream


class Topic(NamedTuple):
    name: str
    type: str
    messages: int


class Bag:
    """A ROS 1, ROS 2 or MCAP recording: one file, a folder, or a list of parts. It is only ever read.

    With `topic=None`, a method takes MARS-LVIG's topic if it is there, or else the only one of its kind.
    Stamps are the headers', unless they are zero or `record_time` is set. Of a cut recording every whole
    message is read; `losses` says what is not, and so does a warning.
    """

    def __init__(self, path: StrPath | Iterable[StrPath], *, record_time: bool = False) -> None:
        reuse_large_buffers()
        paths = parts.as_paths(path)
        if not paths:
            raise UsageError("a bag needs at least one file")
        self.source, self.name, self._record_time = listed(paths, 3), parts.name_of(paths), record_time
        self.losses: list[str] = []
        self.damaged = False
        """Whether more is wrong than an end that was cut off."""
        self._channels: dict[str, list[tuple[Container, int]]] = defaultdict(list)
        with ExitStack() as cleanup:
            for part in self._open(paths, cleanup):
                self.losses += [f"{part.name}: {loss}" for loss in [*part.losses, *filter(None, [part.cut])]]
                self.damaged |= bool(part.losses)
                for number, channel in part.channels.items():
                    self._channels[channel.topic].append((part, number))
            for loss in self.losses[:5] + [f"{self.source}: and more; see Bag.losses"] * (len(self.losses) > 5):
                warn(loss)
            self._cleanup = cleanup.pop_all()
        self.topics: dict[str, Topic] = {}
        for name, found in sorted(self._channels.items()):
            types = dict.fromkeys(part.channels[number].type for part, number in found)
            self.topics[name] = Topic(name, " or ".join(types), sum(part.count(number) for part, number in found))

    def __getstate__(self) -> dict[str, Any]:
        """A worker's copy opens files of its own, and must not remove the original's unpacked ones."""
        return vars(self) | {"_cleanup": ExitStack()}

    def images(self, topic: str | None = None) -> Iterator[Image]:
        return iter(self.stream(kinds.IMAGES, topic))

    def scans(self, topic: str | None = None) -> Iterator[Scan]:
        return iter(self.stream(kinds.SCANS, topic))

    def fixes(self, topic: str | None = None) -> Iterator[Fix]:
        return iter(self.stream(kinds.FIXES, topic))

    def camera_infos(self, topic: str | None = None) -> Iterator[CameraInfo]:
        return iter(self.stream(kinds.CAMERA_INFO, topic))

    def imu(self, topic: str | None = None) -> Iterator[Imu]:
        return iter(self.stream(kinds.IMU, topic))

    def attitudes(self, topic: str | None = None) -> Iterator[Attitude]:
        return iter(self.stream(kinds.ATTITUDES, topic))

    def rtk_qualities(self, topic: str | None = None) -> Iterator[RtkQuality]:
        return iter(self.stream(kinds.RTK_QUALITY, topic))

    def rtk_headings(self, topic: str | None = None) -> Iterator[RtkHeading]:
        return iter(self.stream(kinds.RTK_HEADINGS, topic))

    def records(self, topic: str) -> Records:
        """Any topic's serialised messages and record times."""
        return Records(topic, self._channels_of(topic))

    def topics_of(self, kind: Kind[Any]) -> list[str]:
        """The topics that have messages of a kind."""
        found = [name for name, topic in self.topics.items() if topic.messages and self._decodable(kind, name)]
        return found if kind.has_header else [name for name in found if name == kind.usual_topic]

    def default_topic(self, kind: Kind[Any]) -> str | None:
        """The topic that `topic=None` means; None if the bag has none of the kind."""
        found = self.topics_of(kind)
        if kind.usual_topic in found:
            return kind.usual_topic
        if len(found) > 1:
            option = f"{kind.option} or " if kind.option else ""
            raise UsageError(f"{self.source}: several {kind.noun} topics: {listed(found)}. Choose with {option}topic=.")
        return found[0] if found else None

    def camera_info_topic(self, image_topic: str) -> str | None:
        """The one beside the image topic, as ROS has it; or the only one, if its size is the only camera's."""
        found, base = self.topics_of(kinds.CAMERA_INFO), image_topic.removesuffix("/compressed")
        for name in (f"{base}/camera_info", f"{base.rpartition('/')[0]}/camera_info"):
            if name in found:
                return name
        if len(found) == len(self.topics_of(kinds.IMAGES)) == 1:
            with suppress(FormatError):
                info = next(self.camera_infos())
                return found[0] if next(self.images()).pixels().shape[:2] == (info.height, info.width) else None
        return None

    def stream[T](self, kind: Kind[T], topic: str | None = None) -> Stream[T]:
        """A topic's messages, for fetching by position."""
        if (topic := topic or self.default_topic(kind)) is None:
            raise MissingDataError(f"{self.source}: no {kind.noun} topic; {self.describe_topics()}")
        channels = self._channels_of(topic)
        if not self._decodable(kind, topic):
            raise UsageError(
                f"{self.source}: {topic} holds {self.topics[topic].type}, not ROS's {listed(kind.decoders)}"
            )
        return Stream(kind, topic, channels, record_time=self._record_time)

    def describe_topics(self) -> str:
        found = [f"{topic.name} ({topic.type})" for topic in self.topics.values() if topic.messages]
        return f"its topics are {listed(found)}" if found else "the bag is empty"

    def close(self) -> None:
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, paths: list[Path], cleanup: ExitStack) -> list[Container]:
        """A part that cannot be read is a loss, as long as another can."""
        if absent := [path for path in paths if not path.exists()]:
            raise MissingDataError(f"{absent[0]}: no such file or folder")
        opened, errors = [], []
        for file in dict.fromkeys(file for path in paths for file in parts.files_of(path)):
            try:
                opened.append(open_container(file, cleanup))
            except UAVScenesError as error:
                errors.append(error)
        if not opened:
            raise errors[0]
        self.losses += [f"{error}; this part of the recording is lost" for error in errors]
        self.damaged |= bool(errors)
        return opened

    def _channels_of(self, topic: str) -> list[tuple[Container, int]]:
        if topic not in self.topics:
            raise MissingDataError(f"{self.source}: no topic {topic}; {self.describe_topics()}")
        return self._channels[topic]

    def _decodable(self, kind: Kind[Any], topic: str) -> bool:
        channels = (part.channels[number] for part, number in self._channels[topic])
        return all(channel.type in kind.decoders and channel.encoding in ROS_ENCODINGS for channel in channels)
