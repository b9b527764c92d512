"""DeviceLoader gives a DataLoader's batches: on the CPU, and on a GPU where there is one."""

import sys
import time
from collections import namedtuple

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision.transforms import v2

import uavscenes
from uavscenes import DeviceLoader, FormatError, ImageSegDataset, UsageError
from uavscenes.datasets import tensors
from uavscenes.datasets.parcel import Parcel

from .helpers import files, pixels, python

ONE = {"sequences": ["AMtown01"]}
pytestmark = pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])


def epoch(kind, dataset, **options):
    torch.manual_seed(0)
    return list(kind(dataset, 5, **{"shuffle": True, "num_workers": 0} | options))


def assert_same(batches, expected, device, but=()):
    assert len(batches) == len(expected) > 0
    for batch, other in zip(batches, expected, strict=True):
        assert batch.keys() == other.keys()
        for key, value in batch.items():
            if torch.is_tensor(value):
                assert (value.device.type, value.dtype, value.shape) == (device, other[key].dtype, other[key].shape)
            assert key in but or np.array_equal(value.cpu() if torch.is_tensor(value) else value, other[key])


@pytest.mark.parametrize(
    ("name", "options", "workers"),
    [
        ("ImageSegDataset", {"augment": True}, 0),
        ("ImageSegDataset", {"augment": True, "size": None, "crop": 100}, 2),
        ("ImageSegDataset", {"normalize": False}, 0),
        ("ImageSegDataset", {"transform": v2.Compose([v2.RandomCrop(99), v2.ToDtype(torch.float32, scale=True)])}, 0),
        ("LidarSegDataset", {"voxel_size": 2, "augment": True, "color": True}, 2),
        ("DepthDataset", {"size": (50, 60)}, 0),
        ("PlaceRecognitionDataset", {"modality": "both"}, 0),
        ("PoseDataset", {"size": 32}, 0),
        ("NovelViewDataset", {}, 0),
        ("MultiModalDataset", {"fields": ["image", "height", "point_labels"]}, 1),
    ],
)
def test_batches_are_bit_identical_to_a_dataloaders(release, device, name, options, workers):
    dataset = getattr(uavscenes, name)(release, **ONE, **options)
    expected = epoch(DataLoader, dataset, collate_fn=dataset.collate, num_workers=workers)
    assert_same(epoch(DeviceLoader, dataset, device=device, num_workers=workers), expected, device)


@pytest.mark.parametrize(("workers", "prefetch"), [(1, 1), (1, 3), (2, 2)])
def test_a_slow_consumer_keeps_its_batches_while_buffers_are_reused(release, device, monkeypatch, workers, prefetch):
    unpacked, dataset = Parcel.unpacked, uavscenes.LidarSegDataset(release, "test", **ONE)
    monkeypatch.setattr(Parcel, "unpacked", lambda *arguments: (time.sleep(0.03), unpacked(*arguments))[1])
    loader = DeviceLoader(dataset, 1, device=device, num_workers=workers, prefetch_factor=prefetch)
    next(iter(loader))  # an epoch left early
    assert_same([*loader, *loader], 2 * [dataset.collate([sample]) for sample in dataset], device)


def test_bytes_travel_and_the_dataset_is_left_alone(release, device):
    dataset = ImageSegDataset(release, **ONE)
    loader = DeviceLoader(Subset(dataset, [3, 1, 2]), 2, device=device, num_workers=0)
    sent = next(iter(loader.loader))
    assert sent["image"].dtype == sent["mask"].dtype == torch.uint8 and len(loader) == 2
    assert dataset[0]["image"].dtype == torch.float32
    assert sorted(stamp for batch in loader for stamp in batch["stamp"].tolist()) == [
        dataset[i]["stamp"] for i in (1, 2, 3)
    ]


def test_the_devices_arithmetic_is_the_cpus(device, monkeypatch):
    image = torch.arange(256, dtype=torch.uint8).expand(2, 3, 1, 256)
    expected = [tensors.normalized(image), tensors.unit_range(image)]
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    for finish, values in zip((tensors.normalized, tensors.unit_range), expected, strict=True):
        assert torch.equal(finish(image.to(device)).cpu(), values)
    assert torch.equal((expected[1] * 255).byte(), image)


def test_train_is_shuffled_anew_each_epoch_and_test_is_not(release, device):
    def orders(split):
        loader = DeviceLoader(ImageSegDataset(release, split, **ONE, size=8), 12, device=device, num_workers=1)
        return [next(iter(loader))["stamp"].tolist() for _ in range(2)]

    torch.manual_seed(0)
    (first, second), test = orders("train"), orders("test")
    assert first != second and test == [sorted(first)] * 2


def test_subclasses_and_other_datasets_get_finished_samples(release, device):
    class Brighter(ImageSegDataset):
        def __getitem__(self, index):
            sample = super().__getitem__(index)
            return sample | {"image": sample["image"] + 0.5}

    for dataset in (Brighter(release, **ONE), ImageSegDataset(release, **ONE) + ImageSegDataset(release, **ONE)):
        assert_same(epoch(DeviceLoader, dataset, device=device), epoch(DataLoader, dataset), device)


