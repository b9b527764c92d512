"""Zero-shot depth. No trained weights are at hand, so the models are small ones built from their configs."""

import numpy as np
import pytest
import torch
import transformers

from uavscenes import MissingDataError, UsageError, predict
from uavscenes.metrics import DepthScore


def saved_model(folder, kind, seed=0):
    torch.manual_seed(seed)
    stages = {"out_indices": [1, 2, 3, 4], "reshape_hidden_states": False}
    sizes = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "image_size": 64, "patch_size": 16}
    head = {"backbone_config": transformers.Dinov2Config(**sizes, **stages), "neck_hidden_sizes": [8] * 4}
    head |= {"fusion_hidden_size": 8}
    processor = transformers.DPTImageProcessor(size={"height": 64, "width": 64})
    if kind == "zoedepth":
        config = transformers.ZoeDepthConfig(**head, bottleneck_features=8, bin_embedding_dim=8)
        processor = transformers.ZoeDepthImageProcessor(size={"height": 64, "width": 64})
    elif kind == "dpt":
        config = transformers.DPTConfig(**head)
    else:
        config = transformers.DepthAnythingConfig(
            **head, patch_size=16, reassemble_hidden_size=16, depth_estimation_type=kind, max_depth=160
        )
    for part in (transformers.AutoModelForDepthEstimation.from_config(config), processor):
        part.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("kind", "protocol"),
    [("metric", "uncapped"), ("relative", "uncapped+inverse-least-squares"), ("zoedepth", "uncapped")],
)
def test_a_model_is_scored_by_what_it_says_it_gives(release, tmp_path, kind, protocol):
    result = predict("depth", release, saved_model(tmp_path / "model", kind), tmp_path / "out", "all")
    depth = np.load(next((tmp_path / "out").rglob("*.npy")))
    assert result.protocol == protocol and depth.shape == (448, 448) and depth.min() > 0
    if kind == "metric":  # untrained, it gives the middle of its range
        assert depth == pytest.approx(80, abs=1) and result.metrics["absrel"] < 0.1


@pytest.mark.parametrize(
    ("output", "values"),
    [("inverse", lambda d: 900 / d - 12), ("relative", lambda d: 0.01 * d - 0.7), ("metric", lambda d: d)],
)
def test_a_model_that_knows_the_depth_scores_well_in_each_form(release, flight, tmp_path, monkeypatch, output, values):
    from transformers.modeling_outputs import DepthEstimatorOutput

    depths = (torch.from_numpy(values(flight.picture(frame).depth)) for frame in range(flight.frames))

    def forward(self, pixel_values):
        return DepthEstimatorOutput(predicted_depth=torch.stack([next(depths) for _ in pixel_values]))

    monkeypatch.setattr(transformers.DPTForDepthEstimation, "forward", forward)
    model = saved_model(tmp_path / "model", "dpt")
    with pytest.raises(UsageError, match="--output"):
        predict("depth", release, model, tmp_path / "out", "all")
    assert predict("depth", release, model, tmp_path / "out", "all", output=output).metrics["absrel"] < 0.005


def test_only_the_inverse_fit_undoes_a_shift_of_the_inverse():
    truth = np.random.default_rng(0).uniform(20, 130, (9, 9))
    scores = {align: DepthScore(align=align) for align in ("inverse-least-squares", "least-squares", "median")}
    for score in scores.values():
        score.update(1 / (7 / truth + 0.4), truth)
    errors = [score.compute()["absrel"] for score in scores.values()]
    assert errors[0] < 1e-12 and min(errors[1:]) > 0.1


def test_new_weights_in_the_same_folder_are_another_model(release, tmp_path):
    predict("depth", release, saved_model(tmp_path / "model", "metric"), tmp_path / "out", "all")
    with pytest.raises(UsageError, match="another model"):
        predict("depth", release, saved_model(tmp_path / "model", "metric", seed=1), tmp_path / "out", "all")


def test_a_folder_without_a_model_is_named(release, tmp_path):
    with pytest.raises(MissingDataError, match=f"{tmp_path.name}: cannot be loaded as a depth model"):
        predict("depth", release, tmp_path, tmp_path / "out", "all")
