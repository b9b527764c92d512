"""OpenCV's distortion model, there and back. A `lens` is fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6."""

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial import Polynomial

from ..arrays import Array, Float64
from ..jit import kernel

_NEWTON_STEPS = 30


@lru_cache(256)  # each crop of an image has its own camera, with the same lens
def fold_radius(k1: float, k2: float, k3: float, k4: float = 0, k5: float = 0, k6: float = 0) -> float:
    above, below = Polynomial([1, k1, k2, k3]), Polynomial([1, k4, k5, k6])
    # The slope of r above(r²) / below(r²), as a polynomial in r², times below².
    slope = above * below + Polynomial([0, 2]) * (above.deriv() * below - above * below.deriv())
    roots = np.concatenate([slope.trim(1e-14).roots(), below.trim(1e-14).roots()])
    squares = roots.real[(np.abs(roots.imag) < 1e-9) & (roots.real > 0)]
    return math.sqrt(squares.min(initial=math.inf))


@kernel
def project(points: Array, m: Float64, lens: Float64, fold_squared: float, out: Float64) -> None:
    fx, fy, cx, cy, k1, k2, p1, p2, k3, k4, k5, k6 = lens
    for i in range(len(points)):
        px, py, pz = points[i, 0], points[i, 1], points[i, 2]
        z = m[2, 0] * px + m[2, 1] * py + m[2, 2] * pz + m[2, 3]
        scale = 1 / z
        x = (m[0, 0] * px + m[0, 1] * py + m[0, 2] * pz + m[0, 3]) * scale
        y = (m[1, 0] * px + m[1, 1] * py + m[1, 2] * pz + m[1, 3]) * scale
        r2 = x * x + y * y
        if z > 0 and r2 < fold_squared:
            radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
            out[i, 0] = fx * (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)) + cx
            out[i, 1] = fy * (y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y) + cy
        else:
            out[i, 0] = out[i, 1] = np.nan
        out[i, 2] = z


@kernel
def unproject(pixels: Float64, lens: Float64, fold: float, out: Float64) -> None:
    """By Newton's method. OpenCV's fixed-point iteration fails in these lenses' corners."""
    fx, fy, cx, cy, k1, k2, p1, p2, k3, k4, k5, k6 = lens
    for i in range(len(pixels)):
        u, v = (pixels[i, 0] - cx) / fx, (pixels[i, 1] - cy) / fy
        inside = min(1.0, 0.9 * fold / max(math.sqrt(u * u + v * v), 1e-12))
        x, y = u * inside, v * inside
        out[i, 0] = out[i, 1] = out[i, 2] = np.nan
        for _ in range(_NEWTON_STEPS):
            r2 = x * x + y * y
            below = 1 / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
            radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) * below
            miss_x = u - (x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x))
            miss_y = v - (y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y)
            if abs(miss_x * fx) < 1e-7 and abs(miss_y * fy) < 1e-7:
                out[i, 0], out[i, 1], out[i, 2] = x, y, 1
                break
            slope = 2 * (k1 + r2 * (2 * k2 + 3 * r2 * k3) - radial * (k4 + r2 * (2 * k5 + 3 * r2 * k6))) * below
            a = radial + slope * x * x + 2 * p1 * y + 6 * p2 * x
            b = slope * x * y + 2 * p1 * x + 2 * p2 * y
            d = radial + slope * y * y + 6 * p1 * y + 2 * p2 * x
            scale = 1 / (a * d - b * b)
            dx, dy = (d * miss_x - b * miss_y) * scale, (a * miss_y - b * miss_x) * scale
            # Never step more than most of the way to the fold.
            leaves = (x + dx) ** 2 + (y + dy) ** 2 >= fold * fold
            share = 0.75 * (fold - math.sqrt(r2)) / math.sqrt(dx * dx + dy * dy) if leaves else 1.0
            x, y = x + share * dx, y + share * dy
