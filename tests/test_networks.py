"""The baselines' networks and geometry, against dense convolutions, closed forms and real frames."""

import cv2
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from torch.nn import functional

from uavscenes import Camera, MissingDataError, Pose, UAVScenes, UsageError
from uavscenes.baselines.networks.aggregators import GeM, Salad, Vlad
from uavscenes.baselines.networks.backbones import Backbone
from uavscenes.baselines.networks.sparse import Grid, SparseConv
from uavscenes.baselines.networks.sparse_nets import MinkLoc, SparseUNet
from uavscenes.baselines.networks.upernet import UperNet
from uavscenes.baselines.old_names import with_current_names
from uavscenes.baselines.settings import chosen_settings
from uavscenes.baselines.tasks.place import AnyLoc
from uavscenes.datasets.tensors import normalized
from uavscenes.geometry.features import depths_at, matches, pose_from_matches, root_sift, sift

TABLE_3 = [
    *("resnet34", "resnet50", "resnet101", "convnext_tiny", "convnextv2_tiny", "mambaout_small", "mambaout_tiny"),
    *("vit_tiny_patch16_224", "vit_small_patch16_224", "deit3_small_patch16_224", "deit3_medium_patch16_224"),
]
CAMERA = Camera(fx=300, fy=300, cx=160, cy=120, width=320, height=240, distortion=(-0.1, 0.02, 0, 0, 0))


@pytest.mark.parametrize("name", [*TABLE_3, "swin_tiny_patch4_window7_224", "mobilenetv3_small_050"])
def test_upernet_learns_through_each_backbone_at_an_odd_size(name):
    options = {"backbone": name, "pretrained": False, "size": (70, 100)}
    network = UperNet(Backbone(chosen_settings("image-seg", None, options), 4), 8, 19)
    logits = network(torch.randn(1, 3, 70, 100))
    assert logits.shape == (1, 19, 70, 100) and len(network.backbone.widths) == 4
    functional.cross_entropy(logits, torch.randint(19, (1, 70, 100))).backward()
    gradients = [parameter.grad for parameter in network.parameters()]
    assert all(gradient is not None and gradient.isfinite().all() for gradient in gradients)
    assert next(network.backbone.parameters()).grad.abs().sum() > 0


