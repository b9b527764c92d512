"""From a folder of predictions to a result, a table and a report."""

import base64
import json
import re
import shutil
from html.parser import HTMLParser

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation
from sklearn.metrics import jaccard_score

import uavscenes
from uavscenes import FormatError, PredictionError, UAVScenesWarning, UsageError, evaluate, read_tum, write_tum
from uavscenes.formats.stamps import format_stamp
from uavscenes.formats.tum import decode_tum, encode_tum
from uavscenes.metrics import DepthScore, lpips
from uavscenes.report import write_report

from .helpers import files, pixels, python, zip_tree

RUNS = {"place": ["HKairport03", "HKairport_GNSS01"], "pose": ["AMtown03", "HKairport03"]}
TASKS = ["image-seg", "lidar-seg", "depth", "place", "pose", "novel-view"]


def save(folder, sample, array):
    path = folder / sample["sequence"] / format_stamp(sample["stamp"])
    path.parent.mkdir(parents=True, exist_ok=True)
    if array.dtype == np.uint8:
        Image.fromarray(array).save(f"{path}.png")
    else:
        np.save(f"{path}.npy", array)


@pytest.fixture(scope="module")
def perfect(sites, flights, tmp_path_factory):
    """Each task's truth, saved as a user of its dataset would."""
    out, one = tmp_path_factory.mktemp("predictions"), {"root": sites, "split": "test", "sequences": ["AMtown01"]}
    for sample in uavscenes.ImageSegDataset(**one):
        save(out / "image-seg", sample, sample["mask"].byte().numpy())
    for sample in uavscenes.LidarSegDataset(**one):
        save(out / "lidar-seg", sample, sample["labels"].numpy())
    for number, sample in enumerate(uavscenes.DepthDataset(**one)):
        save(out / "depth", sample, cv2.resize(flights["AMtown01"].picture(5 * number).depth, (448, 448)))
    for sample in uavscenes.NovelViewDataset(**one, normalize=False):
        save(out / "novel-view", sample, sample["image"].permute(1, 2, 0).numpy())
    for run in uavscenes.PlaceRecognitionDataset(sites, "test", sequences=RUNS["place"]).sequences:
        (out / "place" / run.name).mkdir(parents=True)
        np.save(out / "place" / run.name / "descriptors.npy", run.rtk[:, 3:])
    for name in RUNS["pose"]:
        stamps = flights[name].image_stamps[::5]
        write_tum(out / "pose" / name / "poses.tum", stamps, flights[name].world_from_camera(stamps))
    return out


@pytest.fixture
def mine(perfect, tmp_path):
    return shutil.copytree(perfect, tmp_path / "my results é")


def score(task, root, folder, **options):
    defaults = {"sequences": RUNS.get(task, ["AMtown01"])} | ({"lpips": "none"} if task == "novel-view" else {})
    return evaluate(task, root, folder / task, **defaults | options)


def saved(folder, task):
    return sorted((folder / task).glob("*/*"))


@pytest.mark.parametrize(
    ("task", "metric", "expected"),
    list(
        zip(TASKS, ["miou", "miou", "absrel", "recall@1", "median_position_m", "ssim"], [1, 1, 0, 1, 0, 1], strict=True)
    ),
)
def test_the_truth_scores_perfectly_from_folders_and_zips(sites, perfect, tmp_path, task, metric, expected):
    result = score(task, sites, perfect)
    assert result.metrics[metric] == pytest.approx(expected, abs=0.005 if task == "depth" else 1e-6)
    assert score(task, zip_tree(sites, tmp_path), perfect, workers=1).metrics == result.metrics
    stored = json.loads(result.to_json(), parse_constant=pytest.fail)
    assert (stored["task"], stored["version"], stored["partial"]) == (task, 1, False)


