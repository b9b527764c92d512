"""Every decoder of users' files, on damaged samples: it gives a result or one of our errors, and never another.

The compiled loops run under bounds checks. `UAVSCENES_FUZZ_ROUNDS` makes a longer run.
"""

import base64
import io
import json
import os
import random
import re
from functools import cache

import numpy as np
import pytest

from uavscenes import Camera, Pose, Scan, UAVScenesError
from uavscenes.formats import (
    calibration,
    classes,
    cloud_text,
    coco,
    colmap,
    colmap_model,
    depth_png,
    extraction,
    image,
    jpeg_crop,
    map_metadata,
    number_rows,
    ply,
    point_text,
    point_track,
    polygons,
    poses,
    rtk,
    scan_npy,
    tracks,
    tum,
    yolo,
)
from uavscenes.geometry.geodesy import EnuOrigin, GeoTrack

from .helpers import encoded

ROUNDS = int(os.environ.get("UAVSCENES_FUZZ_ROUNDS", 400))
WORDS = (
    b'nan|-inf|1e999|1e300|-1|0|0.5|99999999999999999999|4294967295|null|true|[]|{}|""|x|\xc3\xa9|\xff|\0|\r|\n|,|;|#| '
)
NUMBER = re.compile(rb"-?\d+(\.\d+)?")


def drawn(data):
    drawing = polygons.decode_drawing(data)
    polygons.draw_instances(
        drawing, polygons.instance_numbers(drawing.shapes, [1] * len(drawing.shapes)), *[(40, 30)] * 2
    )


