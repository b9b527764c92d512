"""How far each pixel of a window stands out from its rim, and the blob that this makes at a point.

The measure is the minimum barrier distance: the least range of colour along any path from the rim. A wall, a horizon
or a branch reaches the rim by a path of its own colour, so it does not stand out, however strong its edge.
"""

import numpy as np

from ..arrays import Bool, Float32, Float64, Int64, UInt8
from ..jit import kernel

# Shares of the blob's peak, and the least level that is not rounding noise.
_LEVELS, _FAINTEST = 0.62 * 0.7 ** np.arange(8), 1.5


@kernel
def barrier_distances(pixels: UInt8, is_rim: Bool) -> Float32:
    """From four diagonal sweeps. `is_rim` is for left, top, right and bottom: the image's own border is not one."""
    height, width = pixels.shape[:2]
    u, stride = np.uint64, width + 2
    # A margin that no path leads through spares the checks at the edges.
    cost = np.full((height + 2, stride), 1 << 30, np.int32)
    low, high = np.zeros((cost.size, 4), np.uint8), np.zeros((cost.size, 4), np.uint8)
    for y in range(height):
        for x in range(width):
            if (is_rim[0] and x == 0) or (is_rim[1] and y == 0) or (is_rim[2] and x == width - 1):
                cost[y + 1, x + 1] = 0
            if is_rim[3] and y == height - 1:
                cost[y + 1, x + 1] = 0
            for channel in range(3):
                at = u((y + 1) * stride + x + 1)
                low[at, channel] = high[at, channel] = pixels[u(y), u(x), channel]
    costs = cost.ravel()
    for down, across in ((1, 1), (-1, -1), (1, -1), (-1, 1)):
        for row in range(height):
            y = row if down > 0 else height - 1 - row
            for column in range(width):
                x = column if across > 0 else width - 1 - column
                at = u((y + 1) * stride + x + 1)
                for step in (across, down * stride):
                    before = u(np.int64(at) - step)
                    if costs[before] >= costs[at]:
                        continue
                    squares = np.int64(0)
                    for channel in range(3):
                        value = pixels[u(y), u(x), channel]
                        span = np.int64(max(high[before, channel], value)) - np.int64(min(low[before, channel], value))
                        squares += span * span
                    if squares < costs[at]:
                        costs[at] = squares
                        for channel in range(3):
                            value = pixels[u(y), u(x), channel]
                            high[at, channel] = max(high[before, channel], value)
                            low[at, channel] = min(low[before, channel], value)
    return np.sqrt(cost[1:-1, 1:-1].astype(np.float32) / np.float32(3))


@kernel
def blobs(distances: Float32, dilated: Float32, squares: Float64, seed: Int64, is_rim: Bool) -> Float64:
    """What connects to the `seed` box at each of the falling levels, bridging the gaps that `dilated` fills.

    A row is left, top, right, bottom; the level and the peak; the RMS distance inside and around it; the share of its
    box that the level before had; and whether it reaches the rim. `squares` is the integral image of the squares.
    """
    height, width = distances.shape
    found, count = np.zeros((len(_LEVELS), 10)), 0
    seen, queue, queued = np.zeros((height, width), np.bool_), np.empty((height * width, 2), np.int64), 0
    for y in range(seed[1], seed[3]):
        for x in range(seed[0], seed[2]):
            seen[y, x], queue[queued, 0], queue[queued, 1], queued = True, y, x, queued + 1
    peak, spread = distances[seed[1] : seed[3], seed[0] : seed[2]].max(), np.zeros(len(queue), np.bool_)
    left, top, right, bottom, last_area = width, height, 0, 0, 0

    def energy(margin: int) -> tuple[float, int]:
        x0, y0, x1, y1 = max(left - margin, 0), max(top - margin, 0), min(right + margin, width), bottom + margin
        y1 = min(y1, height)
        return squares[y1, x1] - squares[y0, x1] - squares[y1, x0] + squares[y0, x0], (x1 - x0) * (y1 - y0)

    for level in peak * _LEVELS:
        if level < _FAINTEST:
            break
        at = 0
        while at < queued:
            y, x = queue[at, 0], queue[at, 1]
            if distances[y, x] > level:
                left, top, right, bottom = min(left, x), min(top, y), max(right, x + 1), max(bottom, y + 1)
            if not spread[at] and dilated[y, x] > level:
                spread[at] = True
                for row, column in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                    if 0 <= row < height and 0 <= column < width and not seen[row, column]:
                        seen[row, column], queue[queued, 0], queue[queued, 1], queued = True, row, column, queued + 1
            at += 1
        inside, area = energy(0)
        (near, near_area), (far, far_area) = energy(1), energy(max(2, round(0.3 * area**0.5)))
        around, steadiness = max(far - near, 0.0) / max(far_area - near_area, 1), last_area / area if count else 0.5
        rims = (is_rim[0] & (left <= 1)) + (is_rim[1] & (top <= 1))
        rims += (is_rim[2] & (right >= width - 1)) + (is_rim[3] & (bottom >= height - 1))
        found[count, :4] = left, top, right, bottom
        found[count, 4:] = level, 1.0 * peak, (inside / area) ** 0.5, around**0.5, steadiness, 1.0 * (rims > 0)
        count, last_area = count + 1, area
        if rims > 1:
            break
    return found[:count]
