"""What an extraction can be asked to do."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Literal, Self

from ...errors import UsageError
from ...files import StrPath
from ...geometry.scan import NoiseLevel
from ...release.catalogue import CALIBRATIONS, PUBLISHED

NO_TOPIC = "none"


@dataclass(frozen=True, kw_only=True)
class ExtractOptions:
    """The options of `uavscenes extract`. Times are in seconds."""

    start: float | None = None
    end: float | None = None
    skip: int = 0
    interval: int | None = None
    like: StrPath | None = None
    image_topic: str | None = None
    lidar_topic: str | None = None
    rtk_topic: str | None = None
    camera_info_topic: str | None = None
    calibration: StrPath | None = None
    image_time_offset: float | None = None
    record_time: bool = False
    max_gap: float | None = None
    scan_format: Literal["txt", "npy"] = "txt"
    drop_noise: NoiseLevel | None = None
    navigation: bool = False
    overwrite: bool = False
    workers: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        if self.skip < 0 or (self.interval is not None and self.interval < 1):
            raise UsageError(f"--interval must be 1 or more and --skip 0 or more; got {self.interval} and {self.skip}")
        if self.like is not None and (self.skip or self.start is not None or self.end is not None):
            raise UsageError("--like chooses the frames, so it cannot go with --skip, --start or --end")
        if self.scan_format not in ("txt", "npy") or self.drop_noise not in (None, "likely", "any"):
            raise UsageError("--scan-format is txt or npy, and --drop-noise likely or any")
        for option in ("start", "end", "image_time_offset", "max_gap"):
            if not (math.isfinite(value := getattr(self, option) or 0) and abs(value) < 2**32):
                raise UsageError(f"--{option.replace('_', '-')} must be a time in seconds; got {value}")

    def for_a_worker(self) -> Self:
        """Quiet, and with files as `Path`s, which reach a cluster as absolute ones."""
        calibration, like = self.calibration, self.like
        if calibration is not None and calibration not in (*CALIBRATIONS, PUBLISHED):
            calibration = Path(calibration)
        return replace(self, progress=False, calibration=calibration, like=like and Path(like))

    @property
    def offset(self) -> int:
        """`image_time_offset` in nanoseconds."""
        return nanoseconds(self.image_time_offset or 0)


def nanoseconds(seconds: float) -> int:
    """Of the decimal number that was typed, not of its binary approximation."""
    return int(Decimal(str(seconds)).scaleb(9))
