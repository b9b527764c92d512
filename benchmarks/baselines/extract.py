"""Usage: extract.py BAG OUT"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader


def livox_points(message: Any) -> Any:
    points = np.array([(point.x, point.y, point.z) for point in message.points], np.float32)
    return points[points.any(axis=1)]


def main(bag: Path, out: Path) -> None:
    out.mkdir(parents=True)
    with AnyReader([bag]) as reader:
        wanted = [c for c in reader.connections if c.topic in ("/left_camera/image/compressed", "/livox/lidar")]
        for connection, _, raw in reader.messages(connections=wanted):
            message: Any = reader.deserialize(raw, connection.msgtype)
            stamp = f"{message.header.stamp.sec}.{message.header.stamp.nanosec:09d}"
            if connection.topic == "/livox/lidar":
                np.savetxt(out / f"{stamp}.txt", livox_points(message), fmt="%.6f")
            else:
                (out / f"{stamp}.jpg").write_bytes(message.data.tobytes())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
