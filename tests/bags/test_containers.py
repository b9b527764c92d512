import io
import pickle
import resource
import shutil
import sqlite3
import struct
import warnings
from functools import partial

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import IndexType

from uavscenes import Bag, FormatError, MissingDataError, UAVScenesWarning
from uavscenes.bags import kinds
from uavscenes.bags.parts import recordings

from ..helpers import contents, python
from .writing import PERIOD, START, Record, Ros, write_mcap, write_ros1, write_ros2

_RANDOM = np.random.default_rng(0)
# Several chunks of random bytes, with a topic that begins late.
RECORDS = [
    Record(
        START + i * PERIOD,
        "/late" if i >= 25 else "/early",
        "a/msg/B",
        b"\0\1" + _RANDOM.bytes(_RANDOM.integers(20, 120)),
    )
    for i in range(40)
]
EXPECTED = [(time, topic, data) for time, topic, _, data in RECORDS]
FILES = {
    "ros1": write_ros1,
    "ros1 lz4": partial(write_ros1, codec="LZ4"),
    "ros1 bz2": partial(write_ros1, codec="BZ2"),
    "mcap": write_mcap,
    "mcap lz4": partial(write_mcap, codec="LZ4"),
    "mcap zstd": partial(write_mcap, codec="ZSTD"),
    "mcap with no message index": partial(write_mcap, codec="ZSTD", index_types=IndexType.NONE),
    "mcap with no chunks": partial(write_mcap, use_chunking=False),
    "mcap with no summary": partial(write_mcap, repeat_channels=False, repeat_schemas=False, use_statistics=False),
}
FOLDERS = {
    f"{storage} {mode}": partial(write_ros2, storage=storage, mode=mode)
    for storage, mode in [
        ("MCAP", "STORAGE"),
        *((s, m) for s in ("SQLITE3", "MCAP") for m in (None, "FILE", "MESSAGE")),
    ]
}


def messages(path):
    with Bag(path) as bag:
        topics = [bag.records(topic) for topic in bag.topics]
        return sorted((int(r.record_times[i]), r.topic, bytes(r.data(i))) for r in topics for i in range(len(r)))


def recovered(path):
    with pytest.warns(UAVScenesWarning, match=path.name) as caught:
        found = messages(path)
    return found, " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("write", (FILES | FOLDERS).values(), ids=FILES | FOLDERS)
def test_every_container_gives_what_was_written(tmp_path, monkeypatch, write):
    monkeypatch.setenv("UAVSCENES_CACHE", str(tmp_path / "cache"))
    path = write(tmp_path / "a", RECORDS).rename(tmp_path / "a #1 é?")
    before = contents(tmp_path)
    assert messages(path) == EXPECTED
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", FILES)
def test_a_cut_recording_gives_up_every_whole_message(tmp_path, name):
    data, cut, most = FILES[name](tmp_path / "whole", RECORDS).read_bytes(), tmp_path / "cut.bag", 0
    for end in range(4117 if "ros1" in name else 40, len(data), 7):
        cut.write_bytes(data[:end])
        found, said = recovered(cut)
        assert found == EXPECTED[: len(found)] and len(found) >= most
        assert f"{len(found)} whole messages" in said or (len(found) == 40 and "every message" in said)
        most = len(found)
        if name in ("ros1", "mcap", "mcap with no chunks"):
            assert len(found) == sum(payload in data[:end] for _, _, payload in EXPECTED)
    assert most == 40 and cut.read_bytes() == data[:end]


def unindexed(data):
    at = data.index(b"index_pos=") + 10
    return data[:at] + bytes(8) + data[at + 8 : int.from_bytes(data[at : at + 8], "little")]


def test_a_killed_recorder_leaves_its_last_chunk_without_sizes(tmp_path):
    data = bytearray(unindexed(write_ros1(tmp_path / "whole", RECORDS).read_bytes()))
    at = data.rindex(b"size=") + 5
    data[at : at + 8] = bytes(8)
    (path := tmp_path / "a.bag.active").write_bytes(data[: data.index(EXPECTED[-1][2]) + 5])
    assert recovered(path)[0] == EXPECTED[:-1]


