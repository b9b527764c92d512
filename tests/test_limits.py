"""Files past the stated limits are refused by name, before their memory is set aside."""

import struct
import tracemalloc
import zipfile
import zlib

import numpy as np
import pytest

from uavscenes import Bag, FormatError, UAVScenes
from uavscenes.bags.messages.livox import POINT
from uavscenes.formats.limits import MAX_BYTES, MAX_POINTS
from uavscenes.simulation import bag as ros

from .helpers import files


def refused(read, path, cause, megabytes=5):
    tracemalloc.start()
    try:
        with pytest.raises(FormatError, match=cause) as caught:
            read()
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6 and path.name in str(caught.value)
    finally:
        tracemalloc.stop()


def test_images_and_masks(tree):
    jpeg = bytearray((image := files(tree, "CAM")[1]).read_bytes())
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60_000, 60_000)
    image.write_bytes(jpeg)
    png = bytearray((mask := files(tree, "CAM_label_id")[2]).read_bytes())
    struct.pack_into(">II", png, 16, 100_000, 100_000)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    mask.write_bytes(png)
    run = UAVScenes(tree)["AMtown01"]
    refused(run[1].image, image, "60000 x 60000 pixels")
    refused(run[2].mask, mask, "100000 x 100000 pixels")


def test_scans_and_labels(tree):
    (scan, array, huge, *_), labels = files(tree, "LIDAR"), files(tree, "LIDAR_label_id")[0]
    scan.write_bytes(b"1 2 3\n" * (MAX_POINTS + 1))
    labels.write_bytes(b"1\n" * (MAX_POINTS + 1))
    np.save(array := array.rename(array.with_suffix(".npy")), np.zeros((MAX_POINTS + 1, 3), np.int8))
    with huge.open("wb") as sparse:
        sparse.truncate(MAX_BYTES + 1)
    run = UAVScenes(tree)["AMtown01"]
    for read, path in ((run[0].points, scan), (run[0].point_labels, labels), (run[1].points, array)):
        refused(read, path, "10,000,001 points", path.stat().st_size / 1e6 + 5)
    refused(run[2].points, huge, "1,073,741,825 bytes")


def test_zip_members(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "run.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("interval1_a/interval1_LIDAR/image1.5_lidar1.5.txt", "1 2 3\n")
        archive.infolist()[0].file_size = 50 * MAX_BYTES
    refused(UAVScenes(path)["a"][0].points, path, "the member claims 53,687,091,200 bytes")


def test_messages(flight, tmp_path, monkeypatch):
    """With the limits lowered, since a bag past the real ones takes long to write."""
    records = [[ros.scan_record(int(stamp), np.ones(50_000, POINT)) for stamp in flight.scan_stamps[:2]]]
    with Bag(path := ros.write_records(tmp_path / "large.bag", *records)) as bag:
        monkeypatch.setattr("uavscenes.formats.limits.MAX_POINTS", 49_999)
        refused(lambda: next(bag.scans()), path, "50,000 points")
        monkeypatch.setattr("uavscenes.formats.limits.MAX_BYTES", 900_000)
        refused(lambda: next(bag.scans()), path, "a message claims", 0.5)
