"""sensor_msgs/Image and CompressedImage."""

import struct
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from ...arrays import Array, Bytes, UInt8
from ...errors import FormatError, naming
from ...formats import image as image_format
from ...formats import png
from ...formats.limits import check_image_size
from .wire import Message

_BAYER = {f"bayer_{pattern}{bits}": pattern for pattern in ("rggb", "bggr", "gbrg", "grbg") for bits in (8, 16)}
# The sample type, the channels, and OpenCV's conversion to RGB.
_ENCODINGS: dict[str, tuple[str, int, str | None]] = {
    **{
        f"{name}{bits}": (f"u{bits // 8}", channels, conversion)
        for name, channels, conversion in (
            ("mono", 1, None),
            ("rgb", 3, None),
            ("bgr", 3, "BGR"),
            ("rgba", 4, "RGBA"),
            ("bgra", 4, "BGRA"),
        )
        for bits in (8, 16)
    },
    **{name: ("u2" if "16" in name else "u1", 1, f"Bayer{pattern.upper()}") for name, pattern in _BAYER.items()},
    "8uc1": ("u1", 1, None),
    "8uc3": ("u1", 3, "BGR"),
    "16uc1": ("u2", 1, None),
    "32fc1": ("f4", 1, None),
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, "UYVY")),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, "YUY2")),
}
_DEPTH_PREFIX = struct.Struct("<4xff")


@dataclass(frozen=True, eq=False)
class Image(ABC):
    """`encoding` and `data` are the message's own."""

    stamp: int
    encoding: str
    data: Bytes = field(repr=False)
    _origin: object = field(repr=False)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """`data` is a view of the message, which pickle refuses."""
        return type(self), tuple(bytes(self.data) if f.name == "data" else getattr(self, f.name) for f in fields(self))

    def pixels(self) -> Array:
        """H x W grey or depth, or H x W x 3 RGB, in the sensor's own bit depth."""
        with naming(self._origin):
            return self._pixels()

    def image(self) -> UInt8:
        """H x W x 3 RGB; 16-bit samples keep their high byte."""
        with naming(self._origin):
            return png.as_rgb8(self._whole_numbers())

    def file(self) -> Bytes:
        """The JPEG or PNG as recorded where that shows the right colours, and otherwise a PNG."""
        with naming(self._origin):
            return self._recorded_file() or png.encode_pixels(self._whole_numbers())

    @abstractmethod
    def _pixels(self) -> Array: ...

    def _recorded_file(self) -> Bytes | None:
        return None

    def _whole_numbers(self) -> Array:
        if (pixels := self._pixels()).dtype.kind == "f":
            raise FormatError("this is a depth map in metres, not a picture; Image.pixels() reads it")
        return pixels


@dataclass(frozen=True, eq=False)
class RawImage(Image):
    width: int
    height: int
    step: int
    big_endian: bool

    def _pixels(self) -> Array:
        if self.encoding.lower() not in _ENCODINGS:
            raise FormatError(f"the image encoding {self.encoding!r} is not supported")
        code, channels, conversion = _ENCODINGS[self.encoding.lower()]
        check_image_size(self.width, self.height)
        sample = np.dtype(code).newbyteorder(">" if self.big_endian else "<")
        row = self.width * channels * sample.itemsize
        # Some publishers give the step in pixels, or not at all.
        step = row if len(self.data) == row * self.height else self.step
        if step < row or (self.height - 1) * step + row > len(self.data):
            raise FormatError(f"{len(self.data)} bytes are not {self.width} x {self.height} pixels of {self.encoding}")
        shape, strides = (self.height, self.width, channels), (step, channels * sample.itemsize, sample.itemsize)
        pixels = np.ndarray(shape, sample, self.data, 0, strides).astype(code, copy=conversion is None)
        return _to_rgb(pixels, conversion) if conversion else pixels[..., 0] if channels == 1 else pixels


@dataclass(frozen=True, eq=False)
class CompressedImage(Image):
    """image_transport's `encoding` reads like `rgb8; jpeg compressed bgr8`: the sensor's, then the encoder's."""

    def _pixels(self) -> Array:
        pixels, sensor = image_format.decode_pixels(self._payload), self._sensor_encoding
        if sensor in _BAYER and pixels.ndim == 2:
            return _to_rgb(pixels, _ENCODINGS[sensor][2])
        if self._is_depth and sensor == "32fc1":
            scale, shift = _DEPTH_PREFIX.unpack_from(self.data)
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.where(pixels > 0, scale / (pixels.astype(np.float32) - shift), np.float32("nan"))
        return pixels

    def _recorded_file(self) -> Bytes | None:
        # "compressed bgr8" after a Bayer encoding means that the publisher has done the demosaicing.
        mosaic = self._sensor_encoding in _BAYER and not (
            "compressed bgr" in self.encoding or "compressed rgb" in self.encoding
        )
        if mosaic or self._sensor_encoding == "32fc1":
            return None
        image_format.check_complete(self._payload)
        return self._payload

    @property
    def _sensor_encoding(self) -> str:
        return self.encoding.partition(";")[0].strip().lower()

    @property
    def _is_depth(self) -> bool:
        return "compressedDepth" in self.encoding and self.data[:8] != png.SIGNATURE

    @property
    def _payload(self) -> Bytes:
        if self._is_depth and "rvl" in self.encoding:
            raise FormatError("depth images compressed with RVL are not supported")
        return self.data[_DEPTH_PREFIX.size :] if self._is_depth else self.data


def decode_raw_image(message: Message) -> Image:
    height, width = message.numbers("I", 2)
    encoding, big_endian, step = message.text(), bool(message.number("B")), message.number("I")
    return RawImage(message.stamp, encoding, message.block(), message.origin, width, height, step, big_endian)


def decode_compressed_image(message: Message) -> Image:
    return CompressedImage(message.stamp, message.text(), message.block(), message.origin)


def _to_rgb(pixels: Array, source: str | None) -> Array:
    import cv2

    code = f"COLOR_YUV2RGB_{source}" if source in ("UYVY", "YUY2") else f"COLOR_{source}2RGB"
    try:
        return cv2.cvtColor(pixels, getattr(cv2, code))
    except cv2.error:
        raise FormatError(f"{pixels.shape[1]} x {pixels.shape[0]} pixels cannot be {source}") from None