def test_full_size_predictions_are_summed_over_the_split(sites, tmp_path):
    samples = list(uavscenes.ImageSegDataset(sites, sequences=["AMtown01"], size=None))
    truth = np.stack([sample["mask"].byte().numpy() for sample in samples])
    guess = np.roll(truth, 3, axis=2)
    for sample, mask in zip(samples, guess, strict=True):
        save(tmp_path / "image-seg", sample, mask)
    result, kept = score("image-seg", sites, tmp_path), truth > 0
    expected = jaccard_score(truth[kept], guess[kept], labels=np.unique(truth[kept]), average="macro")
    assert result.metrics["miou"] == pytest.approx(expected) and result.details["scored_at"] == "full size"
    expected = jaccard_score(truth.ravel(), guess.ravel(), average="macro")
    assert score("image-seg", sites, tmp_path, protocol="all-classes").metrics["miou"] == pytest.approx(expected)


def test_the_labels_alone_are_enough_to_score(sites, perfect, tmp_path):
    root = shutil.copytree(sites, tmp_path / "data", ignore=shutil.ignore_patterns("*CAM_LIDAR"))
    result = score("image-seg", root, perfect)
    assert result.metrics["miou"] == score("lidar-seg", root, perfect).metrics["miou"] == 1
    assert "centre square" in result.details["scored_at"]


def test_every_bad_prediction_is_named_at_once(sites, mine):
    missing, small, raw, cut, twin = saved(mine, "image-seg")[:5]
    missing.rename(surplus := missing.with_name("1700000099.000000000.png"))
    Image.new("L", (100, 100)).save(small)
    Image.new("L", (224, 224), 24).save(raw)
    cut.write_bytes(cut.read_bytes()[:-30])
    shutil.copy(twin, twin.with_name(twin.stem.replace(".", "") + ".png"))
    with pytest.raises(PredictionError) as caught:
        score("image-seg", sites, mine)
    causes = {
        missing: "missing",
        small: "100 x 100",
        raw: "raw ids",
        cut: "cut short",
        twin: "same",
        surplus: "surplus",
    }
    assert len(caught.value.problems) == len(causes)
    for path, cause in causes.items():
        assert any(str(path) in problem and cause in problem for problem in caught.value.problems)


def test_sizes_cannot_be_mixed_and_others_must_be_named(sites, mine):
    Image.new("L", (306, 256)).save(first := saved(mine, "image-seg")[0])
    with pytest.raises(PredictionError, match=f"{first.name}: at full size, but others are at the centre square"):
        score("image-seg", sites, mine)
    for sample in uavscenes.ImageSegDataset(sites, sequences=["AMtown01"], size=(64, 96)):
        save(mine / "image-seg", sample, sample["mask"].byte().numpy())
    assert score("image-seg", sites, mine, size=(64, 96)).metrics["miou"] == 1


def test_surplus_is_named_and_leaves_the_score_alone(sites, mine):
    shutil.copytree(mine / "lidar-seg" / "AMtown01", mine / "lidar-seg" / "AMtown02")
    shutil.copytree(mine / "depth" / "AMtown01", mine / "lidar-seg" / "AMtown01" / "old")
    for folder in ("", "AMtown01"):
        np.save(mine / "lidar-seg" / folder / "extra.npy", [1])
    with pytest.warns(UAVScenesWarning, match=r"4 surplus.*AMtown02.*old.*extra\.npy"):
        result = score("lidar-seg", sites, mine)
    assert result.metrics["miou"] == 1 and len(result.to_dict()["surplus"]) == 4


def test_raw_ids_are_caught_even_if_all_are_valid_classes(sites, mine):
    for path, truth in zip(saved(mine, "lidar-seg"), files(sites, "LIDAR_label_id"), strict=False):
        np.save(path, np.loadtxt(truth, int))
    assert score("lidar-seg", sites, mine, ids="raw").metrics["miou"] == 1
    for path in saved(mine, "lidar-seg"):
        np.save(path, np.load(path) * (np.load(path) < 19))
    with pytest.raises(PredictionError, match=r"raw ids.*green field \(class 10\) is mostly predicted as 13"):
        score("lidar-seg", sites, mine)
    assert score("lidar-seg", sites, mine, ids="classes").metrics["accuracy"] < 0.5


