"""Meshes and clouds rendered into a camera: closed forms, files as other programs save them, and a synthetic flight."""

import io
import os
import pickle
import time

import numpy as np
import open3d
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uavscenes import Camera, FormatError, MissingDataError, SceneMap, UAVScenes, UsageError
from uavscenes.formats import cloud_text, ply
from uavscenes.simulation import write_map

from .helpers import zip_tree

LENS = Camera(100, 101, 61, 48, 120, 100, (-0.12, 0.11, 0.002, 0.001, -0.06))
DOWN = np.diag([1.0, -1, -1, 1]) + np.pad([[0], [0], [50]], ((0, 1), (3, 0)))
SQUARE = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], float)
HALVES = np.array([(0, 1, 2), (0, 2, 3)])


def roof_over_ground(offset=0):
    """A roof of 10 m, 10 m above ground of 100 m."""
    vertices = np.vstack([SQUARE * 50, SQUARE * 5 + (0, 0, 10)]) + offset
    return vertices, np.vstack([HALVES, HALVES + 4]), np.array([13, 13, 1, 1])


def expected(margin=0.0):
    """Labels and depths of that scene, and the pixels more than `margin` from the roof's edge."""
    reach = np.abs(LENS.pixel_rays()[:, :2] * 40).max(axis=1).reshape(100, 120)
    return np.where(reach < 5, 1, 13), np.where(reach < 5, 40, 50), np.abs(reach - 5) > margin


def strewn(count=60_000):
    """Also under the roof, where no camera sees."""
    random = np.random.default_rng(0)
    ground, roof = random.uniform(-50, 50, (count, 3)), random.uniform(-5, 5, (count // 100, 3))
    ground[:, 2], roof[:, 2] = 0, 10
    return np.vstack([ground, roof]).round(3), np.repeat([13, 1], [len(ground), len(roof)])


@pytest.mark.parametrize("offset", [(0, 0, 0), (512_345.6, 4_412_345.7, 1200)])
def test_a_mesh_through_a_distorting_lens(offset, tmp_path):
    (path := tmp_path / "a map.ply").write_bytes(ply.encode_mesh(*roof_over_ground(offset)))
    pose, (labels, depths, clear) = DOWN + np.pad(np.c_[list(offset)], ((0, 1), (3, 0))), expected(1e-3)
    scene = pickle.loads(pickle.dumps(SceneMap(path)))
    assert (found := scene.depth(LENS, pose)).dtype == np.float32 and np.abs(found - depths)[clear].max() < 1e-3
    assert np.array_equal(scene.labels(LENS, pose)[clear], labels[clear])
    pose[0, 3] += 60
    assert np.array_equal(nothing := scene.depth(LENS, pose) == 0, scene.labels(LENS, pose) == 255)
    assert nothing[:, -1].all() and not nothing[:, 0].any()


def test_pixels_past_the_lens_fold_see_nothing(tmp_path):
    (path := tmp_path / "map.ply").write_bytes(ply.encode_mesh(SQUARE * 500, HALVES, np.ones(2)))
    depth = SceneMap(path).depth(Camera(40, 40, 60, 50, 120, 100, (-0.3, 0, 0, 0)), DOWN)
    assert depth[0, 0] == 0 and depth[50, 60] == pytest.approx(50)


@pytest.mark.parametrize("as_text", [True, False])
def test_blocks_that_open3d_wrote(as_text, tmp_path):
    vertices, triangles, _ = roof_over_ground()
    for name, rows in (("Block0", triangles[:2]), ("Block1", triangles[2:])):
        (folder := tmp_path / "HKisland" / "terra_ply" / name).mkdir(parents=True)
        mesh = open3d.geometry.TriangleMesh(
            *(open3d.utility.Vector3dVector(vertices), open3d.utility.Vector3iVector(rows))
        )
        open3d.io.write_triangle_mesh(str(folder / f"{name}.ply"), mesh, write_ascii=as_text)
    scene, (_, depths, clear) = SceneMap(tmp_path / "HKisland"), expected(1e-3)
    assert np.abs(scene.depth(LENS, DOWN) - depths)[clear].max() < 1e-3
    assert scene.origin == (22.205614324, 114.258679092, 95.401)
    with pytest.raises(UsageError, match=r"Block0\.ply: no column of labels"):
        scene.labels(LENS, DOWN)


def test_a_pixel_takes_the_label_of_its_triangles_nearest_corner(tmp_path):
    header = "ply\nformat ascii 1.0\nelement vertex 3\n" + "".join(
        f"property float {n}\n" for n in [*"xyz", "scalar_Label"]
    )
    faces = "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    (path := tmp_path / "map.ply").write_text(f"{header}{faces}-20 -20 0 1\n20 -20 0 2\n0 20 0 nan\n3 0 1 2\n")
    found = SceneMap(path).labels(LENS, DOWN)
    columns, rows = LENS.project([(-12, 15, 50), (12, 15, 50), (0, -10, 50), (20, -20, 50)]).astype(int).T
    assert list(found[rows, columns]) == [1, 2, 0, 255]


def test_a_cloud_hides_what_is_behind_it_and_stray_points_do_not(tmp_path):
    points, ids = strewn()
    points, ids = np.vstack([points, (10, 10, 30)]), np.append(ids, 4)
    (path := tmp_path / "cloud.ply").write_bytes(ply.encode_cloud(points, np.zeros((len(ids), 3), np.uint8), ids))
    scene, (labels, depths, clear) = SceneMap(path), expected(0.6)
    assert (scene.labels(LENS, DOWN) != labels)[clear].sum() < 10
    assert (np.abs(scene.depth(LENS, DOWN) - depths) > 1e-3)[clear].sum() < 10


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{} {} {} {}\n"),
        ("//X Y Z R G B Intensity Constant Nx Ny Nz\n6060\n", "{} {} {} 1 2 3 0.5 {}.000000 0 0 1\n"),
        ("\ufeff//X;Y;Z;Classification;Scalar field\r\n", "{};{};{};0;{}\r\n"),
        ("", "{} {} {} {}.000000 0.6 0 0.8\n"),
        ("x,y,z,label\n\n", "{}, {}, {}, {}\n"),
        ("# my cloud\r", "{}\t{}\t{}\t9\t9\t9\t{:e}\r"),
    ],
)
def test_clouds_as_text(header, row, tmp_path):
    points, ids = strewn(6000)
    (clean := tmp_path / "clean.ply").write_bytes(ply.encode_cloud(points, np.zeros((len(ids), 3), np.uint8), ids))
    rows = "".join(row.format(*point, label) for point, label in zip(points.tolist(), ids.tolist(), strict=True))
    (path := tmp_path / "é cloud.txt").write_bytes((header + (rows.replace(".", ",") if ";" in row else rows)).encode())
    assert np.array_equal(SceneMap(path).labels(LENS, DOWN), SceneMap(clean).labels(LENS, DOWN))


