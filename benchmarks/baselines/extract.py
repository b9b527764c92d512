"""Usage: extract.py BAG OUT"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader


def livox_points(message: Any) -> Any:
    points = np.array([(point.x, point.y, point.z) for point in message.points], np.float32)
    return points[points.any(axis=1)]


def cloud_points(message: Any) -> Any:
    offsets = [next(field.offset for field in message.fields if field.name == axis) for axis in "xyz"]
    layout = {"names": list("xyz"), "formats": ["f4"] * 3, "offsets": offsets, "itemsize": message.point_step}
    slots = message.data.view(layout)
    points = np.column_stack([slots[axis] for axis in "xyz"])
    return points[np.isfinite(points).all(axis=1) & points.any(axis=1)]


def rgb_pixels(message: Any) -> Any:
    import cv2

    if hasattr(message, "format"):
        return cv2.cvtColor(cv2.imdecode(message.data, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)  # type: ignore[arg-type]
    return cv2.cvtColor(message.data.reshape(message.height, message.width, 3), cv2.COLOR_BGR2RGB)


def messages(bag: Path, wanted: Callable[[Any], bool]) -> Iterator[Any]:
    with AnyReader([bag]) as reader:
        for connection, _, raw in reader.messages(connections=list(filter(wanted, reader.connections))):
            yield reader.deserialize(raw, connection.msgtype)


def main(bag: Path, out: Path) -> None:
    out.mkdir(parents=True)
    for message in messages(bag, lambda connection: connection.msgtype.endswith(("Image", "CustomMsg", "Cloud2"))):
        stamp = f"{message.header.stamp.sec}.{message.header.stamp.nanosec:09d}"
        if hasattr(message, "format"):
            (out / f"{stamp}.jpg").write_bytes(message.data.tobytes())
        elif hasattr(message, "encoding"):
            import cv2

            cv2.imwrite(str(out / f"{stamp}.png"), message.data.reshape(message.height, message.width, 3))
        else:
            points = livox_points(message) if hasattr(message, "points") else cloud_points(message)
            np.savetxt(out / f"{stamp}.txt", points, fmt="%.6f")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