@pytest.mark.parametrize(
    ("task", "change", "message"),
    [
        ("lidar-seg", lambda array: array[1:], "a class for each of"),
        ("lidar-seg", lambda array: np.eye(19)[array], "argmax"),
        ("lidar-seg", lambda array: array * np.nan, "not finite"),
        ("lidar-seg", lambda array: array.astype(object), "Python objects"),
        ("depth", lambda array: np.where(array == array[0, 0], np.nan, array), "not finite"),
        ("depth", lambda array: array.astype("u2"), "as floats"),
        ("depth", lambda array: np.dstack([array] * 3), "H x W"),
        ("depth", lambda array: array[:306, :256], "transposed"),
        ("place", lambda array: array[1:], "5 rows for the 6 frames"),
        ("place", lambda array: array * [1, np.inf], "descriptor 0 is not finite"),
        ("place", lambda array: array.ravel(), "a row of numbers"),
    ],
)
def test_misshapen_arrays(sites, mine, task, change, message):
    path = saved(mine, task)[1]
    np.save(path, change(np.load(path)))
    with pytest.raises(PredictionError, match=f"{re.escape(str(path))}: .*{message}"):
        score(task, sites, mine)


def test_a_damaged_truth_is_not_blamed_on_the_prediction(sites, perfect, tmp_path):
    root = shutil.copytree(sites, tmp_path / "data")
    files(root, "LIDAR_label_id")[0].write_text("1\n2\n")
    with pytest.raises(PredictionError, match=r"LIDAR_label_id.*2 labels for"):
        score("lidar-seg", root, perfect)


def test_depth_is_scored_at_the_full_size_pixels(sites, mine):
    expected, square = DepthScore("monodepth2", "median"), DepthScore()
    for frame, path in zip(uavscenes.UAVScenes(sites)["AMtown01"], saved(mine, "depth"), strict=True):
        np.save(path, small := np.load(path)[::16, ::16] / 3)
        expected.update(small, frame.depth())
        square.update(small, frame.depth()[:, 25:281])
    result = score("depth", sites, mine, protocol="monodepth2", align="median")
    assert result.metrics == pytest.approx(expected.compute()) and result.protocol == "monodepth2+median"
    assert score("depth", sites, mine, centre_square=True).metrics == pytest.approx(square.compute())


def test_scattered_zeros_in_a_small_depth_map_are_reported(sites, mine):
    depth = np.load(path := saved(mine, "depth")[3])[::4, ::4].copy()
    depth[::7, ::7] = 0
    np.save(path, depth)
    with pytest.warns(UAVScenesWarning, match=f"not positive.*{path.name}"):
        assert "306 x 256" in " ".join(score("depth", sites, mine).notes)


def test_a_partial_split_says_so(sites, perfect):
    with pytest.warns(UAVScenesWarning, match="partial"):
        result = evaluate("place", sites, perfect / "place", radius=3)
    assert result.partial and "HKisland03" in result.coverage["missing_runs"]
    assert result.metrics["recall@10"] == 1 - result.details["queries_without_positive"] / 6 < 1