def test_junk_after_the_last_chunk(tmp_path):
    data, junk, path = write_ros1(tmp_path / "whole", RECORDS).read_bytes(), b"\7junk" * 99, tmp_path / "a.bag"
    at = data.index(b"index_pos=") + 10
    (index,) = struct.unpack_from("<Q", data, at)
    path.write_bytes(data[:at] + struct.pack("<Q", index + len(junk)) + data[at + 8 : index] + junk + data[index:])
    assert messages(path) == EXPECTED
    path.write_bytes(unindexed(data) + junk)
    found, said = recovered(path)
    assert found == EXPECTED and f"last {len(junk)} bytes" in said


@pytest.mark.parametrize("name", ["ros1", "ros1 lz4", "mcap", "mcap zstd", "mcap with no chunks"])
def test_damaged_bytes_raise_only_our_error(tmp_path, name):
    data, random, refused = FILES[name](tmp_path / "whole", RECORDS).read_bytes(), np.random.default_rng(0), 0
    for at in [*range(8, 90), *random.integers(4117 if "ros1" in name else 90, len(data), 700)]:
        (tmp_path / "bad").write_bytes(data[:at] + bytes([random.choice([0, 1, 127, 255])]) + data[at + 1 :])
        try:
            with warnings.catch_warnings(action="ignore"):
                found = messages(tmp_path / "bad")
        except FormatError:
            refused += 1
        else:
            if name in ("mcap", "mcap zstd"):  # they have checksums
                assert {data for _, _, data in found} <= {data for _, _, data in EXPECTED}
    assert refused


@pytest.mark.parametrize("name", ["ros1", "ros1 lz4", "mcap", "mcap zstd"])
@pytest.mark.parametrize("end", [None, -20])
def test_a_hole_in_the_middle_costs_only_its_chunks(tmp_path, name, end):
    path = FILES[name](tmp_path / "hole.bag", RECORDS)
    data = path.read_bytes()
    if "ros1" in name:
        start = data.index(b"op=\5", data.index(b"op=\5") + 1) - 8
    else:
        start = make_reader(io.BytesIO(data)).get_summary().chunk_indexes[1].chunk_start_offset
    path.write_bytes(data[:start] + bytes(40) + data[start + 40 : end])
    found, said = recovered(path)
    assert 25 < len(found) < 40 and set(found) < set(EXPECTED) and found[-1] == EXPECTED[-1] and "lost" in said


def test_a_killed_ros2_recorder_leaves_a_log_and_no_metadata(tmp_path):
    (file,) = write_ros2(tmp_path / "live", RECORDS[:20]).glob("*.db3")
    database = sqlite3.connect(file)
    database.execute("PRAGMA journal_mode = WAL")
    with database:
        rows = [(record.time, record.data) for record in RECORDS[20:25]]
        database.executemany("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", rows)
    killed = shutil.copytree(file.parent, tmp_path / "killed", ignore=shutil.ignore_patterns("*.yaml"))
    database.close()
    before = contents(killed)
    assert messages(killed) == EXPECTED[:25] and contents(killed) == before
    for log in (b"", b"no frames" * 9):
        next(killed.glob("*-wal")).write_bytes(log)
        before = contents(killed)
        assert messages(killed) == EXPECTED[:20] and contents(killed) == before


def test_a_cut_database(tmp_path):
    records = [record._replace(data=record.data * 200) for record in RECORDS]
    (file,) = write_ros2(tmp_path / "bag", records).glob("*.db3")
    data = file.read_bytes()
    file.write_bytes(data[: -20 * 4096])
    found, _ = recovered(file)
    assert len(found) > 25 and found == [(time, topic, data) for time, topic, _, data in records[: len(found)]]
    file.write_bytes(data[:-100])
    with pytest.raises(FormatError, match=r"\.db3: the database is .*cut short"):
        Bag(file)


@pytest.mark.parametrize("name", ["ros1", "mcap", "mcap with no chunks"])
def test_zeros_after_a_power_loss_do_not_complete_a_message(tmp_path, name):
    path = FILES[name](tmp_path / "a.bag", RECORDS)
    data = path.read_bytes()
    path.write_bytes(data[: data.index(RECORDS[30].data) + 9] + bytes(100_000))
    assert recovered(path)[0] == EXPECTED[:30]


