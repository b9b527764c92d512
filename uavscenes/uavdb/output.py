"""One video's share of a labelled folder: what may be written, the labels, and the files that sum them up."""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UsageError, listed
from ..files import prepare_folder, write_atomic
from ..formats import coco, yolo
from ..formats.yaml_text import load_yaml
from ..release.storage import DiskFile
from . import layout
from .catalogue import SPLITS
from .coco_export import check_unedited, write_coco
from .labelling import Draft
from .layout import LabelFiles
from .plan import Wanted
from .records import VERSION, Header, Label, Record, read_records
from .sheet import contact_sheet


class Output:
    """`todo` has the frames that lack a label. The caller holds the folder's lock."""

    def __init__(self, root: Path, name: str, wanted: list[Wanted], settings: dict[str, Any], overwrite: bool) -> None:
        self._root, self._wanted, self._settings, self._overwrite = root, wanted, settings, overwrite
        self.record, self.sheet = Record(root, name), layout.sheet_path(root, name)
        self._splits = {item.split for item in wanted} | {label.split for label in self.record.labels}
        self._ids: dict[str, int] = {}
        done = set() if overwrite else {label.stem for label in self.record.labels}
        self.todo = [item for item in wanted if item.stem not in done]
        if not overwrite:
            self._check_nothing_is_replaced()

    def add(self, draft: Draft) -> None:
        if not self._ids:  # only now, when a first label shows that the inputs fit each other
            self._start()
        item, box, outline = draft.wanted, np.round(draft.box, 3), None
        label = Label(
            self._ids[item.stem],
            item.frame,
            item.stem,
            item.split,
            *draft.size,
            item.point,
            tuple(box.tolist()),
            round(draft.certainty, 3),
        )
        if mask := draft.mask:
            label.mask = coco.encode_mask(mask.in_image(*draft.size))["counts"]
            label.mask_box, label.mask_failed = mask.box, mask.failed
            outline = yolo.encode_outline(yolo.outline(mask.pixels) + mask.box[:2], *draft.size)
        self._files(item).write(draft.jpeg, yolo.encode_box(box, *draft.size), outline)
        self.record.add(label)

    def present(self) -> list[Label]:
        """The labels whose images the user has not deleted."""
        return [label for label in self.record.labels if self._files(label).image.exists()]

    def summarise(self) -> None:
        """Write what is missing of the COCO files, `data.yaml` and the contact sheet."""
        if not (kept := self.present()):
            return
        for split in SPLITS:
            if not layout.coco_path(self._root, split).exists():
                write_coco(self._root, split)
        for folder in (self._root, self._root / layout.SEGMENT):
            if (folder / "images").exists() and not (folder / "data.yaml").exists():
                write_atomic(folder / "data.yaml", layout.DATA_YAML)
        if not self.sheet.exists():
            prepare_folder(self.sheet.parent)
            write_atomic(self.sheet, contact_sheet(self._root, kept))

    def _files(self, item: Wanted | Label) -> LabelFiles:
        return LabelFiles.of(self._root, item.split, item.stem)

    def _check_nothing_is_replaced(self) -> None:
        if header := self.record.header:
            changed = [key for key, value in self._settings.items() if header.settings.get(key) != value]
            # Mended or added frames may join, as long as those that are done would be the same.
            wanted = {(item.stem, item.split, item.point) for item in self._wanted}
            if self.todo and all((at.stem, at.split, at.point) in wanted for at in self.record.labels):
                changed = [key for key in changed if key not in ("source", "frames and points")]
            if changed:
                raise UsageError(
                    f"{self._root} has labels for {self.record.name} that differ in: {listed(changed)}. --overwrite "
                    "replaces them, with their corrections."
                    + " If this is another video, give it a --name."
                    * ("source" in changed)
                )
        is_new = header is None or header.settings != self._settings
        if is_new and (taken := [path for item in self.todo for path in self._files(item) if path.exists()]):
            raise UsageError(f"{taken[0]} exists; --overwrite replaces it, and --name chooses other names")
        for split in self._splits if self.todo else ():
            check_unedited(self._root, split)

    def _check_it_fits_in(self, others: list[Record]) -> None:
        stems, splits = {item.stem for item in self._wanted}, {item.frame: item.split for item in self._wanted}
        for other in others:
            if shared := stems & {label.stem for label in other.labels}:
                raise UsageError(f"{self._root}: another video has an image named {min(shared)}; choose another --name")
            is_same = other.header and other.header.settings.get("source") == self._settings["source"]
            if is_same and (moved := [at for at in other.labels if splits.get(at.frame, at.split) != at.split]):
                raise UsageError(
                    f"{self._root} has this source as {other.name}, and frame {moved[0].frame} would be in both "
                    f"{moved[0].split} and {splits[moved[0].frame]}. Choose another --out."
                )
        if not (others or self.record.header) and (config := self._root / "data.yaml").exists():
            match DiskFile(str(config)).decode(load_yaml):
                case {"names": [first, *_] | {0: first}} if str(first).lower() not in ("drone", "uav"):
                    raise UsageError(
                        f"{config}: class 0 is {first!r}, and these labels' is a drone. Choose another --out."
                    )

    def _start(self) -> None:
        record, wanted = self.record, self._wanted
        others = [other for other in read_records(self._root) if other.name != record.name]
        self._check_it_fits_in(others)
        # The summaries go first, so that a killed run leaves none that looks whole.
        for path in [self.sheet, *(layout.coco_path(self._root, split) for split in self._splits)]:
            path.unlink(missing_ok=True)
        kinds = len(LabelFiles._fields) if self._settings["masks"] else 2
        for folder in {record.path.parent, *(path.parent for item in wanted for path in self._files(item)[:kinds])}:
            prepare_folder(folder)
        header = record.header
        if self._overwrite or header is None:
            for files in [*map(self._files, record.labels), *map(self._files, wanted)]:
                files.remove()
            first_id = header.first_id if header and len(wanted) <= header.count else _free_id(others)
            record.start(header := Header(VERSION, self._settings, first_id, len(wanted)), [])
        elif header.settings != self._settings:  # frames have joined, and those that are done keep their ids
            record.start(
                header := Header(VERSION, self._settings, _free_id([*others, record]), len(wanted)), record.labels
            )
        self._ids = {item.stem: number for number, item in enumerate(wanted, header.first_id)}


def _free_id(records: list[Record]) -> int:
    return max((record.header.first_id + record.header.count for record in records if record.header), default=1)
