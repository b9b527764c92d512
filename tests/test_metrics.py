"""Each metric against an independent implementation, and against cases worked out by hand."""

import pickle
import tracemalloc
from functools import partial
from unittest import mock

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from sklearn import metrics as sk
from sklearn.neighbors import NearestNeighbors
from torchmetrics.functional.classification import multiclass_jaccard_index
from torchmetrics.functional.image.lpips import _LPIPS

from uavscenes import UsageError
from uavscenes.evaluation.published import PUBLISHED
from uavscenes.geometry.alignment import aligned
from uavscenes.metrics import DepthScore, PlaceScore, PoseScore, SegmentationScore, ViewScore, lpips

from .helpers import pixels

seeds = st.integers(0, 2**32)


def scored(score, *arguments):
    score.update(*arguments)
    return score


@given(seeds, st.integers(1, 500), st.sampled_from([1, 3, 40]), st.sampled_from(["u1", "i2", ">i4", "i8", "f4"]))
def test_confusion_equals_scikit_learns(seed, length, run, dtype):
    random = np.random.default_rng(seed)
    truth, prediction = (random.integers(0, 19, length).repeat(run)[start:][: length * run - 1] for start in (0, 1))
    score = scored(SegmentationScore("all-classes"), prediction.astype(dtype), truth.astype("u1")[::-1].copy()[::-1])
    expected = sk.confusion_matrix(truth, prediction, labels=range(19)) if len(truth) else np.zeros((19, 19))
    assert np.array_equal(score.confusion, expected)


def test_iou_and_accuracy_equal_torchmetrics_and_scikit_learn():
    random = np.random.default_rng(0)
    truth = random.integers(0, 17, (4, 30, 31))
    prediction = np.where(random.random(truth.shape) < 0.4, random.integers(0, 18, truth.shape), truth)
    kept = truth > 0
    paper = scored(SegmentationScore(), torch.tensor(prediction), torch.tensor(truth))
    expected = sk.jaccard_score(truth[kept], prediction[kept], labels=range(1, 18), average="macro")
    assert paper.compute()["miou"] == pytest.approx(expected) and paper.absent == ["truck"]
    assert paper.compute()["accuracy"] == pytest.approx(sk.accuracy_score(truth[kept], prediction[kept]))
    recall = sk.recall_score(truth[kept], prediction[kept], labels=range(1, 17), average="macro")
    assert paper.compute()["class_accuracy"] == pytest.approx(recall)
    truth[0, :5] = 255
    expected = multiclass_jaccard_index(torch.tensor(prediction), torch.tensor(truth), 19, ignore_index=255)
    assert scored(SegmentationScore("all-classes"), prediction, truth).compute()["miou"] == pytest.approx(expected)


def test_the_paper_protocol_by_hand():
    score = scored(SegmentationScore(), [1, 5, 1, 0, 1, 2, 255, 3, 7], [0, 0, 1, 1, 2, 2, 2, 2, 255])
    # Roof: 1 hit, 1 lost to background, 1 taken from dirt road. Pool is only predicted on background.
    assert [score.iou[name] for name in ("roof", "dirt road", "paved road")] == [1 / 3, 1 / 4, 0]
    assert "pool" in score.absent and "container" in score.absent and len(score.absent) == 15
    assert score.compute() == pytest.approx({"miou": 7 / 36, "accuracy": 2 / 6, "class_accuracy": 3 / 8})


def test_the_mean_of_the_papers_resnet_34_row():
    score, row = SegmentationScore(), PUBLISHED["image-seg"].tables["ResNet-34"]
    for number, name in enumerate(score.names[1:], 1):
        score.update(np.where(np.arange(1000) < round(1000 * row[name]["iou"]), number, 0), np.full(1000, number))
    assert round(100 * score.compute()["miou"], 1) == 59.9


