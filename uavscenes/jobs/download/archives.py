"""The release's zips on Hugging Face, and what each holds."""

import os
from typing import NamedTuple

from ...errors import UsageError
from ...release import layout
from ...release.layout import Modality

LICENCE = (
    "UAVScenes is under CC BY-NC-SA 4.0: credit its authors, make no commercial use, and share under the same terms. "
    "https://creativecommons.org/licenses/by-nc-sa/4.0/"
)
_DATASET = "datasets/sijieaaa/UAVScenes/resolve/04a224fd14b0b8fdfd2633e68f20471b85c611a5"

FRAME_FILES = layout.FILE_FIELDS | {"mask_colors": Modality.MASK_COLOR, "point_colors": Modality.POINT_COLORS}
MAP = "map"
MODALITIES = (*FRAME_FILES, *layout.RUN_FIELDS, MAP)
USUAL = (*layout.FILE_FIELDS, *layout.RUN_FIELDS)


class Archive(NamedTuple):
    name: str
    size: int
    sha256: str
    modalities: tuple[str, ...]


ARCHIVES = [
    Archive(
        "interval5_CAM_LIDAR.zip",
        28_682_115_865,
        "c964fca708ecd6a79e0b05455b5124d543b05ea0929bd895f45fba08db9a36d9",
        ("image", "points", "pose", "rtk"),
    ),
    Archive(
        "interval5_CAM_label.zip",
        1_488_319_248,
        "461909f53b45933824597226cc5a7de70c04793c38f1db73056eabbf525c9fd5",
        ("mask", "mask_colors"),
    ),
    Archive(
        "interval5_LIDAR_label.zip",
        105_289_464,
        "14e5fbc5d775887a6ac4ca135890a9903327c01a7f90901a2b4b3a0bd9239942",
        ("point_labels", "point_colors"),
    ),
    Archive(
        f"{layout.MAPS}.zip",
        6_779_103_543,
        "a41e29a8922c2c5aaee995eb7e43be4b305bf277c223ff8a5e95b6385eb2a643",
        (MAP,),
    ),
]


def url_of(archive: Archive, mirror: str | None) -> str:
    if mirror is not None and not mirror.strip().lower().startswith(("http://", "https://")):
        raise UsageError(f"--mirror is an address that starts with http:// or https://; got {mirror!r}")
    hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    return f"{f'{hub}/{_DATASET}' if mirror is None else mirror.strip().rstrip('/')}/{archive.name}"
