"""`track`: running trackers, and what is written."""

import json
import re
import shutil

import cv2
import got10k.trackers
import numpy as np
import pytest
from PIL import Image

from uavscenes import FormatError, UsageError, evaluate
from uavscenes.tracking import MIL, find_sequences, read_boxes, run_tracker, track

from .conftest import REPOSITORY
from .helpers import contents, kill_when, python

RED = (255, 0, 0)


def picture(left):
    image = np.random.default_rng(0).integers(0, 40, (60, 120, 3), np.uint8)  # MIL loses its way on a flat ground
    image[20:36, left : left + 16] = RED
    return image


def write_sequence(folder, frames=12, first=1, count=12):
    """A red square that moves a pixel in five frames, in images whose names have no leading zeros."""
    (folder / "img").mkdir(parents=True)
    for number in range(1, frames + 1):
        Image.fromarray(picture(10 + number // 5)).save(folder / "img" / f"{number}.png")
    rows = [f"{10 + number // 5},20,16,16\n" for number in range(first, first + count)]
    (folder / "groundtruth_rect.txt").write_text("".join(rows))
    return folder


@pytest.fixture
def root(tmp_path):
    for name in ("a", "b"):
        write_sequence(tmp_path / "data" / "WebUAV-3M" / "Test" / name)
    return tmp_path / "data" / "WebUAV-3M"


class Red:
    def init(self, image, box):
        print("a tracker that talks")

    def update(self, image):
        return cv2.boundingRect((image == RED).all(axis=2).astype(np.uint8))


class Says:
    def __init__(self, answer):
        self.answer = answer

    def init(self, image, box):
        self.image = image

    def update(self, image):
        return self.answer


def test_the_command_writes_the_toolkits_files_and_scores_them(root, tmp_path):
    command = "-m", "uavscenes", "track", root, "--out", (out := tmp_path / "out"), "--json", "--tracker"
    result = json.loads(python(*command, "tests.test_tracking_runs:Red").stdout)
    assert result["metrics"]["macc"] == 1 and result["per_tracker"]["out"]["fps"] > 0
    assert (out / "a.txt").read_text().splitlines()[-1] == "12.000,20.000,16.000,16.000"
    assert np.loadtxt(out / "times" / "b_time.txt").shape == (12,)
    before, refused = contents(out), python(*command, "mil")
    assert refused.returncode == 1 and "has results of tests.test_tracking_runs:Red" in refused.stderr
    assert contents(out) == before


def test_a_killed_run_resumes_and_nothing_is_replaced_unasked(root, tmp_path):
    name, out, stall = f"{tmp_path / 'stalls.py'}:Tracker", tmp_path / "out", tmp_path / "stall"
    (tmp_path / "stalls.py").write_text(
        "import os, time\n"
        "class Tracker:\n"
        "    def init(self, image, box):\n"
        f"        time.sleep(60 * all(map(os.path.exists, {[str(stall), str(out / 'a.txt')]})))\n"
        "    def update(self, image): return 1, 2, 3, 4\n"
    )
    stall.touch()
    kill_when((out / "a.txt").exists, "-m", "uavscenes", "track", root, "--out", out, "--tracker", name)
    stall.unlink()
    (out / "a.txt").write_text("edited")
    assert track(name, root, out) == (["b"], ["a"], []) and (out / "a.txt").read_text() == "edited"
    (tmp_path / "v2").mkdir()
    namesake = f"{shutil.copy(tmp_path / 'stalls.py', tmp_path / 'v2')}:Tracker"
    for other, options in (Red, {}), (Red, {"overwrite": True, "sequences": ["a"]}), (namesake, {}):
        with pytest.raises(UsageError, match="has results of stalls:Tracker"):
            track(other, root, out, **options)
    assert track(Red, root, out, overwrite=True).written == ["a", "b"]


@pytest.mark.parametrize(
    ("answer", "box"),
    [
        (np.array([[1.5, 2, 3, 4]], np.float32), [1.5, 2, 3, 4]),
        ((True, (1, 2, 3, 4)), [1, 2, 3, 4]),
        *((absent, [0] * 4) for absent in ((False, (1, 2, 3, 4)), (np.False_, None), None, [], [0], [np.nan] * 4)),
    ],
)
def test_what_update_may_return(answer, box):
    assert run_tracker(Says(answer), [picture(5)] * 2, (5, 20, 16, 16))[0].tolist() == [[5, 20, 16, 16], box]


@pytest.mark.parametrize("answer", [(1, 2), (1, 2, 3), (1, 2, np.inf, 4), {"box": 1}, "lost", ((1, 2, 3, 4), 0.9)])
def test_what_it_may_not(answer):
    with pytest.raises(UsageError, match="frame 2: update must return"):
        run_tracker(Says(answer), [picture(5)] * 2, (5, 20, 16, 16))


def test_each_kind_of_tracker_gets_its_pixels():
    def seen(tracker, pixels=None):
        run_tracker(tracker, [picture(0)], (0, 20, 16, 16), pixels)
        return type(tracker.image), tuple(np.asarray(tracker.image)[20, 0])

    assert seen(Says(None)) == (np.ndarray, RED)
    assert seen(Says(None), "bgr") == seen(type("Own", (Says,), {"pixels": "bgr"})(None)) == (np.ndarray, RED[::-1])
    assert seen(type("Theirs", (Says, got10k.trackers.Tracker), {})(None)) == (Image.Image, RED)


@pytest.mark.parametrize("name", ["got10k.trackers:IdentityTracker", "cv2:TrackerMIL", "cv2:TrackerMIL.create", "MIL"])
def test_other_peoples_trackers(root, tmp_path, name):
    assert track(name, root, tmp_path / "out", sequences=["a"]).written == ["a"]
    assert evaluate("tracking", root, tmp_path / "out", sequences=["a"]).metrics["pre"] == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((name, "mil, module:Class") for name in ("kcf", "./a:X", "absent.py:X")),
        ("absent:X", "cannot be imported"),
        ("json:X", "has no X"),
    ],
)
def test_bad_tracker_names(root, tmp_path, name, message):
    with pytest.raises(UsageError, match=message):
        track(name, root, tmp_path / "out")