@pytest.fixture
def real(real_data, tree):
    """Real pixels under the synthetic masks. One has an EXIF rotation, which must be ignored."""
    exif = Image.Exif()
    for path, source in zip(files(tree, "CAM"), files(real_data / "uavscenes" / "release", "CAM"), strict=False):
        exif[274] = 3 if path == files(tree, "CAM")[0] else 1
        Image.fromarray(pixels(source)).save(path, quality=90, exif=exif)
    return tree


@pytest.mark.parametrize(
    ("options", "levels"),
    [
        ({"size": None}, 0),
        ({"size": None, "crop": 400, "augment": True}, 0.1),
        ({"size": None, "crop": 1100, "augment": True}, 0.1),
        ({"size": 700, "crop": 300, "augment": True}, 0.1),
        ({"size": (1100, 1300), "crop": 200}, 0.3),
        ({"size": 224, "augment": True}, 5),
    ],
)
def test_decoding_on_the_device_keeps_masks_aligned(real, device, options, levels):
    dataset = Subset(ImageSegDataset(real, **ONE, normalize=False, **options), range(7))
    batches, expected = epoch(DeviceLoader, dataset, device=device, device_decode=True), epoch(DataLoader, dataset)
    assert_same(batches, expected, device, but=["image"])
    for batch, other in zip(batches, expected, strict=True):
        differences = (batch["image"].cpu().float() - other["image"]).abs().mean(dim=(1, 2, 3))
        assert differences.max() <= levels + 2 * (device == "cuda")


@pytest.mark.filterwarnings("ignore:.*is partial")
def test_real_novel_views_are_decoded_on_the_device_from_workers(real_data, device):
    views = uavscenes.NovelViewDataset(real_data / "uavscenes" / "release", "test", sequences=["AMtown02"])
    (batch,) = DeviceLoader(views, 5, device=device, device_decode=True, num_workers=1)
    assert (batch["image"][4].cpu() - views[4]["image"]).abs().mean() <= 2 / 255 * (device == "cuda")


def test_what_the_device_cannot_decode_is_named(tree, device):
    def load(dataset):
        return epoch(DeviceLoader, dataset, device=device, device_decode=True)

    with pytest.raises(UsageError, match="transform"):
        load(ImageSegDataset(tree, **ONE, transform=lambda sample: sample))
    with pytest.raises(UsageError, match="undistorting"):
        load(uavscenes.NovelViewDataset(tree, **ONE))
    content = (path := files(tree, "CAM")[3]).read_bytes()
    for damaged in (content[:-900], content.replace(b"\xff\xdb", b"\xff\xfe")):
        path.write_bytes(damaged)
        with pytest.raises(FormatError, match=f"{path.name}: the JPEG"):
            load(ImageSegDataset(tree, **ONE))


def test_epochs_are_independent_and_follow_the_seed(release, device):
    loader = DeviceLoader(ImageSegDataset(release, **ONE, size=16, augment=True), 2, device=device, num_workers=1)
    torch.manual_seed(0)
    first = [batch for batch in loader if next(iter(loader))]
    torch.manual_seed(0)
    assert len(first) == 6 and all(torch.equal(a["image"], b["image"]) for a, b in zip(loader, first, strict=True))


def test_a_bad_file_costs_only_its_batch(tree, device):
    files(tree, "CAM")[3].write_bytes(b"not a picture")
    batches = iter(DeviceLoader(ImageSegDataset(tree, **ONE, size=16), 1, device=device, shuffle=False, num_workers=0))
    assert [len(next(batches)["image"]) for _ in range(3)] == [1] * 3
    with pytest.raises(FormatError):
        next(batches)
    assert len(list(batches)) == 8


def test_a_datasets_own_collate_and_a_late_transform_are_used(release, device):
    class Counted(ImageSegDataset):
        collate = staticmethod(len)

    assert epoch(DeviceLoader, Counted(release, **ONE, size=16), device=device) == [5, 5, 2]
    loader = DeviceLoader(dataset := ImageSegDataset(release, **ONE, size=16), device=device, num_workers=0)
    dataset.transform = v2.CenterCrop(8)
    mask = next(iter(loader))["mask"]
    assert (mask.shape, mask.dtype) == ((12, 8, 8), torch.int64)


def test_other_datasets_work_too(release, device):
    pair = namedtuple("pair", "x y")
    for dataset in TensorDataset(torch.arange(3), torch.arange(3)), [pair(i, i) for i in range(3)]:
        x, y = next(iter(DeviceLoader(dataset, device="meta", num_workers=0)))
        assert (x.device.type, y.shape) == ("meta", (3,))
    train = ImageSegDataset(release, **ONE, size=16)
    stamps = next(iter(DeviceLoader(train + train, 12, device=device, num_workers=0)))["stamp"]
    assert stamps.tolist() != sorted(stamps.tolist())


@pytest.mark.skipif(sys.platform != "linux", reason="only there are workers forked")
def test_a_script_needs_no_guard_around_its_main(release, device, tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import sys, uavscenes\n"
        "dataset = uavscenes.ImageSegDataset(sys.argv[1], sequences='AMtown01', size=8, transform=lambda x: x)\n"
        "print(len(list(uavscenes.DeviceLoader(dataset, 4, device=sys.argv[2], num_workers=1))))"
    )
    assert python(script, release, device).stdout == "3\n"
