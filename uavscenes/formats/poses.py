"""The release's pose file, `sampleinfos_interpolated.json`."""

import codecs
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from ..arrays import Bool, Bytes, Float64, Int64
from ..errors import FormatError
from ..geometry.camera import Camera
from ..geometry.pose import rotation_error
from ..geometry.trajectory import Trajectory
from .json_text import json_fault
from .stamps import format_stamp, parse_stamp

KEY_FRAME_STEP = 5
# In AMtown02, interpolated positions are within 3e-6 m of their neighbours' line; measured ones 5e-5 m or more.
_ON_LINE = 1e-5
_DISTORTION_KEYS = ("K1", "K2", "P1", "P2", "K3", "K4", "K5", "K6")
_NULL = msgspec.Raw(b"null")


@dataclass(frozen=True, eq=False)
class PoseTable:
    """`world_from_camera` for each image, in time order. Only `rigid` rows hold a usable pose."""

    stamps: Int64
    image_numbers: Int64
    matrices: Float64
    rigid: Bool
    measured: Bool
    camera: Camera | None

    @cached_property
    def trajectory(self) -> Trajectory:
        return Trajectory(self.stamps[self.rigid], self.matrices[self.rigid])

    @cached_property
    def interpolated_stamps(self) -> Int64:
        return self.stamps[~self.measured]


class _Record(msgspec.Struct, gc=False):
    """Only these keys are decoded, and `P3x3` only for the first record."""

    OriginalImageName: str
    T4x4: msgspec.Raw
    SortedImageID: Any = -1
    P3x3: msgspec.Raw = _NULL
    Width: Any = None
    Height: Any = None
    K1: Any = 0
    K2: Any = 0
    K3: Any = 0
    P1: Any = 0
    P2: Any = 0
    K4: Any = 0
    K5: Any = 0
    K6: Any = 0
    Measured: bool | None = None


def decode_poses(data: Bytes) -> PoseTable:
    if not (records := _records(data)):
        raise FormatError("expected a JSON list with a record for each image")
    rows = [_row(record, position) for position, record in enumerate(records)]
    all_stamps, all_ids = np.array(rows, np.int64).T
    all_matrices = _matrices([record.T4x4 for record in records])
    stamps, first, row_of = np.unique(all_stamps, return_index=True, return_inverse=True)
    matrices = all_matrices[first]
    if not np.array_equal(matrices[row_of], all_matrices, equal_nan=True):
        clash = all_stamps[(matrices[row_of] != all_matrices).any(axis=(1, 2)).argmax()]
        raise FormatError(f"image {format_stamp(clash)} is listed twice, with different poses")
    rigid = _make_rigid(matrices)
    stated = [record.Measured for record in records]
    measured = _measured(stamps, all_ids[first], matrices[:, :3, 3]) if None in stated else np.array(stated)[first]
    return PoseTable(stamps, all_ids[first], matrices, rigid, measured, _camera(records[0]))


def encode_poses(
    run: str, stamps: Int64, world_from_camera: Float64, camera: Camera | None, measured: Bool | None = None
) -> bytes:
    """The file for N x 4 x 4 poses of all a run's images."""
    lens: dict[str, Any] = {}
    if camera:
        lens = {"P3x3": camera.matrix.tolist(), **dict(zip(_DISTORTION_KEYS, camera.distortion, strict=False))}
        lens |= {"Width": camera.width, "Height": camera.height}
    records = [
        {
            "OriginalSceneName": run,
            "OriginalImageName": f"{format_stamp(stamp)}.jpg",
            "SortedImageID": position,
            "T4x4": matrix,
            **lens,
            **({} if measured is None else {"Measured": bool(measured[position])}),
        }
        for position, (stamp, matrix) in enumerate(zip(stamps.tolist(), world_from_camera.tolist(), strict=True))
    ]
    return json.dumps(records, indent=4).encode()


def _records(data: Bytes) -> list[_Record]:
    text = bytes(data).removeprefix(codecs.BOM_UTF8)
    for word in (b"NaN", b"-Infinity", b"Infinity"):  # Python writes these, though JSON has no such numbers
        text = text.replace(word, b"null")
    try:
        return msgspec.json.decode(text, type=list[_Record])
    except msgspec.ValidationError as error:
        raise FormatError(f"expected a JSON list with a record for each image: {error}") from None
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not valid JSON, or cut short: {json_fault(error, text)}") from None


