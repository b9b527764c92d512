"""Camera messages."""

from dataclasses import dataclass, field

from ..arrays import Bytes, UInt8
from ..errors import naming
from ..formats import image as image_format
from .wire import Message, deserialize


@dataclass(frozen=True, eq=False)
class Image:
    stamp: int
    data: Bytes = field(repr=False)
    """The JPEG or PNG file, as recorded."""
    _source: object = field(repr=False)

    def image(self) -> UInt8:
        """H x W x 3 RGB."""
        with naming(self._source):
            return image_format.decode_rgb(self.data)


def decode_compressed_image(message: Message) -> Image:
    return Image(message.stamp, deserialize(message).data.data, message.source)
