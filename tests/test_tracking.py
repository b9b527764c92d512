"""`eval tracking`: real results, layouts, faults, and the plots."""

import base64
import json
import re
import shutil

import numpy as np
import pytest
from got10k.utils.metrics import rect_iou

from uavscenes import MissingDataError, PredictionError, UAVScenesWarning, UsageError, evaluate
from uavscenes.report import write_plots, write_report
from uavscenes.tracking import find_sequences

from .helpers import pixels, python
from .test_evaluation import Page

BOX, HALF, FAR = "10,10,20,20", "10,10,10,20", "200,200,20,20"
TRUTH = "groundtruth_rect.txt"
NAMES = {"auc": "AUC", "pre": "Pre", "npre": "nPre", "cauc": "cAUC", "macc": "mAcc_first_frame_replaced"}


def write(folder, files):
    for name, rows in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(f"{row}\n" for row in rows))
    return folder


@pytest.fixture
def root(tmp_path):
    return write(tmp_path / "my data é", {f"Test/car/{TRUTH}": [BOX] * 4, f"Test/train/{TRUTH}": [BOX] * 2})


@pytest.fixture
def mine(tmp_path):
    return write(tmp_path / "results" / "mine", {"car.txt": [BOX, HALF, HALF, FAR], "train.txt": [BOX] * 2})


@pytest.fixture
def otb(real_data):
    return real_data / "tracking" / "groundtruth", real_data / "tracking" / "results" / "BACF"


def test_bacf_scores_as_in_the_authors_toolkit(otb):
    expected = json.loads((otb[0].parent / "expected.json").read_text())["BACF"]
    done = python("-X", "importtime", "-m", "uavscenes", "eval", "tracking", otb[0], "--predictions", otb[1], "--json")
    result = json.loads(done.stdout)
    assert (result["task"], result["protocol"], result["version"]) == ("tracking", "webuav-3m", 1)
    assert result["per_sequence"].keys() == expected["sequences"].keys()
    pairs = [(result["per_sequence"][name], row) for name, row in expected["sequences"].items()]
    for ours, theirs in [*pairs, (result["metrics"], expected["overall"])]:
        assert ours == pytest.approx({name: theirs[key] for name, key in NAMES.items()}, abs=1e-12)
    assert not re.search(r"\| +(torch|numba|matplotlib|cv2|scipy)$", done.stderr, re.MULTILINE)


def test_the_101_threshold_recipe(otb):
    areas, thresholds = [], np.linspace(0, 1, 101)
    for name, sequence in find_sequences(otb[0]).items():
        truth, boxes = sequence.truth(), np.loadtxt(otb[1] / f"{name}.txt", delimiter=",")
        boxes[0] = truth[0]
        rates = (rect_iou(boxes, truth)[:, None] >= thresholds).mean(axis=0)
        areas.append((rates.sum() - (rates[0] + rates[-1]) / 2) / 100)
    assert evaluate("tracking", *otb, protocol="101-thresholds").metrics["auc"] == pytest.approx(np.mean(areas))


def test_every_kind_of_root(root, mine):
    write(root, {f"val/boat/{TRUTH}": [BOX], "Test/.hidden/x": [], "Test/readme.txt": []})
    for top, split in ((root, "TEST"), (root / "Test", "test")):
        assert evaluate("tracking", top, mine, split).metrics["macc"] == 0.75
    assert evaluate("tracking", root, mine, sequences=["car"]).metrics["macc"] == 0.5
    assert evaluate("tracking", root / "Test" / "car", mine / "car.txt").metrics["macc"] == 0.5
    assert list(find_sequences(root, "Val")) == list(find_sequences(root / "val", "val")) == ["boat"]
    assert list(find_sequences(root, "all")) == ["car", "train", "boat"]
    for arguments, message in {
        (root, "train"): "no folder for --split train; found Test, val",
        (root / "Test", "train"): "no folder for --split train",
        (root, "test", ("cat",)): "no sequence cat; found car, train",
        (mine,): "expected sequence folders.*found car.txt",
        (root / "none",): "no such folder",
    }.items():
        with pytest.raises(MissingDataError, match=message):
            find_sequences(*arguments)


def test_a_folder_without_truth_makes_the_result_partial(root, mine):
    write(root, {"Test/bus/img/1.jpg": []})
    with pytest.warns(UAVScenesWarning, match="no truth.*bus"):
        assert evaluate("tracking", root, mine).partial


