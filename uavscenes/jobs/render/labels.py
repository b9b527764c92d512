"""A frame's mask: the map's labels, with the polygons that were drawn on its image on top."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from ...arrays import Array, Bytes
from ...errors import FormatError, MissingDataError, UsageError, listed, naming, one_of, warn
from ...files import StrPath
from ...formats import png
from ...formats.classes import IGNORE, Classes
from ...formats.polygons import decode_drawing, draw_instances, instance_numbers
from ...geometry.camera import Camera
from ...maps.scene import SceneMap
from ...release import layout
from ...release.discovery import is_litter
from ...release.frame import Frame
from ...release.layout import Modality
from ...release.sequence import Sequence
from ...release.storage import DiskFile, File


class Labeller:
    """`rename` maps a polygon's label to a class, or to nothing for shapes to leave out."""

    def __init__(
        self,
        scene: SceneMap,
        classes: Classes,
        ids: str | None,
        drawings: dict[int, File],
        rename: Mapping[str, str],
        kinds: list[Modality],
    ) -> None:
        self._scene, self._classes, self._drawings, self._kinds = scene, classes, drawings, kinds
        values = scene.label_values()
        with naming(scene.files.name):
            self._table = _raw_ids(values, classes, ids and one_of(ids, ("raw", "classes"), "--ids"))
        names = dict(zip(classes.raw_ids, classes.names, strict=True))
        raw = values if self._table is None else self._table[values].tolist()
        self.names = [names[raw_id] for raw_id in raw if raw_id in names]
        self._id_of: dict[str, int | None] = {_plain(name): raw_id for raw_id, name in names.items()}
        known = dict(self._id_of)
        for old, new in rename.items():
            self._id_of[_plain(old)] = known[one_of(_plain(new), known, "the new name")] if new.strip() else None
        self._type: type = np.uint8 if max(classes.raw_ids) <= IGNORE else np.uint16

    def files(self, frame: Frame, camera: Camera) -> dict[Modality, Bytes]:
        instances, raw_ids = self._instances(frame, camera)
        labels = self._scene.labels(camera, frame.world_from_camera)
        if labels.min() == IGNORE == labels.max():
            raise out_of_view(self._scene, frame)
        mask: Array = (labels if self._table is None else self._table.take(labels)).astype(self._type, copy=False)
        if len(raw_ids):
            drawn = np.flatnonzero(instances)
            mask.ravel()[drawn] = raw_ids.take(instances.take(drawn))
        pixels = {Modality.MASK: mask, Modality.INSTANCES: instances}
        if Modality.MASK_COLOR in self._kinds:
            pixels[Modality.MASK_COLOR] = self._classes.raw_palette.take(mask, axis=0)
        return {kind: png.encode_pixels(pixels[kind]) for kind in self._kinds}

    def _instances(self, frame: Frame, camera: Camera) -> tuple[Array, Array]:
        """Each pixel's instance, and each instance's raw id."""
        if (file := self._drawings.get(frame.stamp)) is None:
            return np.zeros((camera.height, camera.width), np.uint16), np.empty(0)
        drawing, image_size = file.decode(decode_drawing), frame.image_size
        with naming(file.path):
            if unknown := sorted({shape.label for shape in drawing.shapes if _plain(shape.label) not in self._id_of}):
                raise FormatError(
                    f"no class is named {listed(map(repr, unknown))}. Pass --rename OLD=NEW, or OLD= to leave it out."
                )
            drawing.shapes = [shape for shape in drawing.shapes if self._id_of[_plain(shape.label)] is not None]
            ids = [self._id_of[_plain(shape.label)] or 0 for shape in drawing.shapes]
            numbers = instance_numbers(drawing.shapes, ids)
            raw_ids: Array = np.zeros(max(numbers, default=0) + 1, self._type)
            raw_ids[numbers] = ids
            return draw_instances(drawing, numbers, (camera.width, camera.height), image_size), raw_ids


def out_of_view(scene: SceneMap, frame: Frame) -> MissingDataError:
    place = frame.world_from_camera.translation.round(1).tolist()
    return MissingDataError(
        f"{scene.files.name}: {frame}, at {place}, sees none of it. The map must be in the poses' coordinates."
    )


def drawings_of(runs: list[Sequence], folder: StrPath | None) -> dict[str, dict[int, File]]:
    """Each run's `<stamp>.json` files: anywhere under `folder`, or else beside its images."""
    if folder is None:
        return {run.name: _by_stamp(_beside_images(run)) for run in runs}
    if not (home := Path(folder).expanduser().absolute()).is_dir():
        raise MissingDataError(f"{home}: no such folder of polygons")
    paths = [path for path in sorted(home.rglob("*")) if not any(map(is_litter, path.relative_to(home).parts))]
    files = _by_stamp(DiskFile(str(path)) for path in paths if path.suffix.lower() == ".json")
    found = {run.name: {stamp: files[stamp] for stamp in run.stamps.tolist() if stamp in files} for run in runs}
    if not any(found.values()):
        raise MissingDataError(f"{home}: no <stamp>.json is named after an image of {listed(found)}")
    return found


def _beside_images(run: Sequence) -> Iterable[File]:
    for source in run.run.index(Modality.IMAGE).sources[:1]:
        for position, name in enumerate(map(os.fsdecode, source.folder.names)):
            if name.lower().endswith(".json") and not is_litter(name):
                yield source.folder.file(position)


def _by_stamp(files: Iterable[File]) -> dict[int, File]:
    found: dict[int, File] = {}
    unnamed = []
    for file in files:
        if not (stamps := layout.stamps_in_stem(Path(file.path).stem)):
            unnamed.append(file.path)
        elif (first := found.setdefault(stamps[0], file)) is not file:
            raise FormatError(f"{first.path} and {file.path} are for the same image; remove one")
    if unnamed := [path for path in unnamed if Path(path).name not in layout.RUN_FILES]:
        warn(f"ignored {len(unnamed)} JSON file(s) not named by an image's stamp, such as {unnamed[0]}")
    return found


def _raw_ids(values: list[int], classes: Classes, ids: str | None) -> Array | None:
    """The table from a map's labels to raw ids, or None if they are raw ids."""
    if ids == "classes":
        if beyond := [value for value in values if len(classes) <= value != IGNORE]:
            raise UsageError(f"classes are numbered below {len(classes)}; found {listed(beyond, 5)}")
        return np.array([*classes.raw_ids, *[IGNORE] * (256 - len(classes))], np.uint16)
    if ids is None and (odd := sorted(set(values) - {*classes.raw_ids, 0, IGNORE})):
        raise UsageError(
            f"no class has the raw id {listed(odd, 5)}. For class numbers from 0, pass --ids classes; "
            "for classes of your own, put a classes.yaml in the run's folder."
        )
    classes.check(np.array(values))
    return None


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()