def test_missing_and_surplus_poses(sites, mine):
    path = saved(mine, "pose")[0]
    track = read_tum(path)
    write_tum(path, [*track.stamps[7:], track.stamps[-1] + 10**9], track.matrices[6:][[1, 2, 3, 4, 5, 0]])
    with pytest.raises(PredictionError, match=f"poses.tum: .* 7 of the 12 frames: {format_stamp(track.stamps[0])}"):
        score("pose", sites, mine)
    with pytest.warns(UAVScenesWarning) as caught:
        failed, skipped = (score("pose", sites, mine, missing=fate) for fate in ("fail", "skip"))
    assert format_stamp(track.stamps[-1] + 10**9) in str(caught[0].message)
    assert failed.tables["site"]["AMtown"]["recall_1m_1deg"] == 5 / 12 and not failed.partial
    assert failed.to_dict()["metrics"]["median_position_m"] is None
    assert skipped.metrics["recall_1m_1deg"] == 1 and skipped.partial
    assert (failed.coverage["frames"], skipped.coverage["frames"]) == (24, 17)


# From evo 1.38.1, `evo_ape tum`: the median, mean and RMSE of position, then of angle.
@pytest.mark.filterwarnings("ignore::uavscenes.errors.UAVScenesWarning")
@pytest.mark.parametrize(
    ("max_gap", "align", "pairs", "expected"),
    [
        (0.05, "none", 6899, [440.322119, 440.525628, 440.525941, 178.431967, 178.335062, 178.337254]),
        (0.05, "se3", 6899, [0.733219, 0.70583, 0.722952, 178.430008, 178.333668, 178.335859]),
        (0.05, "sim3", 6899, [0.683014, 0.683899, 0.698533, 178.430008, 178.333668, 178.335859]),
        (0.01, "sim3", 4, [0.296252, 0.3328, 0.391353, 178.267541, 178.004529, 178.005669]),
    ],
)
def test_the_real_tracks_score_as_in_evo(real_data, max_gap, align, pairs, expected):
    truth, track = (real_data / "uavscenes" / f"amtown02_{name}.tum" for name in ("poses_interval1", "gps_track"))
    result = evaluate("pose", truth, track, align=align, max_gap=max_gap, missing="skip")
    names = [f"{kind}_{unit}" for unit in ("position_m", "rotation_deg") for kind in ("median", "mean", "rmse")]
    assert [result.metrics[name] for name in names] == pytest.approx(expected, abs=2e-6)
    assert len(result.ranking.frames) == pairs


def test_the_real_trajectory_matches_the_real_pose_file(real_data, tmp_path):
    (tmp_path / "AMtown02").mkdir()
    shutil.copy(real_data / "uavscenes" / "amtown02_poses_interval1.tum", tmp_path / "AMtown02" / "poses.tum")
    with pytest.warns(UAVScenesWarning, match="6876 surplus|1357 frame"):
        result = evaluate("pose", real_data / "uavscenes" / "release", tmp_path, "all")
    assert result.metrics["rmse_position_m"] < 1e-4 and result.metrics["rmse_rotation_deg"] < 1e-3


@given(st.lists(st.integers(0, 2**62), min_size=1, max_size=9, unique=True), st.integers(0, 2**32))
def test_tum_files_keep_every_nanosecond(stamps, seed):
    matrices = np.tile(np.eye(4), (len(stamps), 1, 1))
    matrices[:, :3, :3] = Rotation.random(len(stamps), random_state=seed % 2**32).as_matrix()
    matrices[:, :3, 3] = np.random.default_rng(seed).normal(0, 1e6, (len(stamps), 3))
    track = decode_tum(encode_tum(stamps, matrices))
    assert track.stamps.tolist() == sorted(stamps) and np.allclose(
        track.matrices, matrices[np.argsort(stamps)], 0, 1e-12
    )