@pytest.mark.parametrize("names", [("Jogging.1", "Jogging.2", "Human4"), ("jogging-1", "Jogging_2", "Human4-2")])
def test_otbs_folders_with_two_targets(tmp_path, names):
    truths = {"Jogging": ([BOX], [FAR]), "Human4": ([], [HALF])}
    for name, targets in truths.items():
        write(tmp_path / "otb" / name, {f"groundtruth_rect.{at}.txt": rows for at, rows in enumerate(targets, 1)})
    out = write(tmp_path / "out", {f"{name}.txt": [box] for name, box in zip(names, (BOX, FAR, HALF), strict=True)})
    result = evaluate("tracking", tmp_path / "otb", out)
    assert list(result.tables["sequence"]) == ["Human4", "Jogging.1", "Jogging.2"] and result.metrics["macc"] == 1


@pytest.mark.parametrize("true", ["0,0,0,0", "NaN,NaN,NaN,NaN"])
@pytest.mark.parametrize("absent", ["nan,nan,nan,nan", "NaN", "", ",,,", "0", "0.000", "0,0,0,0"])
def test_every_way_to_say_absent(root, mine, absent, true):
    write(root, {f"Test/car/{TRUTH}": [BOX, true, BOX, true, BOX]})
    write(mine, {"car.txt": [BOX, absent, absent, BOX, BOX, ""]})
    car = evaluate("tracking", root, mine).tables["sequence"]["car"]
    assert (car["macc"], car["auc"]) == pytest.approx((3 / 5, 2 / 5 * 20 / 21))


def test_all_faults_are_named_at_once(root, mine):
    write(root, {f"Test/{name}/{TRUTH}": [BOX] * 2 for name in "abcde"} | {f"Test/f/{TRUTH}": [BOX, "1,2,x,4"]})
    faulty = {"a": [BOX], "b": [BOX] * 3, "c": [BOX, "1,2,inf,4"], "d": [BOX, "1,2,3"], "f": [BOX] * 2, "z": [BOX]}
    with pytest.raises(PredictionError) as raised:
        evaluate("tracking", root, write(mine, {f"{name}.txt": rows for name, rows in faulty.items()}))
    expected = [
        f"{root / 'Test' / 'f' / TRUTH}: line 2, column w: expected a finite number, found 'x'",
        f"{mine / 'e.txt'}: missing",
        f"{mine / 'a.txt'}: expected a row for each of the 2 frames, the first included; found 1",
        f"{mine / 'b.txt'}: expected a row for each of the 2 frames, the first included; found 3",
        f"{mine / 'c.txt'}: line 2, column w: expected a finite number, found 'inf'",
        f"{mine / 'd.txt'}: line 2: expected 4 columns (x, y, w, h), found 3. The file may be cut short.",
        f"{mine / 'z.txt'}: surplus; it matches no frame",
    ]
    assert list(raised.value.problems) == expected


def test_surplus_results_and_folders_are_named(root, mine):
    write(mine.parent, {"mine/bus.txt": [BOX], "mine/._car.txt": [], "crashed/log": []})
    with pytest.warns(UAVScenesWarning, match="2 surplus"):
        result = evaluate("tracking", root, mine.parent)
    assert result.coverage["surplus"] == [str(mine.parent / "crashed"), str(mine / "bus.txt")]


def test_several_trackers_are_ranked(root, mine, tmp_path):
    baselines = tmp_path / "toolkit" / "Baseline_Results" / "WebUAV-3M"
    write(baselines, {"perfect/car.txt": [BOX] * 4, "perfect/train.txt": [BOX] * 2})
    write(baselines, {"mine/car.txt": [FAR] * 4, "mine/train.txt": [FAR] * 2})
    result = evaluate("tracking", root, [mine, tmp_path / "toolkit"]).to_dict()
    ranking = [(name, row["macc"]) for name, row in result["per_tracker"].items()]
    assert ranking == [("perfect", 1), ("results/mine", 0.75), ("WebUAV-3M/mine", 0)]
    assert result["tracker"] == "perfect" and result["metrics"] == result["trackers"]["perfect"]["metrics"]
    assert result["trackers"]["results/mine"]["per_sequence"]["car"]["macc"] == 0.5
    printed = python("-m", "uavscenes", "eval", "tracking", root, "--predictions", mine, "--predictions", baselines)
    assert re.search(r"car +95\.2 +47\.6 +23\.8\n", printed.stdout)
    assert re.search(r"perfect +95\.2.*\n +results/mine +71\.4.*\n +WebUAV-3M/mine +35\.7.*\n$", printed.stdout)
    poses = write(tmp_path, {"poses.tum": ["1 0 0 0 0 0 0 1"]}) / "poses.tum"
    with pytest.raises(UsageError, match="pose takes one path"):
        evaluate("pose", poses, [poses, poses])


