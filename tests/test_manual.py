"""The docs' code runs, their commands exist, and their links lead somewhere.

The Python of baselines.md, cluster.md, tracking.md and uavdb.md runs beside those features' tests.
"""

import re
import shlex
import shutil

import pytest
import typer

import uavscenes
from uavscenes.cli import COMMANDS
from uavscenes.simulation import write_map

from .conftest import REPOSITORY
from .helpers import files, python, run_folder

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def test_the_readmes_python_runs(release, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL)
    code = "\n".join(blocks).replace('"data/UAVScenes"', repr(str(release))).replace("AMtown02", "AMtown01")
    with pytest.warns(uavscenes.UAVScenesWarning, match="partial"):
        exec(code, {})
    assert "224, 224" in capsys.readouterr().out


@pytest.mark.parametrize("page", ["bags.md", "simulator.md"])
def test_the_manuals_python_runs(page, bag, tmp_path, monkeypatch, capsys):
    (tmp_path / "flight.bag").symlink_to(bag)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)[1], {})
    assert "(256, 306, 3)" in capsys.readouterr().out or list(uavscenes.UAVScenes("synthetic")) == ["loop0", "loop1"]


@pytest.mark.filterwarnings("ignore::uavscenes.errors.UAVScenesWarning")
@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("datasets.md", "[224, 224]"),
        ("scoring.md", "'miou': 1.0"),
        ("loading.md", "torch.int64"),
        ("maps.md", "latitude=40"),
    ],
)
def test_the_task_pages_python_runs(page, printed, sites, flights, tmp_path, monkeypatch, capsys):
    root = shutil.copytree(sites, tmp_path / "data" / "UAVScenes")
    for run in list(root.glob("*/interval5_AMtown01")):
        shutil.copytree(run, run.with_name("interval5_AMtown02"))
    write_map(flights["AMtown01"], root, step=4)
    monkeypatch.chdir(tmp_path)
    for block in re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL):
        exec(block, {})
    assert printed in capsys.readouterr().out


def test_projection_on_arrays(release, tmp_path, monkeypatch):
    for name, kind in {"scan.txt": "LIDAR", "mask.png": "CAM_label_id"}.items():
        (tmp_path / name).symlink_to(files(release, kind)[0])
    shutil.copy(run_folder(release) / "calibration.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/library.md").read_text(), re.DOTALL)[1], found := {})
    assert (found["labels"] == uavscenes.UAVScenes(release)["AMtown01"][0].raw_point_labels()).mean() > 0.85


def test_the_training_example_learns():
    result = python("examples/train_segmenter.py")
    assert float(re.findall(r"accuracy ([\d.]+)", result.stdout)[-1]) > 0.7, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_options_and_links_exist(page):
    text, app = page.read_text(), typer.Typer()
    for name, function in COMMANDS.items():
        app.command(name)(function)
    options = {
        name: {option for each in command.params for option in (*each.opts, *each.secondary_opts)}
        for name, command in typer.main.get_command(app).commands.items()
    }
    for line in re.findall(r"^uavscenes (.*)", text.replace("\\\n", ""), re.MULTILINE):
        name, *words = shlex.split(line, comments=True)
        assert {word.strip("[]") for word in words if "--" in word} <= options[name], line
    assert set(re.findall(r"`(--[a-z-]+)", text)) <= {"--help", "--image"}.union(*options.values())
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists()
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], target
