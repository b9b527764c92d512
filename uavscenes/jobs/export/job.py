"""The steps of an export, in order."""

import inspect
import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UAVScenesError, UsageError, listed, one_of
from ...files import StrPath, atomic_path, writing_into
from ...names import chosen_names
from ...release.selection import Root, as_tree
from ...release.storage import DiskFile, File
from .. import runner
from . import localisation, masks, scans, scenes
from .base import Content, Format, Request
from .record import Record

FORMATS: dict[str, type[Format]] = {
    "colmap": scenes.Colmap,
    "nerfstudio": scenes.Nerfstudio,
    "semantickitti": scans.SemanticKitti,
    "pointcept": scans.Pointcept,
    "mmseg": masks.Mmseg,
    "coco": masks.Coco,
    "ace": localisation.Ace,
    "geo-localisation": localisation.GeoLocalisation,
    "tum": localisation.Tum,
    "geotags": localisation.Geotags,
}


@dataclass(frozen=True)
class ExportReport:
    """`splits` counts the frames that the export holds. Of those, `kept` were there already."""

    folder: Path
    splits: dict[str, int]
    kept: int
    index_files: list[Path]
    errors: list[UAVScenesError]
    notes: list[str]


def export(
    format: str,
    root: Root,
    out: StrPath,
    *,
    sequences: Iterable[str] | None = None,
    test: Iterable[str] | None = None,
    copy: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: runner.Scheduler = None,
    progress: bool = False,
    **options: Any,
) -> ExportReport:
    """Write a tree as another tool reads it. `options` are the format's own, named as in `uavscenes export`."""
    kind, data = FORMATS[one_of(format, FORMATS, "the format")], as_tree(root)
    defaults = {name: each.default for name, each in list(inspect.signature(kind).parameters.items())[1:]}
    if unknown := sorted(set(options) - set(defaults)):
        raise UsageError(f"{format} has no option {listed(unknown)}; it has {listed(defaults)}")
    if (folder := Path(out).expanduser().absolute()).is_file():
        raise UsageError(f"{folder} is a file; name a folder as --out")
    tested, spread = chosen_names(test, ()), {"workers": workers, "scheduler": scheduler, "progress": progress}
    names = [data[name].name for name in dict.fromkeys(chosen_names(sequences, data) + tested)]
    request = Request(data, sorted(names), sequences is not None, tested, folder, spread)
    plan = kind(request, **options)
    items = plan.items
    basis = defaults | options, copy, np.array([item.frame.stamp for item in items]), *plan.basis
    paths = [path for item in items for path in item.paths]
    record = Record(folder, format, basis, paths, plan.derived, overwrite=overwrite)
    lacking = [[path for path in item.paths if not os.path.exists(f"{folder}/{path}")] for item in items]  # noqa: PTH110

    def write_frame(number: int) -> tuple[int, Any]:
        contents, finding = plan.frame_files(items[number])
        for path, content in dict(zip(items[number].paths, contents, strict=True)).items():
            if path in lacking[number]:
                _write(folder / path, content, copy)
        return number, finding

    todo = [number for number, paths in enumerate(lacking) if paths or plan.SURVEYS]
    with writing_into(map(folder.joinpath, {path.rpartition("/")[0]: 0 for paths in lacking for path in paths})):
        results, errors = runner.run(write_frame, todo, label=format, **spread)
    findings = dict(results)
    failed = set(todo) - set(findings)
    record.remove(path for number in failed if lacking[number] for path in items[number].paths)
    done = [(item, findings.get(number)) for number, item in enumerate(items) if number not in failed]
    written = []
    for path, content in plan.index(done):
        record.write_index(path, content)
        written.append(folder / path)
    kept = sum(bool(item.paths) and not paths for item, paths in zip(items, lacking, strict=True))
    errors = list({str(error): error for error in errors + request.errors}.values())
    return ExportReport(folder, dict(Counter(item.split for item, _ in done)), kept, written, errors, request.notes)


def _write(path: Path, content: Content, copy: bool) -> None:
    with atomic_path(path) as partial:
        if isinstance(content, DiskFile) and not copy:
            with suppress(OSError):  # FAT has no links, and Windows few
                return partial.symlink_to(content.path)
        partial.write_bytes(content.read() if isinstance(content, File) else content)
    return None