@pytest.mark.parametrize("task", ["image-seg", "lidar-seg"])
def test_the_published_rows_add_up(task):
    for method, row in PUBLISHED[task].tables.items():
        mean = np.mean([entry["iou"] for entry in row.values()])
        assert mean == pytest.approx(PUBLISHED[task].methods[method]["miou"], abs=0.001)


@pytest.mark.parametrize(
    ("prediction", "truth", "message"),
    [
        ([1, 24], [1, 0], "24.*raw ids"),
        ([1, 20], [1, 255], "raw ids"),
        ([1, 257], [1, 1], "257"),
        ([1, 1], [1, -1], "truth has -1"),
        ([1, 1], [1, 100], "truth has 100"),
        ([1, np.nan], [1, 1], "not finite"),
        ([[1, 0], [0, 1]], [1, 1], "argmax"),
    ],
)
def test_what_is_not_a_class_is_refused_and_not_counted(prediction, truth, message):
    score = SegmentationScore()
    with pytest.raises(UsageError, match=message):
        score.update(prediction, truth)
    assert not score.counts.any()


def test_depth_by_hand():
    score = scored(DepthScore(), [[125.0, 50, 7]], [[100.0, 100, 0]])
    logs = np.sqrt((np.log(1.25) ** 2 + np.log(2) ** 2) / 2)
    first = dict(absrel=0.375, sqrel=15.625, rmse=1562.5**0.5, rmse_log=logs, delta1=0, delta2=0.5, delta3=0.5)  # noqa: C408
    assert score.compute() == pytest.approx(first)
    score.update(np.full((2, 1, 9, 9), 90.0), np.stack([np.full((5, 5), 90.0), np.zeros((5, 5))]))
    assert score.compute()["absrel"] == 0.375 / 2 and score.empty_images == 1  # by image, not by pixel


def test_depth_protocols():
    truth = np.random.default_rng(0).uniform(85, 130, (20, 24))
    assert scored(DepthScore(), truth, truth).compute()["absrel"] < 1e-12
    assert scored(DepthScore("monodepth2"), truth, truth).compute()["absrel"] == pytest.approx((1 - 80 / truth).mean())
    assert scored(DepthScore(align="median"), truth / 7, truth).compute()["absrel"] < 1e-12
    assert scored(DepthScore(align="least-squares"), truth / 7 - 30, truth).compute()["absrel"] < 1e-12
    assert scored(DepthScore(), -truth, truth).clamped_pixels == truth.size
    with pytest.raises(UsageError, match="not finite"):
        DepthScore().update(np.where(truth > 100, np.inf, truth), truth)


@given(seeds, st.integers(2, 70), st.integers(2, 70))
def test_depth_equals_resizing_the_disparity_and_scikit_learn(seed, height, width):
    random = np.random.default_rng(seed)
    truth = random.uniform(60, 130, (41, 50)) * (random.random((41, 50)) < 0.2)
    prediction = random.uniform(60, 130, (height, width))
    true, guess = truth[truth > 0], 1 / cv2.resize(1 / prediction, (50, 41))[truth > 0]
    metrics = scored(DepthScore(), prediction, truth).compute()
    assert metrics["absrel"] == pytest.approx(sk.mean_absolute_percentage_error(true, guess), rel=1e-5)
    assert metrics["rmse"] == pytest.approx(sk.root_mean_squared_error(true, guess), rel=1e-5)
    assert metrics["rmse_log"] == pytest.approx(sk.root_mean_squared_log_error(true - 1, guess - 1), rel=1e-5)


