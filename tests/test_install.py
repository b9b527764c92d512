"""A built wheel, outside the checkout, with every extra hidden."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from uavscenes.simulation import write_map

from .conftest import REPOSITORY
from .drones import write_points, write_video

EXTRAS = (
    "distributed cloudpickle torchcodec huggingface_hub lpips safetensors torchvision tensorboard timm transformers "
    "open3d rerun mcap psutil pycocotools pycolmap pyproj skimage sklearn"
)
START = f"""
import sys
sys.modules.update(dict.fromkeys({EXTRAS.split()}))
import uavscenes.cli
assert "site" in uavscenes.__file__
uavscenes.cli.main()
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "demo")
    source = shutil.copytree(REPOSITORY, folder / "source", ignore=ignored)
    build = "import setuptools.build_meta as backend; backend.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(folder / "site")

    def run(*arguments):
        command, environment = [sys.executable, "-c", START, *map(str, arguments)], {"PYTHONPATH": str(folder / "site")}
        return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)

    return run


def test_the_demo_and_a_report_need_no_extra(installed, real_data, tmp_path):
    assert installed("demo", "--out", tmp_path).returncode == 0 and list(tmp_path.glob("*.png"))
    poses = real_data / "uavscenes" / "amtown02_poses_interval1.tum"
    assert installed("eval", "pose", poses, "--predictions", poses, "--report", tmp_path / "page.html").returncode == 0


@pytest.mark.parametrize(
    ("extra", "command"),
    [
        ("cluster", "verify {tree} --scheduler tcp://127.0.0.1:1"),
        ("maps", "render depth {tree}"),
        ("viewer", "view {tree} --save {out}.rrd"),
        ("models", "train image-seg {tree} --out {out} --sequence AMtown01"),
        ("models", "predict depth {tree} --checkpoint {out} --out {out} --sequence AMtown01"),
        ("models", "label {video} --points {points} --out {out}"),
    ],
)
def test_a_feature_names_its_extra(extra, command, installed, tree, flight, tmp_path):
    write_map(flight, tree, step=8)
    drone = {"video": write_video(tmp_path / "v.avi", 3), "points": write_points(tmp_path / "p.txt", [1, 2, 3])}
    result = installed(*(word.format(tree=tree, out=tmp_path / "out", **drone) for word in command.split()))
    assert result.returncode == 1 and f"[{extra}]" in result.stderr and "Traceback" not in result.stderr
