"""PSNR, SSIM and LPIPS of rendered views, as 3D Gaussian Splatting computes them."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Float32, UInt8, as_array
from ..errors import UsageError
from ..jit import kernel
from .base import MeanOverImages

if TYPE_CHECKING:
    from .lpips import Lpips

HIGHEST_PSNR = 100.0  # equal images would have an infinite one, and so would the mean
_TAPS, _REACH = 11, 5
_GAUSSIAN = np.exp(-np.square(np.arange(_TAPS) - _REACH) / (2 * 1.5**2))
_WINDOW = (_GAUSSIAN / _GAUSSIAN.sum()).astype(np.float32)
_STRIP = 768  # values of a row at a time, so that the rows in use stay in the cache


class ViewScore(MeanOverImages):
    """`psnr` and `ssim`, and `lpips` if given a `uavscenes.metrics.lpips.Lpips`; for each image, then averaged."""

    def __init__(self, lpips: "Lpips | None" = None) -> None:
        super().__init__(("psnr", "ssim", "lpips") if lpips else ("psnr", "ssim"))
        self._lpips = lpips

    def update(self, prediction: ArrayLike, truth: ArrayLike) -> None:
        """H x W x 3 or 3 x H x W, or a batch. Floats from 0 to 1 are rounded to 8 bits, as saving them would."""
        predicted, true = _as_saved(prediction, "prediction"), _as_saved(truth, "truth")
        if predicted.shape != true.shape:
            raise UsageError(f"the prediction has shape {np.shape(prediction)} and the truth {np.shape(truth)}")
        for first, second in zip(predicted, true, strict=True):
            metrics = {"psnr": _psnr(first, second), "ssim": _ssim(first, second)}
            self.images.append(metrics | ({"lpips": self._lpips(first, second)} if self._lpips else {}))

    def _settings(self) -> object:
        return self._lpips and self._lpips.convention


def _as_saved(images: ArrayLike, role: str) -> UInt8:
    """N x H x W x 3."""
    array = as_array(images)
    if array.ndim not in (3, 4) or 3 not in (array.shape[-1], array.shape[-3]) or not array.size:
        raise UsageError(f"the {role} has shape {array.shape}; expected RGB images")
    if array.dtype.kind == "f" and array.min() > -0.25 and array.max() < 4:  # renderings overshoot
        array = (array.astype(np.float32) * 255 + 0.5).clip(0, 255).astype(np.uint8)
    if array.dtype != np.uint8:
        raise UsageError(
            f"the {role} is {array.dtype} from {array.min():.3g} to {array.max():.3g}; expected uint8, or 0 to 1"
        )
    array = array if array.shape[-1] == 3 else np.moveaxis(array, -3, -1)
    return np.require(array.reshape(-1, *array.shape[-3:]), requirements=["C", "W"])


def _psnr(first: UInt8, second: UInt8) -> float:
    import cv2

    mean_square = cv2.norm(first, second, cv2.NORM_L2SQR) / first.size / 255**2
    return min(-10 * math.log10(mean_square), HIGHEST_PSNR) if mean_square else HIGHEST_PSNR


def _ssim(first: UInt8, second: UInt8) -> float:
    return _ssim_sum(first.reshape(len(first), -1), second.reshape(len(first), -1), _WINDOW) / first.size


@kernel
def _ssim_sum(first: UInt8, second: UInt8, window: Float32) -> float:
    """The sum of the SSIM map of rows of interleaved RGB, with zeros around the image.

    Four maps are blurred: x, y, (x - y)² and xy. The third keeps float32 exact where the images agree.
    """
    u, f = np.uint64, np.float32  # unsigned indices let the loops run on vectors
    height, width = first.shape
    margin, total = 3 * _REACH, 0.0
    maps = np.empty((4, _STRIP + 2 * margin), np.float32)
    ring, blurred = np.empty((4, _TAPS, _STRIP), np.float32), np.empty((4, _STRIP), np.float32)
    w0, w1, w2, w3, w4, w5 = window[0], window[1], window[2], window[3], window[4], window[5]
    for left in range(0, width, _STRIP):
        count = min(_STRIP, width - left)
        start, stop = max(left - margin, 0), min(left + count + margin, width)
        maps[:], ring[:] = 0, 0
        sums = np.zeros(count)
        for y in range(height + _REACH):
            if y == height:
                maps[:] = 0
            if y < height:
                xs, ys, at = first[y, start:stop], second[y, start:stop], start - left + margin
                m0, m1, m2, m3 = maps[0, at:], maps[1, at:], maps[2, at:], maps[3, at:]
                for i in range(len(xs)):
                    a, b = f(xs[i]), f(ys[i])
                    m0[i], m1[i], m2[i], m3[i] = a, b, (a - b) * (a - b), a * b
            for k in range(4):
                row, out = maps[k], ring[k, y % _TAPS]
                for i in range(count):
                    out[i] = (
                        w0 * (row[i] + row[u(i + 30)])
                        + w1 * (row[u(i + 3)] + row[u(i + 27)])
                        + w2 * (row[u(i + 6)] + row[u(i + 24)])
                        + w3 * (row[u(i + 9)] + row[u(i + 21)])
                        + w4 * (row[u(i + 12)] + row[u(i + 18)])
                        + w5 * row[u(i + 15)]
                    )
                rows, out = ring[k], blurred[k]
                r0, r1, r2, r3 = rows[y % 11], rows[(y + 1) % 11], rows[(y + 2) % 11], rows[(y + 3) % 11]
                r4, r5, r6, r7 = rows[(y + 4) % 11], rows[(y + 5) % 11], rows[(y + 6) % 11], rows[(y + 7) % 11]
                r8, r9, r10 = rows[(y + 8) % 11], rows[(y + 9) % 11], rows[(y + 10) % 11]
                for i in range(count):
                    outer = w0 * (r0[i] + r1[i]) + w1 * (r10[i] + r2[i]) + w2 * (r9[i] + r3[i])
                    out[i] = outer + w3 * (r8[i] + r4[i]) + w4 * (r7[i] + r5[i]) + w5 * r6[i]
            if y >= _REACH:
                m0, m1, m2, m3 = blurred[0], blurred[1], blurred[2], blurred[3]
                for i in range(count):
                    product, gap = f(2) * m0[i] * m1[i], (m0[i] - m1[i]) * (m0[i] - m1[i])
                    light, structure = product + f(2.55**2), f(2) * m3[i] - product + f(7.65**2)
                    sums[i] += light * structure / ((light + gap) * (structure + m2[i] - gap))
        total += sums.sum()
    return total
