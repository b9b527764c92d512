"""Each writing command is killed, interrupted and short of disk, and must then end as if nothing had happened.

`pack` and `train` have their own such tests.
"""

import os
import random
import shutil
import signal
import subprocess
import sys

import pytest

from uavscenes import write_tum
from uavscenes.simulation import write_map

from .conftest import REPOSITORY
from .drones import write_points, write_video
from .helpers import contents, files, python, zip_tree
from .servers import serving
from .test_tracking_runs import write_sequence

# Commands that make a single file cannot resume, and replace nothing unasked.
COMMANDS = {
    "extract": "extract {bag} --out {out} --navigation",
    "project": "project {tree} --out {out} --color --ply",
    "download": "download {out} --mirror {mirror} --sequence AMtown01",
    "export colmap": "export colmap {tree} --out {out}",
    "export mmseg": "export mmseg {tree} --out {out}",
    "export semantickitti": "export semantickitti {tree} --out {out}",
    "render depth": "render depth {tree} --map {cloud} --out {out}",
    "render labels": "render labels {tree} --map {mesh} --out {out} --color",
    "fuse": "fuse {tree} --out {out}/map.ply --overwrite",
    "poses": "poses {out} {tum}",
    "calibrate": "calibrate {real} --pairs 4 --out {out}/camera.yaml --overwrite",
    "picture": "show {tree} --out {out}/frame.png --overwrite",
    "video": "show {tree} --out {out}/run.mp4 --overwrite",
    "eval": "eval pose {tum} --predictions {tum} --report {out}/report.html --plots {out} --overwrite",
    "label": "label {video} --points {points} --out {out} --no-masks --every 4",
    "track": "track {sequences} --out {out} --tracker mil",
}
# Logs that grow an entry at a time, and times that differ from run to run.
APPENDED, TIMED = ("records/", "trackers.json"), ("times/",)
SEED = int(os.environ.get("UAVSCENES_TEST_SEED", 0))


@pytest.fixture(scope="module")
def inputs(release, sites, bag, flight, real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_tum(tum := folder / "poses.tum", flight.image_stamps, flight.world_from_camera(flight.image_stamps))
    for name in "abc":
        write_sequence(folder / "sequences" / name)
    (cloud := folder / "cloud.txt").write_text("".join(f"{x} {y} 0\n" for x in range(99) for y in range(99)))
    found = {"tree": release, "bag": bag, "tum": tum, "cloud": cloud, "mesh": write_map(flight, folder, step=4)}
    found |= {"video": write_video(folder / "v.avi"), "points": write_points(folder / "p.txt", range(1, 46))}
    with serving(zip_tree(sites, folder / "zips")) as server:
        yield found | {"mirror": server.url, "real": real_data / "uavscenes/release", "sequences": folder / "sequences"}


def stopped(how, number, out, arguments):
    """The process's whole group must be gone when it returns."""
    command = [sys.executable, REPOSITORY / "tests" / "interrupted.py", how, str(number), out, *arguments]
    environment = os.environ | {"no_proxy": "127.0.0.1", "PYTHONPATH": str(REPOSITORY)}
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=environment, start_new_session=True
    ) as process:
        errors = process.communicate(timeout=300)[1]
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    assert "Traceback" not in errors, errors
    return process.returncode, errors


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_survives(name, inputs, tmp_path):
    out, chance = tmp_path / "out", random.Random(f"{name} {SEED}")
    arguments = [word.format(out=out, **inputs) for word in COMMANDS[name].split()]

    def start_anew():
        shutil.rmtree(out, ignore_errors=True)
        if name == "poses":
            shutil.copytree(files(inputs["tree"], "CAM")[0].parent, out / "interval1_mine" / "interval1_CAM")
        return contents(out)

    def written():
        return {path: data for path, data in contents(out).items() if not any(part in path for part in TIMED)}

    before = start_anew()
    assert stopped("kill", 0, out, arguments)[0] == 0
    whole = written()
    new = [path for path in whole if path not in before and not (out / path).is_symlink()]
    largest = max(len(whole[path]) for path in new)
    start_anew()
    expected = {"full": 1, "cut": -signal.SIGXFSZ, "ctrl-c": 130, "kill": -signal.SIGKILL}
    for how, code in expected.items():
        # Each goes on from what the one before left, while there is something left to do.
        if len(left := [path for path in new if path not in written()]) < 2 or largest not in map(
            len, map(whole.get, left)
        ):
            start_anew()
            left = new
        number = chance.randrange(1, largest) if how in ("full", "cut") else chance.randint(1, len(left))
        status, errors = stopped(how, number, out, arguments)
        assert status == code, (how, number, errors)
        assert how != "full" or "error: /" in errors, "the message names the file"
        for path, data in written().items():
            is_hidden = any(part.startswith(".") for part in path.split("/"))
            assert is_hidden or path.startswith(APPENDED) or data == whole[path], (how, number, path)
    assert stopped("kill", 0, out, arguments)[0] == 0
    assert written() == whole


def test_workers_without_shared_memory_stop_the_training(release, tmp_path):
    options = "--sequence AMtown01 --backbone test_resnet --no-pretrained --channels 8 --workers 1 --device cpu"
    arguments = ["train", "image-seg", release, "--out", tmp_path, *options.split()]
    result = python("-m", "tests.interrupted", "full", 100_000, tmp_path, *arguments)
    assert result.returncode == 1 and "error: a batch does not fit in shared memory" in result.stderr


def test_a_full_disk_does_not_stop_what_only_compiles(release, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert stopped("full", 100, tmp_path, ["info", release, "--classes"])[0] == 0