def test_a_killed_readers_unpacked_copy_is_cleared_and_a_live_ones_is_not(tmp_path, monkeypatch):
    monkeypatch.setenv("UAVSCENES_CACHE", str(cache := tmp_path / "cache"))
    path = write_ros2(tmp_path / "bag", RECORDS, "MCAP", "FILE")
    python("-c", "import os, sys, uavscenes; bag = uavscenes.Bag(sys.argv[1]); os._exit(1)", path)
    assert any(contents(cache).values())
    with Bag(path) as live:
        assert messages(path) == EXPECTED and live.records("/late").data(0) == RECORDS[25].data
    assert not any(contents(cache).values())


def test_parts_are_one_recording_in_any_order(tmp_path):
    names = [f"flight_2022-07-18-12-00-0{n}_{n + 9}.bag" for n in range(3)]
    parts = [write_ros1(tmp_path / name, RECORDS[15 * n : 15 * n + 15]) for n, name in enumerate(names)]
    assert messages(parts[::-1]) == messages(tmp_path) == EXPECTED
    assert recordings(parts[::-1]) == [("flight", parts)]
    assert recordings(tmp_path) == [(tmp_path.name, [tmp_path])]
    (active := tmp_path / "flight_12.bag.active").write_bytes(parts[0].read_bytes()[:4200])
    assert recordings([*parts, active]) == [("flight", [*parts, active])]
    active.unlink()
    later = write_ros1(tmp_path / "flight_12.bag", [record._replace(time=record.time + 10**12) for record in RECORDS])
    copy = shutil.copy(later, tmp_path / "copy.bag")
    assert sorted(recordings(tmp_path)) == [("copy", [copy]), ("flight", parts), ("flight_12", [later])]


def test_a_missing_or_empty_part_is_a_loss(real_data, tmp_path):
    folder = shutil.copytree(real_data / "bags" / "ros2_split_mcap", tmp_path / "split", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    (folder / "wbag_1.mcap").unlink()
    (folder / "wbag_4.mcap").write_bytes(b"")
    found, said = recovered(folder)
    assert 3000 < len(found) < 4000 and "wbag_1.mcap" in said and "wbag_4.mcap" in said


def test_more_parts_than_a_process_may_hold_open(tmp_path):
    records = [RECORDS[0]._replace(time=START + n) for n in range(400)]
    for n, record in enumerate(records):
        write_mcap(tmp_path / f"part_{n}.mcap", [record])
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        assert len(messages(tmp_path)) == 400
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"", "empty"), (b"\n<!DOCTYPE html>\n<p>", "HTML"), (b"PK\3\4", "not a ROS"), (b"#ROSBAG V2.0\n12", "cut short")],
)
def test_what_is_no_bag_gets_one_line(tmp_path, content, reason):
    (path := tmp_path / "a.bag").write_bytes(content)
    with pytest.raises(FormatError, match=rf"\A{path}: .*{reason}.*\Z"):
        Bag(path)
    with pytest.raises(MissingDataError, match=r"typo\.bag"):
        Bag(tmp_path / "typo.bag")


@pytest.mark.parametrize("codec", ["ZSTD", "LZ4"])
def test_stamps_are_found_deep_in_large_chunks(tmp_path, codec):
    ros, random = Ros("cdr"), np.random.default_rng(0)
    images = [ros.compressed(START + i, random.bytes(random.integers(100_000, 900_000))) for i in range(12)]
    path = write_mcap(tmp_path / "a.mcap", [ros.record(1, "/cam", image) for image in images], "cdr", codec, 2**20)
    for position in range(12):
        with Bag(path) as bag:
            assert bag.stream(kinds.IMAGES).stamp(position) == START + position


@pytest.mark.parametrize("name", [*FILES, *FOLDERS])
def test_a_pickled_copy_reads_and_closes_by_itself(name, tmp_path):
    with Bag((FILES | FOLDERS)[name](tmp_path / "recording", RECORDS)) as bag:
        first = bytes(bag.records("/early").data(0))
        with pickle.loads(pickle.dumps(bag)) as copy:
            assert bytes(copy.records("/late").data(0)) == RECORDS[25][3]
        assert bytes(bag.records("/early").data(0)) == first == RECORDS[0][3]