@given(st.lists(st.lists(st.floats(-1e7, 1e7), min_size=4, max_size=4), min_size=1), st.sampled_from(" ,;\t"))
def test_text_clouds_read_as_numpy_reads_them(rows, separator):
    np.savetxt(stream := io.BytesIO(), rows, "%.8f", separator)
    found = np.hstack([list(block.values()) for block in cloud_text.read_blocks(io.BytesIO(stream.getvalue()))]).T
    assert np.array_equal(found, np.loadtxt(io.BytesIO(stream.getvalue()), delimiter=separator, ndmin=2))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3 4\n1 2 3\n4 1 2 3 4\n", "line 2: expected 4 numbers.*found 3"),
        ("//X Y Z label\n1 2 3 4\n\n1 2 x 4", "line 4: expected a number, found 'x'"),
        ("3\n1 2 3 4\n", "announces 3 points, and has 1"),
        ("x y z label\n1 2 3 0.5\n", "label must hold whole numbers"),
        ("LASF\x00\x01", "line 1: expected a PLY file"),
        ("", "no points"),
    ],
)
def test_damaged_clouds(text, cause, tmp_path):
    (path := tmp_path / "cloud.txt").write_text(text)
    with pytest.raises(FormatError, match=rf"cloud\.txt: .*{cause}"):
        SceneMap(path).labels(LENS, DOWN)


def test_the_column_of_labels_is_never_guessed_between_two(tmp_path):
    (path := tmp_path / "cloud.txt").write_text("//X Y Z label class mine\n0 0 0 1 2 3\n")
    with pytest.raises(UsageError, match=r"several columns.*label, class"):
        SceneMap(path).label_values()
    assert SceneMap(path, field="Mine").label_values() == [3]


def test_text_is_parsed_once_until_it_changes(tmp_path, monkeypatch):
    points, ids = strewn(6000)
    np.savetxt(path := tmp_path / "cloud.txt", np.column_stack([points, ids]))
    time.sleep(0.05)  # a file that has only just changed is not kept
    first = SceneMap(path).labels(LENS, DOWN)
    with monkeypatch.context() as patch:
        patch.setattr(cloud_text, "read_blocks", None)
        assert np.array_equal(SceneMap(path).labels(LENS, DOWN), first)
    written = path.stat().st_mtime_ns
    np.savetxt(path, np.column_stack([points, ids + 1]))
    os.utime(path, ns=(written, written))
    time.sleep(0.05)
    assert SceneMap(path).label_values() == [2, 14]


def test_a_runs_map_is_found_with_its_place_on_the_earth(tree, flight, tmp_path):
    with pytest.raises(MissingDataError, match=r"no map for AMtown01.*download"):
        SceneMap.of(UAVScenes(tree)["AMtown01"])
    path = write_map(flight, tree, step=4)
    run = UAVScenes(zip_tree(tree, tmp_path / "zips"))["AMtown01"]
    steps = "+proj=pipeline +ellps=WGS84 +step +proj=cart +step +proj=topocentric +lat_0=40 +lon_0=45 +h_0=1100"
    for scene in (SceneMap.of(run), SceneMap(path)):
        places = scene.to_geodetic(positions := run.poses[:, :3, 3])
        local = pyproj.Transformer.from_pipeline(steps).transform(*places[:, [1, 0, 2]].T)
        assert np.abs(np.transpose(local) - positions).max() < 1e-4
        assert np.abs(scene.from_geodetic(run.rtk[:, :3]) - positions).max() < 0.05
        assert scene.depth(run.map_camera, run[0].world_from_camera).all()
