"""The package as a whole: its start, its demo and its runner."""

import errno
import importlib
import inspect
import re
import threading

import pytest

import uavscenes
from uavscenes import FormatError
from uavscenes.files import atomic_path
from uavscenes.jobs import runner

from .helpers import pixels, python


@pytest.mark.parametrize(
    "arguments",
    [("-c", "from uavscenes import UAVScenes, Bag"), ("-m", "uavscenes", "--help"), ("tools/extract_bag.py", "-h")],
)
def test_starting_loads_neither_torch_nor_numba(arguments):
    result = python("-X", "importtime", *arguments)
    assert result.returncode == 0 and "uavscenes" in result.stderr
    assert not re.search(r"\| +(torch|numba)$", result.stderr, re.MULTILINE)


def test_every_public_name_loads():
    names = [getattr(uavscenes, name).__name__.removeprefix("uavscenes.") for name in uavscenes.__all__]
    assert names == uavscenes.__all__


@pytest.mark.parametrize("package", ["", ".metrics", ".simulation", ".tracking", ".uavdb"])
def test_every_public_signature_can_be_inspected(package):
    module = importlib.import_module(f"uavscenes{package}")
    public = [getattr(module, name) for name in module.__all__]
    members = [member for kind in filter(inspect.isclass, public) for _, member in inspect.getmembers(kind)]
    functions = [each for each in public + members if inspect.isfunction(each) or inspect.ismethod(each)]
    assert [inspect.signature(each) for each in functions if each.__module__.startswith("uavscenes")]


def test_demo(tmp_path):
    result = python("-m", "uavscenes", "demo", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert float(re.search(r"([\d.]+)% like", result.stdout)[1]) > 95
    (picture,) = tmp_path.glob("*.png")
    assert pixels(picture).std() > 30


def test_the_runner_uses_all_cores_and_keeps_order():
    together = threading.Barrier(cores := runner.available_cores(), timeout=60)

    def work(item):
        together.wait()
        if item == 1:
            raise FormatError("bad")
        return item

    results, errors = runner.run(work, range(3 * cores), label="test")
    assert (results, [str(error) for error in errors]) == ([0, *range(2, 3 * cores)], ["bad"])


def test_a_full_disk_stops_the_run_names_the_file_and_keeps_the_old_one(tmp_path):
    path, started = tmp_path / "labels.txt", []
    path.write_text("old")

    def work(item):
        started.append(item)
        with atomic_path(path) as partial:
            partial.write_text("ne")
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match=r"labels\.txt"):
        runner.run(work, range(100), label="test", workers=2)
    assert len(started) <= 2 and list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
