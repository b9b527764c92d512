"""Rays into triangles, with Open3D."""

import functools

import numpy as np

from ..arrays import Array, Float32, Float64
from ..geometry.camera import Camera
from ..geometry.pose import Pose
from ..jit import kernel
from ..lazy import from_extra
from .surface import Surface

_RAYS_AT_ONCE = 1 << 16  # their results stay in the processor's cache
_ADVICE = "On Debian or Ubuntu it also needs: apt install libegl1 libgl1 libusb-1.0-0"


class MeshCaster:
    def __init__(self, surfaces: list[Surface], threads: int) -> None:
        open3d = from_extra("open3d", "maps", _ADVICE)
        self._tensor, self._threads = open3d.core.Tensor.from_numpy, threads
        self._surfaces, self._centre = surfaces, surfaces[0].centre
        self._scene = open3d.t.geometry.RaycastingScene(threads)
        for surface in surfaces:
            vertices = surface.vertices + (surface.centre - self._centre).astype(np.float32)
            self._scene.add_triangles(self._tensor(vertices), self._tensor(surface.triangles))

    def render(self, camera: Camera, world_from_camera: Pose, labels: list[tuple[Array, bool]], out: Array) -> Float32:
        """Each pixel's depth, or 0. With each surface's `labels`, those of the pixels that hit go into `out`."""
        directions, blind = _directions(camera)
        depths, start = np.empty(len(directions), np.float32), world_from_camera.translation - self._centre
        rays = np.empty((min(_RAYS_AT_ONCE, len(directions)), 6), np.float32)
        for first in range(0, len(directions), _RAYS_AT_ONCE):
            band = np.s_[first : first + _RAYS_AT_ONCE]
            count = _aim(directions[band], world_from_camera.matrix, start, rays)
            hits = self._scene.cast_rays(self._tensor(rays[:count]), self._threads)
            # A direction's z is 1, so a hit's distance is its depth.
            depths[band] = hits["t_hit"].numpy()
            if labels:
                found = [hits[name].numpy() for name in ("geometry_ids", "primitive_ids", "primitive_uvs")]
                for number, (surface, (values, of_faces)) in enumerate(zip(self._surfaces, labels, strict=True)):
                    _look_up(number, found[0], found[1], found[2], surface.triangles, values, of_faces, out[band])
        depths[blind] = 0
        depths[depths == np.inf] = 0
        return depths


@functools.lru_cache(2)
def _directions(camera: Camera) -> tuple[Float32, Array]:
    """Each pixel's x and y at a z of 1, and the pixels that have no ray."""
    directions = camera.pixel_rays()[:, :2].astype(np.float32)
    directions[blind := np.flatnonzero(np.isnan(directions[:, 0]))] = 0
    return directions, blind


@kernel
def _aim(directions: Float32, pose: Float64, start: Float64, rays: Float32) -> int:
    for i in range(len(directions)):
        for axis in range(3):
            rays[i, axis] = start[axis]
            rays[i, 3 + axis] = pose[axis, 0] * directions[i, 0] + pose[axis, 1] * directions[i, 1] + pose[axis, 2]
    return len(directions)


@kernel
def _look_up(
    surface: int,
    surfaces: Array,
    faces: Array,
    uv: Float32,
    triangles: Array,
    labels: Array,
    of_faces: bool,
    out: Array,
) -> None:
    """The label of each face that is hit, or of its nearest corner."""
    for i in range(len(faces)):
        if surfaces[i] == surface:
            u, v = uv[i, 0], uv[i, 1]
            corner = 0 if 1 - u - v >= max(u, v) else 1 if u >= v else 2
            out[i] = labels[faces[i]] if of_faces else labels[triangles[faces[i], corner]]
