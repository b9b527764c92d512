import dataclasses

import numpy as np
import pytest

from uavscenes import Bag, UsageError
from uavscenes.simulation import write_bag, write_release
from uavscenes.simulation.scenery import RAW_ID

from .helpers import run_folder


def height_above_surface(world, points):
    """Zero on the terrain and on the solids, positive in the air. Found without casting a ray."""
    planes = np.array([solid.planes() for solid in world.solids])
    outside = (np.einsum("spk,nk->nsp", planes[..., :3], points) - planes[..., 3]).max(axis=2).min(axis=1)
    return np.minimum(outside, points[:, 2] - world.ground_height(points[:, 0], points[:, 1]))


def test_rays_stop_at_the_first_surface(flight):
    random = np.random.default_rng(0)
    origins = np.column_stack([random.uniform(-150, 150, (1500, 2)), np.full(1500, 90)])
    directions = np.column_stack([random.uniform(-1, 1, (1500, 2)), -np.ones(1500)])
    hits = flight.world.cast(origins, directions)
    ends = origins + directions * hits.distance[:, None]
    assert np.abs(height_above_surface(flight.world, ends)).max() < 1e-3
    for back in (0.3, 1, 2, 4, 8):
        assert height_above_surface(flight.world, ends - back * directions).min() > 0
    assert {RAW_ID[name] for name in ("roof", "paved road", "green field", "river")} <= set(hits.ids)
    with pytest.raises(UsageError):
        flight.world.cast([0, 0, 80], [[1, 0, 0]])


def test_the_lidar_moves_during_its_sweep(flight):
    sweep = flight.sweep(0)
    times = flight.scan_stamps[0] + sweep.slots["offset_time"][sweep.slots["x"] != 0].astype(np.int64)
    poses = flight.world_from_camera(times) @ flight.camera_from_lidar.matrix
    moving = np.einsum("nij,nj->ni", poses[:, :3, :3], sweep.points) + poses[:, :3, 3]
    frozen = sweep.points @ poses[0, :3, :3].T + poses[0, :3, 3]
    assert np.abs(height_above_surface(flight.world, moving)).max() < 0.002
    assert 0.5 < np.linalg.norm(moving - frozen, axis=1).max() < 1.2
    assert 0.3 < len(sweep.points) / len(sweep.slots) < 0.37


def test_traversals_repeat_the_route(flight):
    again = dataclasses.replace(flight, traversal=1)
    first, second = (each.world_from_camera(each.image_stamps)[:, :3, 3] for each in (flight, again))
    assert 0.5 < np.linalg.norm(first - second, axis=1).max() < 10
    assert again.image_stamps[0] > flight.image_stamps[-1]
    assert np.array_equal(dataclasses.replace(flight).picture(2).image, flight.picture(2).image)


def test_output_says_it_is_synthetic_and_replaces_nothing(flight, release, bag):
    assert "Synthetic" in (run_folder(release) / "SYNTHETIC.txt").read_text()
    with Bag(bag) as recording:
        assert "/synthetic" in recording.topics
    for write, path in ((write_release, release), (write_bag, bag)):
        with pytest.raises(UsageError, match="overwrite"):
            write(flight, path)