@cache
def samples():
    noise = np.random.default_rng(0)
    points, stamps = noise.normal(0, 30, (9, 3)).astype(np.float32), 1_658_137_057_641_204_937 + np.arange(4) * 10**8
    lens, matrices = Camera(50, 50, 20, 15, 40, 30, (0.1, 0, 0, 0)), np.tile(np.eye(4), (4, 1, 1))
    jpeg = encoded(noise.integers(0, 256, (48, 64, 3), np.uint8), "JPEG")
    patch = base64.b64encode(encoded(np.eye(3, dtype=np.uint8))).decode()
    shapes = [
        {"label": "a", "shape_type": kind, "points": [[1, 2], [20, 9], [4, 25]], "group_id": 3, "mask": patch}
        for kind in ("polygon", "rectangle", "circle", "mask")
    ]
    text_mesh = b"ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z\n"
    text_mesh += b"element face 1\nproperty list uchar int vertex_indices\nend_header\n0 0 0\n1 0 0\n0 1.5 0\n3 0 1 2\n"
    detection = {"image_id": 1, "category_id": 1, "score": 0.5, "segmentation": [[1, 2, 20, 9, 4, 25]]}
    detections = [detection, detection | {"segmentation": {"size": [30, 40], "counts": [100, 50, 1050]}}]

    def model(decode, binary):
        return lambda data: decode(io.BytesIO(data), binary=binary)

    def mesh(data):
        return list(ply.checked_blocks(io.BytesIO(data)))

    return {
        "scan": (point_text.decode_scan, point_text.encode_scan(points)),
        "npy scan": (scan_npy.decode_scan, scan_npy.encode_scan(Scan(0, points))),
        "ids": (point_text.decode_ids, b"1\n13\n255\n0\n"),
        "colours": (point_text.decode_colours, b"1 2 3\n255 0 17\n"),
        "rows": (lambda data: number_rows.parse_rows([data], 4)[0], b"1,2.5,30,4\n-1,nan,1e3,123456789\n"),
        "boxes": (tracks.decode_boxes, b"1,2.5,30,4\n0\n5,6,7,8\n"),
        "attributes": (tracks.decode_attributes, b"1\n0\n" * 8 + b"2\n"),
        "points": (point_track.decode_point_track, b"frame,x,y,visible\n1,20.5,30,1\n2,0,0,0\n"),
        "yolo": (lambda data: yolo.decode_objects(data, 40, 30), b"0 0.5 0.5 0.1 0.2\n0 0.1 0.1 0.2 0.3 0.4 0.1\n"),
        "coco": (
            lambda data: [
                coco.as_rle(each.segmentation, 40, 30) for each in coco.decode_detections(data) if each.segmentation
            ],
            json.dumps(detections).encode(),
        ),
        "rtk": (rtk.decode_rtk, rtk.encode_rtk("a", GeoTrack.from_fixes(stamps, 40 + noise.random((4, 3))))),
        "tum": (tum.decode_tum, tum.encode_tum(stamps, matrices)),
        "poses": (poses.decode_poses, re.sub(rb"\s", b"", poses.encode_poses("a", stamps, matrices, lens))),
        "calibration": (
            lambda data: calibration.decode_calibration(data, "a").camera(width=40, height=30).rays([(0, 0)]),
            calibration.encode_calibration(lens, Pose(np.eye(4))),
        ),
        "classes": (
            classes.decode_classes,
            b'- {id: 0, name: a, color: [1, 2, 3]}\n- {id: 4, name: b, color: "#aabbcc"}\n',
        ),
        "extraction": (extraction.decode_extraction, extraction.encode_extraction(extraction.Extraction(5))),
        "jpeg": (lambda data: image.decode_rgb(data, 8), jpeg),
        "jpeg window": (lambda data: jpeg_crop.around(data, range(17, 30), range(20, 40)), jpeg),
        "depth": (depth_png.decode_centimetres, depth_png.encode_depth(np.abs(points))),
        "binary mesh": (mesh, ply.encode_mesh(points, np.arange(9).reshape(3, 3), np.ones(3))),
        "text mesh": (mesh, text_mesh),
        "text cloud": (
            lambda data: list(cloud_text.read_blocks(io.BytesIO(data))),
            b"//X Y Z a\n2\n1 2 3 4\n5 6.5 7 8\n",
        ),
        "metadata": (map_metadata.decode_origin, map_metadata.encode_origin(EnuOrigin(40.0, 45.0, 1100.0))),
        "polygons": (drawn, json.dumps({"shapes": shapes, "imageWidth": 80, "imageHeight": 60}).encode()),
        "cameras.bin": (model(colmap_model.read_cameras, True), colmap.encode_cameras(lens)),
        "images.bin": (model(colmap_model.read_views, True), colmap.encode_images("abcd", matrices)),
        "cameras.txt": (model(colmap_model.read_cameras, False), b"# a\n1 RADIAL 40 30 50 20 15 0.1 0.2\n"),
        "images.txt": (model(colmap_model.read_views, False), b"1 1 0 0 0 1 2 3 1 a.jpg\n1.5 2.5 -1\n" * 2),
    }


def damaged(sample, chance):
    data = bytearray(sample)
    for _ in range(chance.randint(1, 3)):
        start, word = chance.randrange(len(data) + 1), chance.choice(WORDS.split(b"|"))
        match chance.randrange(6), list(NUMBER.finditer(bytes(data))):
            case 0 | 1, [*numbers] if numbers:
                data[slice(*chance.choice(numbers).span())] = word
            case 2, _:
                data[start : start + chance.randrange(12)] = word
            case 3, _:
                data[start:start] = data[chance.randrange(start + 1) : start]
            case 4, _ if chance.random() < 0.3:
                del data[start:]
            case _:
                data[start : start + 1] = chance.randbytes(1)
    return bytes(data)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::uavscenes.errors.UAVScenesWarning")
@pytest.mark.parametrize("name", samples())
def test_damage_gives_only_our_errors(name):
    (decode, sample), chance, refused = samples()[name], random.Random(name), 0
    decode(bytes(sample))
    for _ in range(ROUNDS):
        data = damaged(sample, chance)
        try:
            refused += decode(data) is None
        except UAVScenesError:
            refused += 1
        except Exception as error:
            pytest.fail(f"{error!r} for {data!r}")
    assert refused, "the damage reaches the checks"