def places(random, count, length=16):
    positions = random.uniform(0, 400, (count, 2))
    return np.tile(positions, length // 2) + random.normal(0, 60, (count, length)), positions


def test_recall_equals_scikit_learns_search():
    random = np.random.default_rng(0)
    (database, at), (queries, where) = places(random, 200), places(random, 500)
    nearest = NearestNeighbors(n_neighbors=10).fit(database).kneighbors(queries, return_distance=False)
    hits = np.linalg.norm(at[nearest] - where[:, None], axis=2) <= 25
    score = scored(PlaceScore(database, at), queries, where)
    assert score.compute() == pytest.approx({f"recall@{k}": hits[:, :k].any(axis=1).mean() for k in (1, 5, 10)})
    assert 0.1 < score.compute()["recall@1"] < 0.8 and np.array_equal(score.matches, nearest[:, 0])


@given(seeds, st.sampled_from(["ties", "far", "tiny", "huge", "clusters", "bits", "half"]))
def test_the_search_is_exact_where_float32_is_not(seed, kind):
    random = np.random.default_rng(seed)
    rows, positions = places(random, 90, 6)
    rows = {
        "ties": (rows // 300).astype("f4"),
        "far": rows + 4e9,
        "tiny": rows * 1e-30,
        "huge": rows * 1e30,
        "clusters": rows + 1e8 * random.integers(0, 2, (90, 1)),
        "bits": rows > 200,
        "half": rows.astype("f2"),
    }[kind]
    order = np.argsort(cdist(rows[40:], rows[:40], "sqeuclidean"), axis=1, kind="stable")
    hits = np.take_along_axis(cdist(positions[40:], positions[:40]) <= 60, order, axis=1)
    metrics = scored(PlaceScore(rows[:40], positions[:40], 60), rows[40:], positions[40:]).compute()
    assert list(metrics.values()) == [hits[:, :k].any(axis=1).mean() for k in (1, 5, 10)]


def test_the_search_takes_bounded_memory():
    random = np.random.default_rng(0)
    score, queries = PlaceScore(*places(random, 10_000), radius=5), places(random, 10_000)
    tracemalloc.start()
    score.update(*queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6 and len(score.ranks) == 10_000  # all the distances would take 400 MB


def poses(rotations, positions):
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = rotations.as_matrix(), positions
    return matrices


def test_pose_errors_by_hand():
    truth = poses(Rotation.random(3, random_state=0), np.zeros((3, 3)))
    turns = Rotation.from_rotvec(np.outer([1e-5, 3, 180], [0.6, 0, 0.8]), degrees=True)
    estimate, score = truth @ poses(turns, [[0, 0, 0.5], [3, 4, 0], [0, 20, 0]]), PoseScore()
    assert score.update(estimate, truth, "town") == pytest.approx(np.array([[0.5, 1e-5], [5, 3], [20, 180]]))
    score.update(truth[0], truth[0], "valley")
    assert score.compute()["median_position_m"] == pytest.approx((5 + 0) / 2)  # the mean of the sites' medians
    assert [score.sites["town"][f"recall_{name}"] for name in ("1m_1deg", "10m_5deg")] == [1 / 3, 2 / 3]
    score.add_failures(2, "town")
    assert score.sites["town"]["median_position_m"] == pytest.approx(20)
    with pytest.raises(UsageError, match="pose 0 is not"):
        score.update(estimate.transpose(0, 2, 1), truth)


@given(seeds, st.floats(0.01, 100), st.booleans())
def test_alignment_undoes_a_similarity(seed, scale, flat):
    random = np.random.default_rng(seed)
    truth = poses(Rotation.random(9, random_state=random), random.normal(0, 50, (9, 3)) * (1, 1, not flat))
    estimate = poses(Rotation.random(1, random_state=random), random.normal(0, 500, (1, 3))) @ truth
    assert np.allclose(aligned(estimate, truth, with_scale=False)[0], truth, atol=1e-6)
    estimate[:, :3, 3] /= scale
    moved, found = aligned(estimate, truth, with_scale=True)
    assert np.allclose(moved, truth, atol=1e-6) and found == pytest.approx(scale)


@pytest.fixture(scope="module")
def pair(real_data):
    image = pixels(real_data / "uavscenes" / "amtown_full_size.jpg")[700:790, 900:1201]
    return cv2.GaussianBlur(image, (0, 0), 1.2), image


@pytest.mark.parametrize("window", [np.s_[:, :], np.s_[:3, :4], np.s_[:12, :256], np.s_[:20, :257]])
def test_psnr_and_ssim_equal_scikit_images_with_zeros_around(pair, window):
    first, second = (image[window] for image in pair)
    padded = (np.pad(image / 255, ((5, 5), (5, 5), (0, 0))) for image in (first, second))
    # scikit-image leaves out a border of five pixels, which is here the padding.
    ssim = structural_similarity(
        *padded, gaussian_weights=True, use_sample_covariance=False, data_range=1, channel_axis=2
    )
    expected = {"psnr": peak_signal_noise_ratio(second, first), "ssim": ssim}
    assert scored(ViewScore(), first, second).compute() == pytest.approx(expected, abs=1e-5)


def test_views_as_tensors_and_equal_views(pair):
    tensors = (torch.tensor(image).permute(2, 0, 1)[None].div(255).requires_grad_() for image in pair)
    assert scored(ViewScore(), *tensors).compute() == scored(ViewScore(), *pair).compute()
    assert scored(ViewScore(), pair[0], pair[0]).compute() == pytest.approx({"psnr": 100, "ssim": 1})
    with pytest.raises(UsageError, match="0 to 1"):
        ViewScore().update(pair[0].astype(float), pair[1])


def reference_lpips(name, features, pair, *, normalize):
    # torchmetrics's own copy of the linear layers is in a format that torch loads only so.
    with mock.patch("torch.load", partial(torch.load, weights_only=False)):
        network, weights = _LPIPS(net=name, pnet_rand=True), features.state_dict()
    network.net.load_state_dict({key: weights[key.partition(".")[2]] for key in network.net.state_dict()})
    return float(network(*(torch.tensor(image).permute(2, 0, 1)[None] / 255 for image in pair), normalize=normalize))


@pytest.fixture
def fresh_networks():
    lpips._network.cache_clear()
    yield
    lpips._network.cache_clear()


@pytest.mark.parametrize(("convention", "name"), [("3dgs", "vgg"), ("nerfstudio", "alex")])
def test_lpips_equals_torchmetrics_on_random_weights(pair, monkeypatch, fresh_networks, convention, name):
    from torchvision import models

    torch.manual_seed(0)
    features = (models.vgg16() if name == "vgg" else models.alexnet()).features
    monkeypatch.setattr(lpips, "load_features", lambda _: features)
    expected = reference_lpips(name, features, pair, normalize=convention == "nerfstudio")
    assert scored(ViewScore(lpips.Lpips(convention)), *pair).compute()["lpips"] == pytest.approx(expected, rel=1e-3)


def test_lpips_equals_torchmetrics_on_the_real_vgg(pair):
    distance = lpips.Lpips()
    expected = reference_lpips("vgg", lpips.load_features("vgg"), pair, normalize=False)
    assert 0.1 < expected < 0.6 and distance(*pair) == pytest.approx(expected, rel=1e-4)


def test_parts_merge_into_the_whole_also_between_processes():
    random = np.random.default_rng(0)
    database = places(random, 50)
    cases = [
        (SegmentationScore, *random.integers(0, 19, (2, 6, 40))),
        (DepthScore, *random.uniform(50, 90, (2, 6, 8, 8))),
        (ViewScore, *random.integers(0, 256, (2, 6, 8, 8, 3), np.uint8)),
        (PoseScore, *(poses(Rotation.random(6, random_state=i), random.normal(size=(6, 3))) for i in (0, 1))),
        (lambda: PlaceScore(*database, radius=60), *places(random, 6)),
    ]
    for new, first, second in cases:
        parts = [scored(new(), first[part], second[part]) for part in (np.s_[:2], np.s_[2:])]
        merged = parts[0].merge(pickle.loads(pickle.dumps(parts[1])))
        assert merged.compute() == pytest.approx(scored(new(), first, second).compute())
        assert np.isnan(list(new().compute().values())).all()
    with pytest.raises(UsageError, match="same settings"):
        SegmentationScore().merge(SegmentationScore("all-classes"))