def test_tum_by_hand_and_its_faults():
    for text in ("# a title\n1.5 1 2 3 0 0 1 0", "\ufefftimestamp;qw;qx;qy;qz;tx;ty;tz\r\n1,5;0;0;0;1;1;2;3\r\n"):
        track = decode_tum(text.encode())
        assert track.stamps == [1_500_000_000] and track.matrices[0, :3].tolist() == [
            [-1, 0, 0, 1],
            [0, -1, 0, 2],
            [0, 0, 1, 3],
        ]
    for text, message in {
        "1 0 0 1 0 1 2 3": "line 1: .*length",
        "1 1 2 3 0 0 0 1\n2 1 nan 3 0 0 0 1": "line 2, column ty",
        "1 1 2 3 0 0 0 1\n1 1 2 4 0 0 0 1": "lines 1 and 2",
        "# t x y z qw qx qy qz\n1 1 2 3 1 0 0 0": "qw before qx",
        "# 2024\n#timestamp [ns],p_x,p_y,p_z,q_w,q_x,q_y,q_z\n1,1,2,3,1,0,0,0": "qw before qx",
        "\n": "no poses",
    }.items():
        with pytest.raises(FormatError, match=message):
            decode_tum(text.encode())
    with pytest.raises(UsageError, match="integer nanoseconds"):
        encode_tum([1.5], [np.eye(4)])


def test_without_lpips_weights_the_other_two_are_given(sites, mine, monkeypatch):
    def offline(name):
        raise OSError("no network")

    monkeypatch.setattr(lpips, "load_features", offline)
    for path in saved(mine, "novel-view"):
        Image.fromarray(pixels(path) ^ 1).save(path)
    with pytest.warns(UAVScenesWarning, match="LPIPS is left out.*no network"):
        result = score("novel-view", sites, mine, lpips="nerfstudio")
    assert list(result.metrics) == ["psnr", "ssim"] and result.metrics["psnr"] == pytest.approx(20 * np.log10(255))
    Image.new("RGB", (100, 84)).save(path)
    with pytest.raises(PredictionError, match=f"{path.name}: 100 x 84; expected 306 x 256"):
        score("novel-view", sites, mine)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("task", TASKS)
def test_the_report_is_one_page_with_plots_frames_and_the_papers_figures(sites, perfect, tmp_path, task):
    write_report(result := score(task, sites, perfect), path := tmp_path / "report.html")
    page, kinds = Page(path), ("data:image/svg+xml", "data:image/jpeg")
    assert {link.partition(";")[0] for link in page.links} == set(kinds)
    assert all(words in page.text for words in ("from the paper", "This result", "Worst frames", "Best frames"))
    assert format_stamp(result.ranking.best_first[-1].stamp) in page.text
    with pytest.raises(UsageError, match="overwrite"):
        write_report(result, path)


def test_users_names_stay_text_in_the_report(sites, perfect, tmp_path):
    root, name = shutil.copytree(sites, tmp_path / "data"), r"<script>$\frac$ & 屋顶"
    table = [
        {"id": raw, "name": name * (raw == 1) + str(raw)}
        for raw in uavscenes.UAVScenes(root)["AMtown01"].classes.raw_ids
    ]
    (root / "interval5_CAM_LIDAR" / "interval5_AMtown01" / "classes.yaml").write_text(
        json.dumps(table, ensure_ascii=False)
    )
    write_report(score("image-seg", root, perfect), tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert "script" not in page.tags and name in page.text
    assert r"&lt;script&gt;$\frac$" in base64.b64decode(page.links[0].partition(",")[2]).decode()


def test_the_command(sites, mine):
    command = (
        "-m",
        "uavscenes",
        "eval",
        "lidar-seg",
        sites,
        "--predictions",
        mine / "lidar-seg",
        "--sequence",
        "AMtown01",
    )
    done = python("-X", "importtime", *command, "--json", "--report", mine / "new" / "page.html")
    assert json.loads(done.stdout)["metrics"]["miou"] == 1 and (mine / "new" / "page.html").exists()
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)
    assert re.search(r"roof +100\.0", python(*command).stdout)
    assert python(*command, "--radius", "5").stderr == "error: lidar-seg does not take --radius\n"
    (missing := saved(mine, "lidar-seg")[4]).unlink()
    failed = python(*command, "--json")
    assert (failed.returncode, failed.stdout, failed.stderr) == (1, "", f"error: {missing}: missing\n")
