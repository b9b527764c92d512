import numpy as np
import pytest
from rosbags.rosbag1 import Reader, Writer

from uavscenes import Bag, FormatError, MissingDataError, UAVScenesWarning
from uavscenes.bags.ros1 import Ros1File


def raw_messages(container):
    found = [
        (time, channel.topic, bytes(container.read(block, offset)))
        for number, channel in container.channels.items()
        for time, block, offset in container.locations(number).tolist()
    ]
    container.close()
    return sorted(found)


def rosbags_messages(path):
    with Reader(path) as reader:
        return sorted((time, connection.topic, bytes(data)) for connection, time, data in reader.messages())


def small_bag(path, codec):
    """Forty messages of random bytes in several chunks, with a topic that begins late."""
    writer, random = Writer(path), np.random.default_rng(0)
    writer.chunk_threshold = 700
    if codec:
        writer.set_compression(Writer.CompressionFormat[codec])
    with writer:
        options = {"msgtype": "a/msg/B", "msgdef": "not a definition", "md5sum": "0"}
        connection = writer.add_connection("/early", **options)
        for number in range(40):
            connection = writer.add_connection("/late", **options) if number == 25 else connection
            writer.write(connection, 10**9 + number, random.bytes(random.integers(20, 120)))
    return path


def test_bag_gives_the_simulated_flight(bag, flight):
    with Bag(bag) as recording:
        assert recording.topics["/livox/lidar"][1:] == ("livox_ros_driver/CustomMsg", 12)
        assert [image.stamp for image in recording.images()] == flight.image_stamps.tolist()
        assert np.abs(next(recording.images()).image().astype(int) - flight.picture(0).image).mean() < 5
        assert np.array_equal(list(recording.scans())[5].points, flight.sweep(5).points)
        assert [fix.stamp for fix in recording.fixes()] == flight.stamps_at(5).tolist()
        with pytest.raises(MissingDataError, match="/livox/lidar"):
            recording.scans("/typo")


@pytest.mark.parametrize("codec", [None, "LZ4", "BZ2"])
def test_messages_equal_rosbags(tmp_path, codec):
    path = small_bag(tmp_path / "a.bag", codec)
    assert raw_messages(Ros1File(path)) == rosbags_messages(path)


@pytest.mark.parametrize("codec", [None, "LZ4", "BZ2"])
def test_a_cut_bag_gives_up_every_whole_message(tmp_path, codec):
    path = small_bag(tmp_path / "a.bag", codec)
    data, expected, cut, most = path.read_bytes(), rosbags_messages(path), tmp_path / "cut.bag", 0
    for end in range(4117, len(data), 7):
        cut.write_bytes(data[:end])
        found = raw_messages(container := Ros1File(cut))
        assert container.losses and found == expected[: len(found)] and len(found) >= most
        most = len(found)
        if codec is None:
            assert len(found) == sum(payload in data[:end] for _, _, payload in expected)
    assert most == 40
    with pytest.warns(UAVScenesWarning, match=r"cut\.bag"):
        Bag(cut).close()
    assert cut.read_bytes() == data[:end]


@pytest.mark.parametrize("codec", [None, "LZ4"])
def test_damaged_bytes_raise_only_our_error(tmp_path, codec):
    data, random, refused = small_bag(tmp_path / "a.bag", codec).read_bytes(), np.random.default_rng(0), 0
    for at in [*range(13, 90), *random.integers(4117, len(data), 1200)]:
        (tmp_path / "bad.bag").write_bytes(data[:at] + bytes([random.choice([0, 1, 127, 255])]) + data[at + 1 :])
        try:
            assert len(raw_messages(Ros1File(tmp_path / "bad.bag"))) <= 40
        except FormatError:
            refused += 1
    assert 0 < refused < 1000
