"""`train` and `predict`, with small models on synthetic flights."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from uavscenes import (
    FormatError,
    MissingDataError,
    PlaceRecognitionDataset,
    UAVScenes,
    UAVScenesWarning,
    UsageError,
    evaluate,
    predict,
    train,
)
from uavscenes.baselines.processes import Processes
from uavscenes.baselines.settings import chosen_settings
from uavscenes.baselines.tasks import model_class
from uavscenes.metrics import SegmentationScore
from uavscenes.simulation import Flight, World, write_release

from .conftest import REPOSITORY
from .helpers import contents, files, kill_when, pixels, python

pytestmark = pytest.mark.filterwarnings("ignore:.*is partial")

RUNS = {"sequences": ["AMtown01"], "test_sequences": ["AMtown03"]}
PLACES = {"sequences": ["AMtown01"], "test_sequences": ["AMtown01", "AMtown02", "AMtown03"]}
TINY = {"backbone": "test_resnet", "pretrained": False, "size": 64}
SEGMENTER = TINY | {"channels": 16, "batch_size": 4, "learning_rate": 5e-3}
cpu_only = pytest.mark.skipif(torch.cuda.is_available(), reason="compares exactly; hide the GPU to run it")


def flags(options):
    named = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    return [f"--no-{name[2:]}" if value is False else f"{name}={value}" for name, value in named.items()]


def three_traversals(root, key_frames, **options):
    """Their key frames are 8 m apart."""
    world = World(1)
    for number in range(3):
        flight = Flight(world, 5 * key_frames, f"AMtown0{number + 1}", number, speed=16, **options)
        write_release(flight, root, interval=5)
    return root


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    return three_traversals(tmp_path_factory.mktemp("loops"), 37, width=306, firings=6000)


@pytest.fixture(scope="module")
def whole_loops(tmp_path_factory):
    return three_traversals(tmp_path_factory.mktemp("whole"), 69, width=153)


@pytest.fixture(scope="module")
def segmenter(loops, tmp_path_factory):
    out = tmp_path_factory.mktemp("segmenter")
    train("image-seg", loops, out, epochs=6, val_sequences=["AMtown02"], **RUNS, **SEGMENTER)
    return out


def majority_miou(truths):
    truth, score = np.concatenate([each.ravel() for each in truths]), SegmentationScore()
    score.update(np.full_like(truth, 1 + np.bincount(truth)[1:].argmax()), truth)
    return score.compute()["miou"]


def test_images_beat_the_majority_class_and_the_result_is_evals(loops, segmenter):
    result = json.loads((segmenter / "result.json").read_text())
    assert result["metrics"]["miou"] > 2 * majority_miou(frame.mask(64) for frame in UAVScenes(loops)["AMtown03"])
    again = evaluate("image-seg", loops, segmenter / "predictions", sequences=["AMtown03"], size=64)
    assert again.metrics == result["metrics"] and result["scored_at"] == "the centre square, 64 x 64"
    training = result["training"]
    assert training["learning_rate"] == 5e-3 and training["versions"]["torch"] in torch.__version__


def test_the_epoch_is_chosen_on_val_and_logged(loops, segmenter, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    training = json.loads((segmenter / "result.json").read_text())["training"]
    scores = [epoch["val/miou"] for epoch in training["history"]]
    assert training["kept_epoch"] == 1 + np.argmax(scores) and training["chosen_by"] == "val/miou"
    assert predict("image-seg", loops, segmenter, tmp_path, sequences="AMtown02").metrics["miou"] == max(scores)
    logged = EventAccumulator(str(segmenter / "logs")).Reload().Scalars("val/miou")
    assert [event.value for event in logged] == pytest.approx(scores)


def test_a_later_worse_epoch_is_not_kept(loops, tmp_path, monkeypatch):
    scores = iter([0.2, 0.5, 0.3])
    monkeypatch.setattr("uavscenes.baselines.training._validate", lambda *_: {"miou": next(scores)})
    options = RUNS | SEGMENTER | {"val_sequences": ["AMtown02"]}
    train("image-seg", loops, tmp_path, epochs=2, **options)
    second = (tmp_path / "model.safetensors").read_bytes()
    assert train("image-seg", loops, tmp_path, epochs=3, **options).details["training"]["kept_epoch"] == 2
    assert (tmp_path / "model.safetensors").read_bytes() == second


def test_the_defaults_are_the_papers():
    chosen = chosen_settings("image-seg", None, {})
    assert (chosen.size, chosen.learning_rate, chosen.batch_size, chosen.epochs) == (224, 1e-3, 16, 30)


@pytest.mark.parametrize(("protocol", "counts"), [("paper", False), ("all-classes", True)])
def test_the_loss_ignores_what_is_not_scored(loops, protocol, counts):
    chosen = chosen_settings("image-seg", None, SEGMENTER | {"protocol": protocol})
    dataset = model_class(chosen).training_set(chosen, UAVScenes(loops), ["AMtown01"])
    model = model_class(chosen)(chosen)
    model.prepare(dataset, Processes("cpu", None, 0, False))
    background, ignored = (
        model({"image": torch.randn(2, 3, 64, 64), "mask": torch.full((2, 64, 64), value)}) for value in (0, 255)
    )
    assert (background.item() > 0, ignored.item()) == (counts, 0)


def test_a_crop_model_slides_over_the_full_image_at_its_own_scale(loops, release, tmp_path):
    options = SEGMENTER | {"size": None, "crop": 96, "epochs": 6}
    result = train("image-seg", loops, tmp_path / "run", **RUNS, **options)
    assert result.details["scored_at"] == "full size" and result.details["training"]["chosen_by"] == "last epoch"
    assert result.metrics["miou"] > 1.5 * majority_miou(frame.mask() for frame in UAVScenes(loops)["AMtown03"])
    larger = write_release(Flight(World(1), 1, "large", width=612, firings=10), tmp_path / "large")
    other = predict("image-seg", larger, tmp_path / "run", tmp_path / "out", "all")
    assert other.details["scored_at"] == "the whole image, 306 x 256"


@pytest.mark.parametrize("color", [False, True])
def test_scans_beat_the_majority_class(loops, tmp_path, color):
    options = {"channels": 4, "epochs": 4, "batch_size": 2, "voxel_size": 2, "learning_rate": 1e-2, "color": color}
    result = train("lidar-seg", loops, tmp_path, **RUNS, **options)
    assert result.metrics["miou"] > 1.5 * majority_miou(frame.point_labels() for frame in UAVScenes(loops)["AMtown03"])


@pytest.mark.parametrize("model", ["gem", "convap", "mixvpr", "salad", "anyloc", "minkloc3d", "fusion"])
def test_places_beat_random_retrieval(whole_loops, tmp_path, model):
    options = {"size": 84} if model != "minkloc3d" else {}
    options |= {"epochs": 1, "negatives": 1} if model != "anyloc" else {}
    options |= {"minkloc3d": {"voxel_size": 2, "epochs": 6, "learning_rate": 1e-3}, "fusion": {"voxel_size": 4}}.get(
        model, {}
    )
    result = train("place", whole_loops, tmp_path, model=model, **PLACES, **options)
    places = PlaceRecognitionDataset(whole_loops, "test", sequences=PLACES["test_sequences"])
    chance = np.mean([len(places.positives(query)) for query in places.queries]) / len(places.database)
    print(model, result.metrics, chance)
    assert result.metrics["recall@1"] > (1.5 if model == "minkloc3d" else 3) * chance  # it starts from nothing


@pytest.mark.parametrize("options", [TINY, {"model": "minkloc3d", "voxel_size": 4}])
def test_places_learn_their_triplets(loops, tmp_path, options):
    result = train(
        "place", loops, tmp_path, epochs=6, negatives=2, learning_rate=1e-3, augment=False, **PLACES, **options
    )
    first, *_, last = result.details["training"]["history"]
    assert last["loss"] < first["loss"] / 2


def test_mining_takes_the_most_alike_of_the_far_frames(loops):
    chosen = chosen_settings("place", "gem", TINY | {"negatives": 3, "augment": False})
    dataset, processes = (
        model_class(chosen).training_set(chosen, UAVScenes(loops), ["AMtown01"]),
        Processes("cpu", None, 0, False),
    )
    model = model_class(chosen)(chosen)
    model.prepare(dataset, processes)
    examples = model.examples(dataset, processes)
    with torch.no_grad():
        descriptors = model.predict({"image": torch.stack([sample["image"] for sample in dataset])}, [])
    assert len(examples) > 5
    for query, positive, *negatives in examples:
        metres = np.linalg.norm(dataset.positions - dataset.positions[query], axis=1)
        likeness = descriptors @ descriptors[query]
        assert 0 < metres[positive] <= 10 and metres[negatives].min() > 25
        assert likeness[negatives] == pytest.approx(np.sort(likeness[metres > 25])[:-4:-1], abs=1e-5)


@pytest.mark.parametrize("model", ["posenet", "atloc"])
def test_regressed_poses_beat_the_mean_pose(loops, tmp_path, model):
    options = TINY | {"channels": 64, "epochs": 20, "batch_size": 8, "learning_rate": 5e-3}
    result = train("pose", loops, tmp_path, model=model, **options)
    positions = UAVScenes(loops)["AMtown03"].poses[:, :3, 3]
    trivial = np.median(np.linalg.norm(positions - positions.mean(axis=0), axis=1))
    assert result.partial and list(result.details["training"]["runs"]) == ["AMtown01", "AMtown02"]
    assert result.metrics["median_position_m"] < trivial / 2 and result.metrics["median_rotation_deg"] < 20


def test_the_geometric_localiser_is_within_half_a_metre_and_says_where_it_fails(loops, tmp_path):
    result = train("pose", loops, tmp_path / "run", model="geometric", size=(256, 306), **RUNS)
    assert result.metrics["median_position_m"] < 0.5
    elsewhere = write_release(Flight(World(2), 6, "AMtown09", width=306, firings=10), tmp_path / "other", interval=5)
    with pytest.warns(UAVScenesWarning, match="2 of 2 frames have too few matches"):
        predict("pose", elsewhere, tmp_path / "run", tmp_path / "out", "all")
    write_release(Flight(World(2), 1, "HKisland03", width=306, firings=10), elsewhere, interval=5)
    with pytest.raises(MissingDataError, match="HKisland03: the model knows only AMtown"):
        predict("pose", elsewhere, tmp_path / "run", tmp_path / "out")


@cpu_only
def test_a_killed_run_resumes_to_the_same_weights(loops, segmenter, tmp_path):
    runs = ["--sequence=AMtown01", "--val-sequence=AMtown02", "--test-sequence=AMtown03"]
    command = "-m", "uavscenes", "train", "image-seg", loops, "--out", tmp_path, "--epochs=6", *runs, *flags(SEGMENTER)
    kill_when((tmp_path / "last.safetensors").exists, *command)
    resumed = python(*command, "--json")
    assert resumed.returncode == 0 and "epoch 1/6" not in resumed.stderr and "epoch 6/6" in resumed.stderr
    assert json.loads(resumed.stdout) == json.loads((tmp_path / "result.json").read_text())
    assert (tmp_path / "last.safetensors").read_bytes() == (segmenter / "last.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("task", "options"),
    [("image-seg", SEGMENTER), ("place", TINY | {"model": "fusion", "negatives": 1, "voxel_size": 4})],
)
@cpu_only
def test_two_processes_train_and_score_as_one_predicts(loops, tmp_path, monkeypatch, task, options):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    tested = ["AMtown02", "AMtown03"] if task == "place" else ["AMtown03"]
    launch = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", "-m"
    runs = ["--sequence=AMtown01", *(f"--test-sequence={run}" for run in tested)]
    two = python(
        *launch, "uavscenes", "train", task, loops, "--out", tmp_path, "--epochs=2", "--json", *runs, *flags(options)
    )
    assert two.returncode == 0, two.stderr
    result, one = json.loads(two.stdout), predict(task, loops, tmp_path, tmp_path / "alone", sequences=tested)
    assert result["training"]["processes"] == 2 and all(count % 2 for count in result["runs"].values())
    assert result["metrics"] == one.metrics


@pytest.mark.parametrize(
    ("task", "options"),
    [("image-seg", SEGMENTER), ("lidar-seg", {"channels": 4, "voxel_size": 4}), ("pose", TINY | {"model": "atloc"})],
)
def test_mixed_precision_lowers_the_loss(loops, tmp_path, task, options):
    training = train(task, loops, tmp_path, epochs=2, precision="bf16", **RUNS, **options).details["training"]
    assert training["precision"] == "bf16" and training["history"][1]["loss"] < training["history"][0]["loss"]


def test_nothing_is_replaced_without_overwrite(loops, segmenter, tmp_path):
    out = shutil.copytree(segmenter, tmp_path / "run é")
    before, options = contents(out), RUNS | SEGMENTER | {"val_sequences": ["AMtown02"], "epochs": 6}
    for change, cause in [
        ({"channels": 8}, r"channels \(16\)"),
        ({"epochs": 2}, "6 epochs"),
        ({"val_sequences": []}, "val"),
    ]:
        with pytest.raises(UsageError, match=f"{cause}.*--overwrite"):
            train("image-seg", loops, out, **options | change)
    with pytest.raises(UsageError, match="resnet19"):
        train("image-seg", loops, out, overwrite=True, **options | {"backbone": "resnet19"})
    assert contents(out) == before
    train("image-seg", loops, out, overwrite=True, **options | {"epochs": 1})
    with pytest.raises(UsageError, match="another model"):
        predict("image-seg", loops, segmenter, out / "predictions")
    predict("image-seg", loops, segmenter, out / "predictions", overwrite=True)
    assert contents(out / "predictions") == contents(segmenter / "predictions")


def test_changed_data_is_noticed_and_a_copy_is_not(loops, segmenter, tmp_path):
    out, root = shutil.copytree(segmenter, tmp_path / "run"), shutil.copytree(loops, tmp_path / "root")
    options = RUNS | SEGMENTER | {"val_sequences": ["AMtown02"], "epochs": 6}
    before = train("image-seg", root, out, **options).metrics
    assert predict("image-seg", root, out, out / "predictions").metrics == before
    for kind in "CAM", "CAM_label_id":
        found = files(root, kind)
        for path in found[1:37] + found[-36:]:
            shutil.copy(found[0], path)
    with pytest.raises(UsageError, match=r"other files.*AMtown01"):
        train("image-seg", root, out, **options)
    with pytest.raises(UsageError, match="other frames"):
        predict("image-seg", root, out, out / "predictions")
    predict("image-seg", root, out, out / "predictions", overwrite=True)
    assert len({path.read_bytes() for path in out.glob("predictions/*/*.png")}) == 2


def test_options_that_do_not_fit_the_data_cost_no_model(loops, tmp_path):
    train("place", loops, tmp_path, epochs=1, negatives=1, **TINY, **PLACES)
    before = contents(tmp_path)
    for change, cause in (
        ({"positive_radius": 2}, "within 2.0 m"),
        ({"val_sequences": ["AMtown01"], "test_sequences": []}, "--val-sequence.*database"),
    ):
        with pytest.raises(MissingDataError, match=cause):
            train("place", loops, tmp_path, overwrite=True, **TINY, **PLACES | change)
    assert contents(tmp_path) == before


def test_the_splits_own_runs_choose_the_epoch_and_an_unknown_site_is_missed(sites, tmp_path):
    training = train("image-seg", sites, tmp_path / "a", epochs=1, **SEGMENTER).details["training"]
    assert (training["val_runs"], training["chosen_by"]) == (["HKairport03"], "val/miou")
    with pytest.warns(UAVScenesWarning, match="HKairport03: the model knows only AMtown"):
        result = train("pose", sites, tmp_path / "b", epochs=1, **TINY)
    assert result.partial and list(result.coverage["runs"]) == ["AMtown03"]


def test_a_site_that_lacks_a_training_run_is_partial(loops, tmp_path):
    root = shutil.copytree(loops, tmp_path / "root", ignore=shutil.ignore_patterns("*AMtown02"))
    with pytest.warns(UAVScenesWarning, match="AMtown02 missing"):
        result = train("pose", root, tmp_path / "run", site="AMtown", epochs=1, **TINY)
    assert result.details["training"]["partial"] and not result.partial


def test_scans_of_one_point_and_without_poses(loops, tmp_path):
    root = shutil.copytree(loops, tmp_path / "root", ignore=shutil.ignore_patterns("*.json"))
    for kind, line in ("LIDAR", "80 1 2\n"), ("LIDAR_label_id", "1\n"):
        files(root, kind)[0].write_text(line)
    options = {"channels": 2, "epochs": 1, "batch_size": 1, "voxel_size": 8, "up": (-1, 0, 0)}
    assert train("lidar-seg", root, tmp_path / "run", **RUNS, **options).metrics["accuracy"] > 0


def test_prediction_resumes_and_needs_no_labels(loops, segmenter, tmp_path):
    root = shutil.copytree(loops, tmp_path / "root", ignore=shutil.ignore_patterns("*label*"))
    for _ in range(2):
        with pytest.warns(UAVScenesWarning, match="not scored"):
            assert predict("image-seg", root, segmenter / "model.safetensors", tmp_path / "out") is None
        found = sorted((tmp_path / "out").rglob("*.png"))
        assert len(found) == 37 and all(
            np.array_equal(pixels(path), pixels(segmenter / "predictions/AMtown03" / path.name)) for path in found
        )
        found[5].unlink()


def test_runs_are_never_shared_and_a_missing_test_is_said_first(loops, tmp_path):
    with pytest.raises(UsageError, match="AMtown03 cannot be in both val and test"):
        train("image-seg", loops, tmp_path, val_sequences=["AMtown03"], **RUNS)
    result = train("image-seg", loops, tmp_path / "a", test_sequences=["AMtown02"], epochs=1, **SEGMENTER)
    assert list(result.details["training"]["runs"]) == ["AMtown01"]
    with pytest.warns(UAVScenesWarning, match="will not be scored"):
        result = train("image-seg", loops, tmp_path / "b", sequences=["AMtown03"], epochs=1, **SEGMENTER)
    assert result.metrics == {} and (tmp_path / "b" / "model.safetensors").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"epochs": 0}, "epochs"),
        ({"epoch": 1}, "no option epoch"),
        ({"model": "gem"}, "upernet"),
        ({"device": "gpu"}, "gpu"),
    ],
)
def test_bad_options_are_named(loops, tmp_path, options, cause):
    with pytest.raises(UsageError, match=cause):
        train("image-seg", loops, tmp_path, **options)


def test_bad_checkpoints_and_frames_are_named(loops, segmenter, tmp_path):
    good, path = segmenter / "model.safetensors", tmp_path / "model.safetensors"
    header, weights = safe_open(good, "pt").metadata()["uavscenes"], load_file(good)
    damages = {
        "cut short": lambda: path.write_bytes(good.read_bytes()[:-9]),
        "not from": lambda: save_file(weights, path),
        "version 2": lambda: save_file(weights, path, {"uavscenes": header.replace('"version":1', '"version":2')}),
        "do not fit": lambda: save_file(weights, path, {"uavscenes": header.replace('"channels":16', '"channels":8')}),
    }
    for cause, damage in damages.items():
        damage()
        with pytest.raises(FormatError, match=f"model.safetensors.*{cause}"):
            predict("image-seg", loops, tmp_path, tmp_path / "out")
    with pytest.raises(UsageError, match="for image-seg, not for pose"):
        predict("pose", loops, segmenter, tmp_path / "out")
    (image := files(root := shutil.copytree(loops, tmp_path / "root"), "CAM")[3]).write_bytes(b"no")
    with pytest.raises(FormatError, match=image.name):
        train("image-seg", root, tmp_path / "run", workers=1, epochs=1, **RUNS, **SEGMENTER)


def test_the_manuals_python_runs(loops, tmp_path, monkeypatch, capsys):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "UAVScenes").symlink_to(loops)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (REPOSITORY / "docs" / "baselines.md").read_text(), re.DOTALL)[1], {})
    assert "miou" in capsys.readouterr().out
