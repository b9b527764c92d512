"""What the release contains but does not say: its runs, classes, calibrations and splits.

The calibration values are MARS-LVIG's. docs/data.md gives the origin of the rest.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import MissingDataError, UsageError, listed
from ..files import StrPath
from ..formats.calibration import Calibration, read_calibration
from ..formats.classes import Classes
from ..geometry.camera import Camera
from ..geometry.pose import Pose

WIDTH, HEIGHT = 2448, 2048
PAPER_INTERVAL = 5

_NAMED_CLASSES = (
    (0, "background", (0, 0, 0)),
    (1, "roof", (119, 11, 32)),
    (2, "dirt road", (180, 165, 180)),
    (3, "paved road", (128, 64, 128)),
    (4, "river", (173, 216, 230)),
    (5, "pool", (0, 80, 100)),
    (6, "bridge", (150, 100, 100)),
    (9, "container", (250, 170, 30)),
    (10, "airstrip", (81, 0, 81)),
    (11, "traffic barrier", (102, 102, 156)),
    (13, "green field", (107, 142, 35)),
    (14, "wild field", (210, 180, 140)),
    (15, "solar panel", (220, 220, 0)),
    (16, "umbrella", (153, 153, 153)),
    (17, "transparent roof", (0, 0, 90)),
    (18, "car park", (250, 170, 160)),
    (19, "paved walk", (244, 35, 232)),
    (20, "sedan", (0, 0, 142)),
    (24, "truck", (0, 0, 70)),
)
CLASSES = Classes(
    raw_ids=tuple(raw_id for raw_id, _, _ in _NAMED_CLASSES),
    names=tuple(name for _, name, _ in _NAMED_CLASSES),
    colors=tuple(colour for _, _, colour in _NAMED_CLASSES),
    unnamed=(
        (7, (150, 120, 90)),
        (8, (70, 70, 70)),
        (12, (190, 153, 153)),
        (21, (224, 224, 192)),
        (22, (220, 20, 60)),
        (23, (192, 64, 128)),
        (25, (0, 60, 100)),
    ),
)
VEHICLES = ("sedan", "truck")

# fx fy cx cy; k1 k2 p1 p2 k3; R by rows; t. MARS-LVIG's HKairport file is left out: no run uses it.
# fmt: off
_PUBLISHED = {
    "AMtown": (
        (1453.72, 1453.28, 1172.18, 1041.78), (-0.1210, 0.1113, 0.0016, 0.00013, -0.062353),
        (0.00298088, -0.999728, -0.0231416, -0.00504636, 0.0231263, -0.99972, 0.999983, 0.00309683, -0.00497605),
        (0.0025563, 0.0567484, -0.0512149),
    ),
    "AMvalley": (
        (1453.88, 1452.85, 1182.53, 1045.82), (-0.052, 0.1168, 0.0015, 0.00013, -0.068564),
        (0.00298068, -0.999735, -0.0231428, -0.00504595, 0.023132, -0.99974, 0.999985, 0.00309701, -0.00497598),
        (-0.0025563, 0.0567484, -0.0512149),
    ),
    "HK_GNSS": (
        (1444.43, 1444.34, 1179.50, 1044.90), (-0.0560, 0.1180, 0.00122, 0.00064, -0.0627),
        (0.00363212, -0.999819, -0.0213618, -0.0111679, 0.0214512, -0.999591, 0.999879, 0.00375613, -0.0111134),
        (-0.0021928, 0.0470312, -0.0513126),
    ),
    "HKisland": (
        (1444.43, 1444.34, 1177.80, 1043.60), (-0.0530, 0.1210, 0.00127, 0.00043, -0.06495),
        (0.00352762, -0.999765, -0.0213775, -0.0111803, 0.0213369, -0.99971, 0.999931, 0.00376561, -0.0111025),
        (-0.0025563, 0.0470454, -0.0513375),
    ),
    "Featureless_GNSS": (
        (1450.09, 1450.09, 1177.5, 1044.5), (-0.0558, 0.1247, 0.00126, 0.0007, -0.06762),
        (0.00941312, -0.999586, -0.0271775, -0.00737429, 0.0271086, -0.999605, 0.999929, 0.00960988, -0.00711613),
        (-0.0025563, 0.0567484, -0.0512149),
    ),
}
# fmt: on
PUBLISHED_CALIBRATIONS = {
    name: Calibration(
        f"the built-in calibration {name}",
        Camera(*pinhole, WIDTH, HEIGHT, distortion),
        Pose.from_rotation(np.reshape(rotation, (3, 3)), translation),
    )
    for name, (pinhole, distortion, rotation, translation) in _PUBLISHED.items()
}


def _with_k1(calibration: Calibration, k1: float) -> Calibration:
    lens = calibration.lens
    return replace(calibration, lens=replace(lens, distortion=(k1, *lens.distortion[1:])))


# AMtown's published k1 of -0.121 does not fit its images.
CALIBRATIONS = PUBLISHED_CALIBRATIONS | {"AMtown": _with_k1(PUBLISHED_CALIBRATIONS["AMtown"], -0.055)}
PUBLISHED = "published"


@dataclass(frozen=True)
class Run:
    """A MARS-LVIG flight. Runs of one `map` share a world frame: east, north, up at `enu_origin`."""

    name: str
    map: str
    calibration: str
    key_frames: int  # at interval 5; 0 if UAVScenes leaves the run out
    enu_origin: tuple[float, float, float] | None  # latitude, longitude, height


_MAPS = (
    ("AMtown", (2589, 1380, 1120), "AMtown", (39.920040175, 44.829398924, 1154.124)),
    ("AMvalley", (2260, 1266, 961), "AMvalley", (39.946784146, 44.898231974, 1368.923)),
    ("HKairport", (1440, 786, 605), "HK_GNSS", (22.416275912, 114.043857529, 179.658)),
    ("HKairport_GNSS", (1356, 747, 630), "HK_GNSS", (22.415056379, 114.043875696, 179.664)),
    ("HKairport_GNSS_Evening", (1415,), "HK_GNSS", (22.415695597, 114.043772786, 179.658)),
    ("HKisland", (1317, 775, 599), "HKisland", (22.205614324, 114.258679092, 95.401)),
    ("HKisland_GNSS", (1356, 760, 534), "HK_GNSS", (22.207854978, 114.260430896, 38.890)),
    ("HKisland_GNSS_Evening", (2230,), "Featureless_GNSS", (22.205274920, 114.260607287, 95.641)),
    ("Featureless_GNSS", (0, 0, 0), "Featureless_GNSS", None),
)
RUNS = {
    run.name: run
    for site, counts, calibration, origin in _MAPS
    for number, count in enumerate(counts, 1)
    for run in [Run(f"{site}{number:02d}" if len(counts) > 1 else site, site, calibration, count, origin)]
}
RELEASED = tuple(name for name, run in RUNS.items() if run.key_frames)


def _split(*, rest: str | None = None, **parts: str) -> dict[str, tuple[str, ...]]:
    runs = {part: tuple(names.split()) for part, names in parts.items()}
    if rest:
        runs[rest] = tuple(name for name in RELEASED if not any(name in used for used in runs.values()))
    return runs


_FIRST_RUNS = "AMtown01 AMvalley01 HKairport01 HKisland01"
PLACE_RADIUS = 25.0
PLACE_DATABASE = ("HKairport03", "HKisland03")
_PLACE_QUERIES = "HKairport_GNSS01 HKisland_GNSS01 HKairport_GNSS_Evening HKisland_GNSS_Evening"
# Scheme, then task, then part. Places and novel views take a part of each run: see `selection`.
SPLITS = {
    "paper": {
        "segmentation": _split(
            train=f"{_FIRST_RUNS} AMtown02 AMvalley02 HKairport_GNSS01 HKisland_GNSS01",
            test="AMtown03 AMvalley03 HKairport_GNSS_Evening HKisland_GNSS_Evening",
            rest="val",
        ),
        "pose": _split(
            train=f"{_FIRST_RUNS} AMtown02 AMvalley02 HKairport02 HKisland02",
            test="AMtown03 AMvalley03 HKairport03 HKisland03",
        ),
        "depth": _split(test=_FIRST_RUNS, rest="train"),
        "place": _split(train="AMtown02 AMvalley02", test=" ".join([*PLACE_DATABASE, _PLACE_QUERIES])),
        "novel-view": _split(train=_FIRST_RUNS, test=_FIRST_RUNS),
    },
    "rgb-height": {
        "segmentation": _split(
            val="AMtown02 AMvalley02 HKisland_GNSS01",
            test="AMtown03 AMvalley03 HKairport_GNSS01 HKisland_GNSS_Evening",
            rest="train",
        ),
    },
}


def split_runs(task: str, split: str, scheme: str = "paper") -> tuple[str, ...]:
    """The names of the runs in a task's `train`, `val` or `test` split."""
    schemes = [name for name, tasks in SPLITS.items() if task in tasks]
    if scheme not in schemes:
        raise UsageError(f"{task} has no split scheme {scheme!r}; it has {listed(schemes)}")
    parts = SPLITS[scheme][task]
    if split not in parts:
        raise UsageError(f"{task} has no split {split!r}; it has {listed(parts)}")
    return tuple(sorted(parts[split]))


def site_of(run: str) -> str:
    """A run's name without its number. The runs of one site share a world frame."""
    return re.sub(r"(?<=\D)\d{1,3}$", "", run)


def run_calibration(run: str, *, published: bool = False) -> Calibration | None:
    """The calibration that goes with a MARS-LVIG run's name."""
    calibrations = PUBLISHED_CALIBRATIONS if published else CALIBRATIONS
    return calibrations[RUNS[run].calibration] if run in RUNS else None


def named_calibration(choice: StrPath) -> Calibration:
    """A built-in calibration by its name, or the one in a YAML file."""
    if isinstance(choice, str) and choice in CALIBRATIONS:
        return CALIBRATIONS[choice]
    if not Path(choice).exists():
        raise MissingDataError(
            f"{choice}: no such calibration file. The built-in names are {listed([*CALIBRATIONS, PUBLISHED])}."
        )
    return read_calibration(choice)
