"""A real scheduler and two worker processes give the bytes of a local run."""

import os
import pkgutil
import shutil
import signal
import socket
import sys
import time
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from uavscenes import (
    NetworkError,
    UAVScenes,
    UAVScenesWarning,
    UsageError,
    evaluate,
    export,
    extract_bag,
    fuse,
    pack_tree,
    project_tree,
    render_depth,
    render_labels,
    verify,
)
from uavscenes.errors import FormatError, warn
from uavscenes.formats.stamps import format_stamp
from uavscenes.jobs import cluster as adapter
from uavscenes.jobs import runner
from uavscenes.release.pack import pack_folder
from uavscenes.simulation import write_bag, write_map

from .conftest import REPOSITORY
from .helpers import contents, encoded, files, python
from .servers import Cluster


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(started):
    return started.fill()


@pytest.fixture
def killing(cluster, tmp_path_factory):
    """Inside the block, the first worker to call a function twice is killed: after it, or halfway through a write."""

    def arm(target, name, marker):
        owner, calls = pkgutil.resolve_name(target), []
        original = getattr(owner, name)

        def dying(first, second):
            calls.append(result := original(first, second))
            if len(calls) == 2:
                with suppress(FileExistsError), open(marker, "x"):  # noqa: PTH123
                    if name == "write_bytes":
                        os.truncate(first, len(second) // 2)
                    os.kill(os.getpid(), signal.SIGKILL)
            return result

        setattr(owner, name, dying)

    @contextmanager
    def block(target="pathlib:Path", name="write_bytes"):
        cluster.client.run(arm, target, name, str(tmp_path_factory.mktemp("kill") / "done"))
        yield cluster.address
        assert [worker.poll() for worker in cluster.workers].count(-signal.SIGKILL) == 1

    return block


def test_items_keep_their_order_errors_and_warnings(cluster):
    def work(item):
        time.sleep(0.01)
        if item == 3:
            raise FormatError("bad")
        if item == 70:
            warn("odd")
        return item, os.getpid()

    with pytest.warns(UAVScenesWarning, match="odd"):
        results, errors = runner.run(work, range(100), label="test", scheduler=cluster.client)
    assert [item for item, _ in results] == [0, 1, 2, *range(4, 100)] and list(map(str, errors)) == ["bad"]
    assert {pid for _, pid in results} == {worker.pid for worker in cluster.workers}


def test_a_worker_that_dies_in_a_write_leaves_nothing_behind(killing, tree, tmp_path):
    project_tree(tree, out=tmp_path / "local", color=True, ply=True, progress=False)
    with killing() as address:
        project_tree(tree, out=tmp_path / "remote", color=True, ply=True, scheduler=address)
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")


def test_extract_with_a_killed_worker(killing, flight, tmp_path):
    bags = [write_bag(replace(flight, traversal=n, frames=4), tmp_path / f"flight-{'abc'[n]}.bag") for n in range(3)]
    command = "-m", "uavscenes", "extract", *bags, "--calibration", "AMtown", "--navigation", "--out"
    assert python(*command, tmp_path / "local").returncode == 0
    with killing() as address:
        assert python(*command, tmp_path / "remote", "--scheduler", address).returncode == 0
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")


def test_pack_with_a_killed_worker(killing, sites):
    pack_tree(sites, 64)
    local = contents(pack_folder(sites))
    shutil.rmtree(pack_folder(sites))
    with killing("uavscenes.jobs.cluster", "attempt") as address:
        assert pack_tree(sites, 64, scheduler=address).packed == 48
    assert contents(pack_folder(sites)) == local
    shutil.rmtree(pack_folder(sites))


def test_export_with_a_killed_worker(killing, cluster, sites, tmp_path):
    export("colmap", sites, tmp_path / "local")
    with killing() as address:
        export("colmap", sites, tmp_path / "remote", scheduler=address)
    for place, scheduler in {"local": None, "remote": cluster.client}.items():
        for format in ("semantickitti", "coco", "ace"):
            export(format, sites, tmp_path / place / format, scheduler=scheduler)
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")


def test_eval_verify_and_extract_take_relative_paths(cluster, tree, bag, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "out" / "AMtown01").mkdir(parents=True)
    for frame in UAVScenes(tree)["AMtown01"]:
        (folder / f"{format_stamp(frame.stamp)}.png").write_bytes(encoded(np.roll(frame.mask(), 3)))
        np.save(folder / f"{format_stamp(frame.stamp)}.npy", np.full((8, 10), 80.0))
    export("tum", tree, "out", interpolated=False)
    for task in ("image-seg", "depth", "pose"):
        local, remote = (evaluate(task, tree.name, "out", "all", scheduler=where) for where in (None, cluster.address))
        assert remote.to_json() == local.to_json()
    files(tree, "CAM")[1].write_bytes(b"cut")
    assert verify(tree.name, agreement=True, scheduler=cluster.address) == verify(tree.name, agreement=True)
    shutil.copy(next(tree.rglob("calibration.yaml")), "rig.yaml")
    for name, scheduler in {"local": None, "remote": cluster.address}.items():
        extract_bag(os.path.relpath(bag), name, calibration="rig.yaml", like=tree.name, scheduler=scheduler)
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")


def test_refusals(cluster, monkeypatch):
    monkeypatch.setattr(adapter, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed, pytest.raises(NetworkError, match="no Dask scheduler answers"):
        closed.bind(("127.0.0.1", 0))
        runner.run(abs, [1], label="test", scheduler=f"127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(UsageError, match="an address"):
        runner.run(abs, [1], label="test", scheduler="")
    monkeypatch.setattr(adapter, "__version__", "0.0.1")
    with pytest.raises(UsageError, match=r"this machine uavscenes 0\.0\.1"):
        runner.run(abs, [1], label="test", scheduler=cluster.client)


def test_render_and_fuse(cluster, tree, flight, tmp_path):
    write_map(flight, tree, step=4)
    for name, scheduler in {"here": None, "there": cluster.address}.items():
        render_depth(tree, out=tmp_path / name, scheduler=scheduler)
        render_labels(tree, out=tmp_path / name, scheduler=scheduler)
        fuse(tree, tmp_path / name / "map.ply", scheduler=scheduler)
    assert contents(tmp_path / "here") == contents(tmp_path / "there") and len(contents(tmp_path / "here")) == 25


def test_the_manuals_example_with_this_cluster_for_slurms(cluster, tree, monkeypatch):
    shutil.rmtree(tree / "interval1_LIDAR_label")
    stand_in = SimpleNamespace(scale=lambda jobs: None, scheduler_address=cluster.address)
    monkeypatch.setitem(sys.modules, "dask_jobqueue", SimpleNamespace(SLURMCluster=lambda **_: nullcontext(stand_in)))
    code = (REPOSITORY / "docs" / "cluster.md").read_text().partition("```python")[2].partition("```")[0]
    exec(code.replace('"/scratch/UAVScenes"', repr(str(tree))), {})
    assert len(files(tree, "LIDAR_label_id")) == 12
