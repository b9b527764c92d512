"""A synthetic world as a labelled mesh."""

from pathlib import Path

import numpy as np

from ..arrays import Array, Float64
from ..files import StrPath, check_writable, write_atomic
from ..formats.map_metadata import encode_origin
from ..formats.ply import encode_mesh
from ..release import layout
from ..release.catalogue import VEHICLES, site_of
from .flight import ENU_ORIGIN, Flight
from .scenery import RAW_ID
from .solids import HALVES


def write_map(flight: Flight, root: StrPath, *, step: float = 0.25, overwrite: bool = False) -> Path:
    """Write what the flight sees as the release would keep its map, with a raw id for each face, and no vehicles."""
    path = Path(root) / layout.MAPS / site_of(flight.name) / layout.MAP_MESH
    check_writable(path, overwrite=overwrite)
    write_atomic(path.with_name(layout.MAP_METADATA), encode_origin(ENU_ORIGIN))
    write_atomic(path, encode_mesh(*labelled_mesh(flight, step)))
    return path


def labelled_mesh(flight: Flight, step: float) -> tuple[Float64, Array, Array]:
    """Vertices, triangles and their raw ids. The ground has two triangles in each square of `step` metres."""
    world, path, reach = flight.world, flight.world_from_camera(flight.image_stamps)[:, :2, 3], 1.4 * flight.altitude
    x, y = np.meshgrid(*(np.arange((axis.min() - reach) // 1, axis.max() + reach, step) for axis in path.T))
    numbers = np.arange(x.size, dtype=np.int32).reshape(x.shape)
    squares = np.stack([numbers[:-1, :-1], numbers[:-1, 1:], numbers[1:, 1:], numbers[1:, :-1]], axis=-1)
    vertices = [np.stack([x, y, world.ground_height(x, y)], axis=-1).reshape(-1, 3)]
    triangles = [squares[..., HALVES].reshape(-1, 3)]
    ids = [world.ground_ids(x[:-1, :-1] + step / 2, y[:-1, :-1] + step / 2).repeat(2)]
    for solid in (solid for solid in world.solids if solid.label not in VEHICLES):
        corners, faces = solid.mesh(world.ground_height(*solid.footprint().T).min() - 1)
        triangles.append((faces + sum(map(len, vertices))).astype(np.int32))
        vertices.append(corners)
        ids.append(np.full(len(faces), RAW_ID[solid.label], np.uint8))
    return np.concatenate(vertices), np.concatenate(triangles), np.concatenate(ids)