@pytest.mark.parametrize("name", ["resnet18", "vit_tiny_patch16_224"])
def test_a_pretrained_backbone_sees_images_as_timm_prepares_them(name):
    import timm

    backbone = Backbone(chosen_settings("image-seg", None, {"backbone": name}), 4).eval()
    theirs = timm.create_model(name, pretrained=True, features_only=True).eval()
    mean, deviation = (torch.tensor(theirs.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    image = torch.randint(256, (1, 3, 224, 224), dtype=torch.uint8)
    assert torch.allclose(backbone(normalized(image))[-1], theirs((image / 255 - mean) / deviation)[-1], atol=1e-2)


def test_backbones_that_cannot_be_had_are_named(monkeypatch):
    with pytest.raises(UsageError, match=r"'resnet19'.*list_models"):
        Backbone(chosen_settings("image-seg", None, {"backbone": "resnet19"}), 4)
    with pytest.raises(MissingDataError, match=r"(?s)test_mambaout.*--no-pretrained"):  # timm has no weights for it
        Backbone(chosen_settings("image-seg", None, {"backbone": "test_mambaout"}), 4)


@settings(max_examples=25)
@given(st.integers(0, 2**31), st.floats(0.02, 1), st.sampled_from(["same", "down", "up"]), st.integers(-50, 50))
def test_sparse_convolution_and_its_gradients_equal_a_dense_one(seed, filled, kind, shift):
    torch.manual_seed(seed)
    occupied = torch.rand(2, 6, 4, 8) < filled
    occupied[0, 0, 0, 0] = True
    fine, offset = occupied.nonzero()[torch.randperm(int(occupied.sum()))], torch.tensor([0, shift, -shift, 3])
    grid = Grid(fine + 2 * offset)
    coarse, step = grid.coarser[0].cells - offset, grid.coarser[1]
    before, after, pairs = {
        "same": (fine, fine, grid.neighbours),
        "down": (fine, coarse, step),
        "up": (coarse, fine, step.reversed()),
    }[kind]
    side, dtype = 3 if kind == "same" else 2, (torch.float32, torch.float64)[seed % 2]
    layer, features = SparseConv(3, 5, side).to(dtype), torch.randn(len(before), 3, dtype=dtype, requires_grad=True)
    dense = features.new_zeros(2, 6, 4, 8, 3).index_put(tuple(before.T), features).permute(0, 4, 1, 2, 3)
    kernel = layer.weight.view(side, side, side, 3, 5)
    if kind == "up":
        expected = functional.conv_transpose3d(dense, kernel.permute(3, 4, 0, 1, 2), stride=2)
    else:
        expected = functional.conv3d(dense, kernel.permute(4, 3, 0, 1, 2), stride=4 - side, padding=side - 2)
    results = layer(features, pairs), expected.permute(0, 2, 3, 4, 1)[tuple(after.T)]
    ours, theirs = ((at, *torch.autograd.grad(at.sin().sum(), [features, layer.weight])) for at in results)
    assert all(torch.allclose(*both, atol=1e-4) for both in zip(ours, theirs, strict=True))


def test_a_scans_output_does_not_depend_on_its_batch_and_it_may_be_empty():
    cells = (torch.rand(3, 20, 20, 4) < torch.tensor([0.3, 0, 0.3]).view(3, 1, 1, 1)).nonzero()
    features, last = torch.randn(len(cells), 5), cells[:, 0] == 2
    unet, describer, alone = (
        SparseUNet(0, 4, 3).eval(),
        MinkLoc(8).eval(),
        Grid(cells[last] * torch.tensor([0, 1, 1, 1])),
    )
    assert torch.allclose(unet(features, Grid(cells))[last], unet(features[last], alone), atol=1e-5)
    together = describer(features, Grid(cells), 3)
    assert together.isfinite().all() and torch.allclose(together[2], describer(features[last], alone, 1)[0], atol=1e-5)
    assert unet(features[:0], Grid(cells[:0])).shape == (0, 3)


def test_gem_vlad_and_salad_in_closed_form():
    assert GeM()(torch.tensor([[[[1.0, 2.0]]]])).item() == pytest.approx(4.5 ** (1 / 3))
    vlad = Vlad(2, words=2)
    vlad.centres = torch.eye(2)
    expected = np.array([-1, 3, 1, -3 / 9]) / np.repeat([10**0.5, (10 / 9) ** 0.5], 2) / 2**0.5
    assert vlad(torch.tensor([[[4.0, 3], [3, 4]]]))[0].numpy() == pytest.approx(expected, abs=1e-6)
    shares = Salad(4, 4, clusters=5).assignment(torch.randn(2, 30, 5), rounds=200)
    assert torch.allclose(shares.sum(dim=1), torch.ones(2, 5), atol=1e-3) and shares.sum(dim=2).max() < 1


def test_anyloc_retrieves_overlapping_real_frames(real_data):
    run = UAVScenes(real_data / "uavscenes" / "release")["AMtown02"]
    images = normalized(torch.from_numpy(np.stack([frame.image(224) for frame in run])).permute(0, 3, 1, 2))
    torch.manual_seed(0)
    model = AnyLoc(chosen_settings("place", "anyloc", {}))
    model.learn_vocabulary([images])
    descriptors, positions = model.predict({"image": images}, []), run.poses[:, :3, 3]
    metres = np.linalg.norm(positions[:, None] - positions, axis=2) + np.diag([np.inf] * len(run))
    found = metres[np.arange(len(run)), (descriptors @ descriptors.T - 2 * np.eye(len(run))).argmax(axis=1)]
    overlapping = metres.min(axis=1) < 25
    assert overlapping.sum() == 5 and (found[overlapping] < 25).sum() >= 4


@settings(max_examples=25)
@given(st.integers(0, 2**31), st.floats(0, 10))
def test_pnp_finds_the_pose_among_wrong_matches_far_from_the_origin(seed, relief):
    random = np.random.default_rng(seed)
    pose = Pose.from_rotation(Rotation.random(random_state=seed).as_matrix(), (4e5, 4e6, 90))
    pixels = random.uniform(0, (320, 240), (150, 2))
    points = pose @ (CAMERA.rays(pixels) * (80 + relief * random.random((150, 1))))
    pixels[:60] = random.uniform(0, (320, 240), (60, 2))
    found = pose_from_matches(pixels, points, CAMERA, 1)
    assert np.linalg.norm(found.translation - pose.translation) < 0.2
    assert pose_from_matches(pixels[:60], points[:60], CAMERA, 1) is None


def test_features_get_no_depth_at_a_step_or_beyond_the_scan():
    pixels = np.mgrid[0:200:3, 0:240:3].reshape(2, -1).T.astype(float)
    points = CAMERA.rays(pixels) * np.where(pixels[:, :1] < 100, 80, 70)
    asked = np.array([[50.5, 100], [150, 31], [100.5, 100], [300, 100]])
    assert depths_at(asked, points, CAMERA, Pose(np.eye(4))) == pytest.approx([80, 70, np.nan, np.nan], nan_ok=True)


def test_matches_on_a_real_frame_turned_upside_down(real_data):
    grey = cv2.cvtColor(UAVScenes(real_data / "uavscenes" / "release")["AMtown02"][0].image((512, 612)), 7)
    first, second, blank = sift(grey), sift(grey[::-1, ::-1].copy()), sift(np.zeros_like(grey))
    here, there = matches(root_sift(first.descriptors), root_sift(second.descriptors))
    assert len(here) > 500 and np.median(np.abs(first.pixels[here] + second.pixels[there] - (611, 511))) < 0.1
    assert len(matches(root_sift(first.descriptors), root_sift(blank.descriptors))[0]) == 0


@pytest.mark.parametrize("is_giant", [False, True])
def test_dinov2_stored_under_the_names_of_transformers_4_is_migrated(is_giant):
    config = transformers.Dinov2Config(hidden_size=12, num_hidden_layers=2, use_swiglu_ffn=is_giant)
    weights = {
        f"net.{name}": torch.rand_like(each) for name, each in transformers.Dinov2Model(config).named_parameters()
    }
    names = {"q_proj": "attention.query", "k_proj": "attention.key", "v_proj": "attention.value"}
    names |= {"o_proj": "output.dense", "gate_proj": "weights_in", "up_proj": "weights_in", "down_proj": "weights_out"}
    parts = {}
    for name, each in weights.items():
        parts.setdefault(".".join(names.get(word, word) for word in name.split(".")), []).append(each)

    def with_adam(tensors):
        states = [{"exp_avg": 2 * each, "step": torch.tensor(3.0)} for each in tensors.values()]
        return tensors | {f"adam/{number}/{key}": state[key] for number, state in enumerate(states) for key in state}

    expected, old = with_adam(weights), with_adam({name: torch.cat(each) for name, each in parts.items()})
    assert old.keys() != expected.keys()
    for stored in old, expected:
        torch.testing.assert_close(with_current_names(stored), expected, rtol=0, atol=0)
