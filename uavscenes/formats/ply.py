"""PLY point clouds."""

import numpy as np

from ..arrays import Array, Float32, UInt8

_VERTEX = np.dtype([("position", "<f4", 3), ("colour", "u1", 3), ("label", "<i4")])
_HEADER = """\
ply
format binary_little_endian 1.0
element vertex {count}
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
property int label
end_header
"""


def encode_labelled_cloud(points: Float32, colours: UInt8, labels: Array) -> bytes:
    vertices = np.empty(len(points), _VERTEX)
    vertices["position"], vertices["colour"], vertices["label"] = points, colours, labels
    return _HEADER.format(count=len(points)).encode() + vertices.tobytes()