def test_more_images_than_boxes(tmp_path):
    write_sequence(tmp_path / "otb" / "David", 320, 300, 21)
    write_sequence(tmp_path / "otb" / "Freeman4", 20, 1, 8)
    write_sequence(tmp_path / "otb" / "mine", 20, 6, 8)
    written, _, (error,) = track(Red, tmp_path / "otb", out := tmp_path / "out")
    assert written == ["David", "Freeman4"] and re.search("20 frames.* 8 true boxes.*--first-frame", str(error))
    assert track(Red, tmp_path / "otb", out, first_frame=6).written == ["mine"]
    assert evaluate("tracking", tmp_path / "otb", out).metrics["macc"] == 1


def test_a_damaged_image_costs_only_its_sequence(root, tmp_path):
    (damaged := root / "Test" / "a" / "img" / "7.png").write_bytes(b"")
    written, _, (error,) = track(Red, root, tmp_path / "out")
    assert written == ["b"] and str(damaged) in str(error) and not (tmp_path / "out" / "a.txt").exists()


@pytest.mark.parametrize("box", [(50, 30, 2, 2), (-10, -10, 30, 30), (110, 50, 30, 30), (0, 0, 120, 60)])
def test_the_example_takes_tiny_boxes_and_those_at_the_edge(box):
    boxes, _ = run_tracker(MIL, [picture(40)] * 2, box)
    assert boxes[1, 2:].tolist() == list(box[2:]) and np.abs(boxes[1] - box).max() <= 25  # the radius of its search


def test_the_example_follows_a_real_drone(real_data, tmp_path):
    clips, folder = real_data / "drones" / "clips", tmp_path / "drone"
    folder.mkdir()
    shutil.copy(clips / "V_DRONE_001.mp4", folder)
    truth = read_boxes(clips / "V_DRONE_001.boxes.txt")[:80]
    np.savetxt(folder / "groundtruth_rect.txt", truth)
    with pytest.raises(FormatError, match="301 frames"):
        find_sequences(folder)["drone"].images()
    scores = {}
    for name, tracker in {"mil": "mil", "still": Says(truth[0])}.items():
        track(tracker, folder, tmp_path / name, first_frame=1)
        scores[name] = evaluate("tracking", folder, tmp_path / name).metrics["pre"]
    assert scores["mil"] > 0.95 and scores["still"] < 0.5


def test_the_manuals_python_runs(root, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for block in re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / "tracking.md").read_text(), re.DOTALL):
        exec(block, {})
    assert "'pre': 1.0" in capsys.readouterr().out