def _row(record: _Record, position: int) -> tuple[int, int]:
    """The stamp, and the image's number or -1."""
    try:
        name = record.OriginalImageName.rpartition("/")[2].rpartition(".")[0]
        return parse_stamp(name), min(max(int(record.SortedImageID), -1), 2**62)
    except (TypeError, ValueError, OverflowError) as error:
        raise FormatError(f"record {position} needs an OriginalImageName and a SortedImageID: {error}") from None


def _matrices(texts: list[msgspec.Raw]) -> Float64:
    """All the numbers as one list, which takes a third of the time of five lists a record."""
    for position, text in enumerate(map(bytes, texts)):
        if text.count(b",") != 15 or b'"' in text:
            raise FormatError(f"record {position} needs a 4 x 4 T4x4; found {text[:80].decode(errors='replace')!r}")
    try:
        numbers = msgspec.json.decode(b"[%b]" % b",".join(texts).translate(None, b"[]"))
        return np.array(numbers, np.float64).reshape(len(texts), 4, 4)
    except (TypeError, ValueError, OverflowError) as error:
        raise FormatError(f"each record needs a 4 x 4 T4x4 of numbers: {error}") from None


def _camera(record: _Record) -> Camera | None:
    try:
        if (matrix := msgspec.json.decode(record.P3x3)) is None:
            return None
        distortion = [float(getattr(record, key)) for key in _DISTORTION_KEYS]
        distortion = distortion if any(distortion[5:]) else distortion[:5]
        return Camera.from_matrix(matrix, width=int(record.Width), height=int(record.Height), distortion=distortion)
    except (TypeError, ValueError, OverflowError) as error:
        raise FormatError(f"record 0 needs a 3 x 3 P3x3 with its Width and Height: {error}") from None


def _make_rigid(matrices: Float64) -> Bool:
    """Restore rotations in place, and say which matrices are poses at all.

    The release interpolates matrices entry by entry, which in a turn shrinks them and never stretches.
    """
    rigid = np.isfinite(matrices).all(axis=(1, 2)) & (np.abs(matrices[:, 3] - (0, 0, 0, 1)).max(axis=1) < 1e-6)
    rotations = np.where(rigid[:, None, None], matrices[:, :3, :3], 0)
    with np.errstate(over="ignore", invalid="ignore"):
        rigid &= np.linalg.det(rotations) > 0
        shrunk = np.flatnonzero(rigid & ~(rotation_error(rotations) <= 1e-5))
    left, scales, right = np.linalg.svd(rotations[shrunk])
    rigid[shrunk] = (np.abs(scales[:, 0] - 1) < 0.01) & (scales[:, 2] > 0.5) & (scales[:, 1] - scales[:, 2] < 0.01)
    matrices[shrunk, :3, :3] = left @ right
    return rigid


def _measured(stamps: Int64, ids: Int64, positions: Float64) -> Bool:
    """Which poses were measured. The release does not say, and the phase of every fifth can shift.

    An interpolated position lies on the line between its neighbours. Where a row lacks its neighbours, or
    the path is too straight to tell, the image's number decides.
    """
    key_frame, bent = (ids % KEY_FRAME_STEP == 0) | (ids < 0), np.zeros(len(ids), bool)
    testable = np.flatnonzero(ids[2:] - ids[:-2] == 2) + 1
    before, after = testable - 1, testable + 1
    weight = ((stamps[testable] - stamps[before]) / (stamps[after] - stamps[before]))[:, None]
    with np.errstate(invalid="ignore", over="ignore"):
        on_line = positions[before] + weight * (positions[after] - positions[before])
        bent[testable] = np.linalg.norm(on_line - positions[testable], axis=1) > _ON_LINE + 2 * _rounding(positions)
    near_bend = np.convolve(bent, np.ones(2 * KEY_FRAME_STEP - 1))[KEY_FRAME_STEP - 1 :][: len(ids)] > 0
    measured = key_frame | (len(testable) > 0 and bent[testable].all())
    measured[testable] = (bent | key_frame & ~near_bend)[testable]
    return measured


def _rounding(values: Float64) -> float:
    """The step to which a rewritten file has rounded its numbers: a few decimals, or float32."""
    for decimals in range(3, 7):
        if np.array_equal(values.round(decimals), values):
            return 10.0**-decimals
    return float(np.spacing(np.abs(values).max(), dtype=np.float32)) if (values.astype("f4") == values).all() else 0
