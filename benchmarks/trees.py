"""The commands that go through a whole tree, as whole processes; and downloading from a server on this machine."""

import io
import shutil
import time
import zipfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import requests

from uavscenes import download

from .inputs import RUN, Inputs
from .measure import Row, one_core, python, ratio_row, seconds
from .tools import median_of_three

_LATENCY = 0.02


def commands(inputs: Inputs) -> Iterator[Row]:
    theirs, ours = inputs.folder / "theirs", inputs.folder / "ours"
    for frames in (60, 600):
        root = inputs.tree(frames)
        jobs: dict[str, tuple[object, ...]] = {
            name: ("export", name, root, "--out", ours) for name in ("colmap", "semantickitti", "mmseg", "coco")
        }
        jobs |= {"verify": ("verify", root), "video": ("show", root, "--out", ours / "run.mp4")}
        for name, arguments in jobs.items():
            with one_core():
                before = python("-m", "benchmarks.baselines.trees", name, root, inputs.parameters, theirs)
                after = median_of_three(ours, "-m", "uavscenes", *arguments)
            for folder in (theirs, ours):
                shutil.rmtree(folder, ignore_errors=True)
            yield ratio_row(f"{name}, {frames} frames", before, after, 2.0 if frames > 60 else None)


def downloading(inputs: Inputs) -> Iterator[Row]:
    """Against one request a member, as remotezip and fsspec read a zip."""
    served, out = inputs.folder / "served", inputs.folder / "downloaded"
    for frames in (20, 200):
        served.mkdir()
        for top in (root := inputs.tree(frames)).iterdir():
            shutil.make_archive(str(served / top.name), "zip", root, top.name)
        with import_module("tests.servers").serving(served) as server, one_core():
            server.trouble = lambda _: time.sleep(_LATENCY)
            before = seconds(lambda: _member_by_member(server.url, served, out / "theirs"))
            after = seconds(lambda: download(out / "ours", sequences=RUN, mirror=server.url))
        for folder in (served, out):
            shutil.rmtree(folder)
        yield ratio_row(f"download, {frames} frames, {_LATENCY * 1000:.0f} ms a request", before, after, 2.0)


def _member_by_member(url: str, served: Path, out: Path) -> None:
    out.mkdir(parents=True)
    with requests.Session() as session:
        for path in served.iterdir():
            with zipfile.ZipFile(path) as archive:  # its directory is given for free
                members = [info for info in archive.infolist() if not info.is_dir()]
            for number, info in enumerate(members):
                start = info.header_offset + len(info.FileHeader())
                wanted = {"Range": f"bytes={start}-{start + info.compress_size - 1}"}
                packed = io.BytesIO(session.get(f"{url}/{path.name}", headers=wanted).content)
                (out / f"{path.stem}{number}").write_bytes(zipfile.ZipExtFile(packed, "r", info).read())
