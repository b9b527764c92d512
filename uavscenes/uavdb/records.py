"""What `label` found for one video, as JSON lines: a header, and then a line a label, added as each is done."""

from pathlib import Path
from typing import Any

import msgspec

from ..errors import FormatError, naming
from ..files import write_atomic

VERSION = 1


class Header(msgspec.Struct):
    """`first_id` up to `first_id + count` are kept for this video's images."""

    version: int
    settings: dict[str, Any]
    first_id: int
    count: int


class Label(msgspec.Struct, omit_defaults=True):
    """`mask` is the counts of a COCO RLE, and `mask_box` its tight box."""

    id: int
    frame: int | str
    stem: str
    split: str
    width: int
    height: int
    point: tuple[float, float]
    box: tuple[float, float, float, float]
    certainty: float
    mask: str | None = None
    mask_box: tuple[int, int, int, int] | None = None
    mask_failed: bool = False


class Record:
    def __init__(self, root: Path, name: str) -> None:
        self.name, self.path = name, root / "records" / f"{name}.jsonl"
        self.header: Header | None = None
        self.labels: list[Label] = []
        if not self.path.exists():
            return
        data = self.path.read_bytes()
        self._length = data.rfind(b"\n") + 1  # a killed writer may have left half a line
        first, *lines = data[: self._length].splitlines() or [b""]
        try:
            with naming(self.path):
                if (version := msgspec.json.decode(first, type=dict).get("version")) != VERSION:
                    raise FormatError(f"its format version is {version}, and this uavscenes reads {VERSION}")
            self.header = msgspec.json.decode(first, type=Header)
            self.labels = [msgspec.json.decode(line, type=Label) for line in lines]
        except msgspec.DecodeError as error:
            raise FormatError(f"{self.path}: it is damaged: {error}. Delete it, and label with --overwrite.") from None

    def start(self, header: Header, labels: list[Label]) -> None:
        write_atomic(self.path, lines := msgspec.json.Encoder().encode_lines([header, *labels]))
        self.header, self.labels, self._length = header, labels, len(lines)

    def add(self, label: Label) -> None:
        with self.path.open("r+b") as stream:
            stream.seek(self._length)
            self._length += stream.write(msgspec.json.encode(label) + b"\n")
            stream.truncate()
        self.labels.append(label)


def read_records(root: Path) -> list[Record]:
    return [Record(root, path.stem) for path in sorted(root.glob("records/[!.]*.jsonl"))]