def test_speed(root, mine):
    write(mine, {"times/car_time.txt": [0, 0.1, 0.05, "nan"], "train_time.txt": ["Seconds", 0.2, 0.2]})
    result = evaluate("tracking", root, mine)
    assert (result.tables["sequence"]["car"]["fps"], result.tables["tracker"]["mine"]["fps"]) == (15, 10)


def test_attributes_average_only_their_own_sequences(root, mine):
    write(
        root / "Test", {"car/attributes.txt": [1, 1] + [0] * 12 + [2, 0, 1], "train/attributes.txt": ["1" + ",0" * 16]}
    )
    rows = evaluate("tracking", root, mine).tables["attribute"]
    assert {name: (row["macc"], row["sequences"]) for name, row in rows.items()} == {
        "Low_resolution": (0.75, 2),
        "Partial_occlusion": (0.5, 1),
        "Complexity_easy": (1, 1),
        "Complexity_hard": (0.5, 1),
        "Size_small": (0.75, 2),
        "Length_short": (1, 1),
        "Length_medium": (0.5, 1),
    }


def test_scenarios_pool_frames_and_average_bins(root, mine):
    def rows(*pairs):
        return [f"{light},{occluded},30,0.1,0.5,0.3,0" for light, occluded in pairs]

    write(mine, {"car.txt": [FAR, HALF, HALF, FAR]})  # frame scores 1, 1/2, 1/2, 0
    write(root / "Test", {"car/scenario.txt": rows((1, 0), (2, 1), (90, 2), (300, 0))})
    assert evaluate("tracking", root, mine).tables["scenario"]["Low_light"]["macc"] == pytest.approx((0.75 + 0.5) / 3)
    write(root / "Test", {"train/scenario.txt": rows((225, 0), (224, 0))})
    result = evaluate("tracking", root, mine).to_dict()
    assert [row["macc"] for row in result["per_scenario"].values()] == pytest.approx(
        [(0.75 + 0.5 + 2 / 3) / 3, (4 / 5 + 0) / 2] + [4 / 6] * 5
    )
    curve = result["trackers"]["mine"]["scenario_curves"]["Long-term_occlusion"]
    assert curve == {"indicator": [0, 2], "frames": [5, 1], "accuracy": [0.8, 0]}


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("attributes.txt", [0] * 12, "17 attributes, found 12"),
        ("attributes.txt", [2] * 17, "0 or 1 for Low_resolution, found 2"),
        ("scenario.txt", ["0,0,0,0,0,0,0"], "each of the 4 frames, found 1"),
    ],
)
def test_a_damaged_side_file_costs_its_whole_table_and_no_more(root, mine, name, rows, message):
    write(root / "Test", {"train/attributes.txt": [0] * 17, "train/scenario.txt": ["0,0,0,0,0,0,0"] * 2})
    write(root / "Test", {"car/attributes.txt": [0] * 17} | {f"car/{name}": rows})
    with pytest.warns(UAVScenesWarning, match=f"left out: .*car.{name}: .*{message}"):
        result = evaluate("tracking", root, mine)
    assert result.metrics["macc"] == 0.75 and len(result.tables) == 3 and name[:-4].rstrip("s") not in result.tables


def test_the_four_plots_in_the_page_and_as_files(root, mine, tmp_path):
    name = r"_<script>$\frac$ & 屋顶"
    shutil.copytree(mine, mine.with_name(name))
    write_report(result := evaluate("tracking", root, mine.parent), tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert len(page.links) == 4 and "script" not in page.tags and name in page.text and "paper" not in page.text
    assert r"[0.714] _&lt;script&gt;$\frac$" in base64.b64decode(page.links[2].partition(",")[2]).decode()
    paths = write_plots(result, tmp_path / "plots")
    assert [path.stem for path in paths] == ["precision", "normalised_precision", "success", "complete_success"]
    assert all(np.ptp(pixels(path)[..., :3], axis=2).max() > 100 for path in paths)
    paths[0].unlink()
    failed = python("-m", "uavscenes", "eval", "tracking", root, "--predictions", mine, "--plots", tmp_path / "plots")
    assert failed.returncode == 1 and "--overwrite" in failed.stderr and not paths[0].exists()
