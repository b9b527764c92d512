"""A 3D map that can be rendered into a camera."""

import threading
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Float32, Float64
from ..errors import MissingDataError, UsageError
from ..files import StrPath
from ..formats.classes import IGNORE
from ..geometry.camera import Camera
from ..geometry.geodesy import EnuOrigin
from ..geometry.pose import Pose, checked_poses
from ..release.sequence import Sequence
from .finding import MapFiles, map_at, map_for
from .mesh import MeshCaster
from .splats import Splatter
from .surface import Surface, read_surface

_LOADING = threading.RLock()


class SceneMap:
    """A mesh or a point cloud, in the poses' frame. It is read when it is first rendered.

    `source` is a PLY or a text file of points, several such files, or a map's folder or zip. `field` names the
    column of labels, if it has no usual name. `threads` limits the ray caster; 0 is all cores.
    """

    def __init__(
        self, source: StrPath | Iterable[StrPath] | MapFiles, *, field: str | None = None, threads: int = 0
    ) -> None:
        self.files = source if isinstance(source, MapFiles) else map_at(source)
        self._field, self._threads = field, threads
        self._loaded: dict[str, Any] = {}

    @classmethod
    def of(cls, sequence: Sequence, **options: Any) -> Self:
        """The map that a run's poses belong to, from under its root."""
        return cls(map_for(sequence.name, sequence.run.root), **options)

    def __repr__(self) -> str:
        return f"SceneMap({self.files.name!r})"

    def __getstate__(self) -> dict[str, Any]:
        """Another process reads the files itself."""
        return vars(self) | {"_loaded": {}}

    @property
    def origin(self) -> EnuOrigin | None:
        """From `metadata.xml`, or for one of the release's maps from its name."""
        return self.files.origin

    def to_geodetic(self, points: ArrayLike) -> Float64:
        """Latitude, longitude and height of N x 3 points."""
        return self._known_origin().to_geodetic(points)

    def from_geodetic(self, positions: ArrayLike) -> Float64:
        """N x 3 points, from latitude, longitude and height."""
        return self._known_origin().from_geodetic(positions)

    def depth(self, camera: Camera, world_from_camera: Pose | ArrayLike) -> Float32:
        """H x W metres along the optical axis, through the camera's distortion; 0 where the map has nothing."""
        return self._render(camera, world_from_camera, [], np.empty(0))

    def labels(self, camera: Camera, world_from_camera: Pose | ArrayLike) -> Array:
        """H x W labels of the nearest surface, as they are in the file; 255 where the map has nothing."""
        labels = self._labels()
        found = np.empty((camera.height, camera.width), np.result_type(*(values for values, _ in labels)))
        found[self._render(camera, world_from_camera, labels, found.ravel()) == 0] = IGNORE
        return found

    def label_values(self) -> list[int]:
        """The labels that occur."""
        return np.unique(np.concatenate([np.unique(values) for values, _ in self._labels()])).tolist()

    def load(self) -> None:
        """Read the files and prepare for rendering, now."""
        self._once(self._make_renderer)

    def _render(self, camera: Camera, pose: Pose | ArrayLike, labels: list[tuple[Array, bool]], out: Array) -> Float32:
        if len(matrices := checked_poses(pose)) != 1:  # type: ignore[arg-type]
            raise UsageError(f"expected one pose; got {len(matrices)}")
        renderer: MeshCaster | Splatter = self._once(self._make_renderer)
        return renderer.render(camera, Pose(matrices[0]), labels, out).reshape(camera.height, camera.width)

    def _labels(self) -> list[tuple[Array, bool]]:
        labels: list[tuple[Array, bool]] = self._once(self._find_labels)
        return labels

    def _find_labels(self) -> list[tuple[Array, bool]]:
        return [surface.labels(self._field) for surface in self._once(self._read_surfaces)]

    def _read_surfaces(self) -> list[Surface]:
        surfaces = list(map(read_surface, self.files.surface))
        if len({bool(len(surface.triangles)) for surface in surfaces}) > 1:
            cloud = next(surface.source for surface in surfaces if not len(surface.triangles))
            raise UsageError(f"{cloud} has no faces, and the map's other files have. Give meshes or clouds, not both.")
        return surfaces

    def _make_renderer(self) -> MeshCaster | Splatter:
        surfaces = self._once(self._read_surfaces)
        return MeshCaster(surfaces, self._threads) if len(surfaces[0].triangles) else Splatter(surfaces)

    def _once(self, make: Any) -> Any:
        with _LOADING:
            if make.__name__ not in self._loaded:
                self._loaded[make.__name__] = make()
            return self._loaded[make.__name__]

    def _known_origin(self) -> EnuOrigin:
        if (origin := self.origin) is None:
            raise MissingDataError(f"{self.files.name}: no metadata.xml beside it gives an east-north-up origin")
        return origin
