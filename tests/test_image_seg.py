import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from uavscenes import ImageSegDataset, MissingDataError, UAVScenes, UAVScenesWarning, UsageError
from uavscenes.release.catalogue import CLASSES

from .helpers import files, pixels, zip_tree

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def dataset(root, *arguments, **options):
    return ImageSegDataset(root, *arguments, sequences=["AMtown01"], **options)


@pytest.fixture
def painted(tree):
    """Images that are white exactly where the mask is wild field."""
    for image, mask in zip(files(tree, "CAM"), files(tree, "CAM_label_id"), strict=True):
        image.unlink()
        Image.fromarray(pixels(mask) == 14).convert("RGB").save(image.with_suffix(".png"))
    return tree


def agreement(sample):
    return ((sample["image"][0] > 127) == (sample["mask"] == CLASSES.names.index("wild field"))).float().mean()


def test_samples_and_batches(release, flight):
    samples = dataset(release)
    sample = samples[-1]
    assert len(samples) == 12
    assert (sample["image"].shape, sample["image"].dtype) == ((3, 224, 224), torch.float32)
    assert (sample["mask"].shape, sample["mask"].dtype) == ((224, 224), torch.int64)
    assert (sample["sequence"], sample["stamp"]) == ("AMtown01", flight.image_stamps[-1])
    batch = next(iter(DataLoader(samples, batch_size=5)))
    assert batch["stamp"].tolist() == flight.image_stamps[:5].tolist()
    with pytest.raises(IndexError):
        samples[12]


def test_values_equal_torchvisions(release):
    plain, frame = dataset(release, size=None, normalize=False)[0], UAVScenes(release)["AMtown01"][0]
    assert np.array_equal(plain["image"].permute(1, 2, 0), pixels(files(release, "CAM")[0]))
    assert np.array_equal(plain["mask"], frame.mask())
    expected = v2.Normalize(MEAN, STD)(plain["image"] / 255)
    assert torch.allclose(dataset(release, size=None)[0]["image"], expected, atol=1e-5)
    resize = torch.nn.functional.interpolate
    for size, window, shape in ((96, plain["mask"][:, 25:281], (96, 96)), ((64, 102), plain["mask"], (64, 102))):
        expected = resize(window[None, None].float(), shape, mode="nearest-exact")[0, 0]
        assert torch.equal(dataset(release, size=size)[0]["mask"], expected.long())


def test_crops_are_random_for_training_and_central_otherwise(release):
    whole = dataset(release, size=None)[0]
    central = dataset(release, "test", size=None, crop=100)[0]
    assert torch.equal(central["image"], whole["image"][:, 78:178, 103:203])
    assert torch.equal(central["mask"], whole["mask"][78:178, 103:203])
    train = dataset(release, size=None, crop=100)
    torch.manual_seed(0)
    assert len({train[0]["image"].numpy().tobytes() for _ in range(5)}) == 5


def test_a_crop_larger_than_the_image_is_padded_with_ignore(release):
    mask = dataset(release, "val", size=None, crop=300)[0]["mask"]
    assert mask.shape == (300, 300)
    assert (mask[:22] == 255).all() and (mask[278:] == 255).all() and (mask[22:278] != 255).all()
    with pytest.warns(UAVScenesWarning, match="size=None"):
        assert dataset(release, crop=256)[0]["mask"].shape == (256, 256)


@pytest.mark.parametrize("options", [{"size": None}, {"size": None, "crop": 128}, {"size": 256}])
def test_augmentation_moves_image_and_mask_together(painted, options):
    samples = dataset(painted, augment=True, normalize=False, **options)
    torch.manual_seed(0)
    drawn = [samples[0] for _ in range(40)]
    assert all(agreement(sample) == 1 for sample in drawn)
    assert len({sample["mask"].numpy().tobytes() for sample in drawn}) >= (
        8 if "crop" in options or options["size"] else 4
    )


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_augmentation_follows_the_seed_and_differs_between_workers_and_epochs(release, options):
    def two_epochs(seed):
        torch.manual_seed(seed)
        loader = DataLoader(dataset(release, size=32, augment=True), sampler=[0] * 4, **options)
        return [batch["image"].numpy().tobytes() for _ in range(2) for batch in loader]

    first = two_epochs(1)
    assert len(set(first)) == 8
    assert two_epochs(1) == first != two_epochs(2)


def test_torchvision_transforms(painted):
    steps = [v2.RandomHorizontalFlip(1), v2.RandomResizedCrop(128, (0.3, 0.6)), v2.ColorJitter(0.1)]
    torch.manual_seed(0)
    sample = dataset(painted, size=None, normalize=False, transform=v2.Compose(steps))[0]
    assert type(sample["mask"]) is torch.Tensor and sample["mask"].dtype == torch.int64
    assert sample["mask"].shape == (128, 128) and agreement(sample) > 0.95
    to_float = v2.ToDtype(torch.float32, scale=True)
    both = v2.Compose([to_float, v2.Normalize(MEAN, STD)])
    for options in ({"transform": to_float}, {"transform": both, "normalize": False}):
        assert torch.allclose(dataset(painted, **options)[0]["image"], dataset(painted)[0]["image"], atol=1e-5)
    with pytest.raises(UsageError, match="normalize=False"):
        dataset(painted, transform=both)[0]


@pytest.mark.parametrize("start", ["fork", "forkserver", "spawn"])
def test_zips_under_workers(release, tmp_path, start):
    zipped = dataset(zip_tree(release, tmp_path))
    zipped[0]  # whatever this opens must not be shared with the workers
    loader = DataLoader(zipped, batch_size=None, num_workers=2, multiprocessing_context=start)
    for sample, expected in zip(loader, dataset(release), strict=True):
        assert torch.equal(sample["image"], expected["image"]) and torch.equal(sample["mask"], expected["mask"])


def test_a_partial_split_warns_once(tree):
    for run in list(tree.glob("*/interval1_AMtown01")):
        shutil.copytree(run, run.with_name("interval1_HKisland01"))
    files(tree, "CAM_label_id")[0].unlink()
    with pytest.warns(UAVScenesWarning, match=r"AMtown02.*HKisland_GNSS01 missing.*1 frame") as caught:
        samples = ImageSegDataset(tree)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert samples.partial and len(samples.missing_runs) == 6
    assert [sample["sequence"] for sample in samples] == ["AMtown01"] * 11 + ["HKisland01"] * 12


def test_nothing_to_load_says_what_was_found(tree):
    with pytest.raises(MissingDataError, match=r"AMtown03.*Found AMtown01"):
        ImageSegDataset(tree, "test")
    with pytest.raises(UsageError, match="no run named typo"):
        ImageSegDataset(tree, sequences=["AMtown01", "typo"])
    shutil.rmtree(tree / "interval1_CAM_label")
    with pytest.raises(MissingDataError, match="interval1_CAM_label_id"):
        ImageSegDataset(tree)


@pytest.mark.parametrize("options", [{"split": "trian"}, {"size": 0}, {"size": (1, 2, 3)}, {"size": 2.5}, {"crop": -1}])
def test_bad_arguments(release, options):
    with pytest.raises(UsageError):
        dataset(release, **options)
