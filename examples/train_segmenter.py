"""Train a small network on images and masks, and score it: python examples/train_segmenter.py [ROOT]

Without ROOT it simulates two flights first. It needs no extra.
"""

import argparse
import tempfile

import torch
from torch import nn

from uavscenes import DeviceLoader, ImageSegDataset
from uavscenes.metrics import SegmentationScore
from uavscenes.simulation import Flight, write_release


def network(classes: int) -> nn.Module:
    """Put your own here: it takes B x 3 x H x W, and gives B x classes x H x W."""
    layers: list[nn.Module] = []
    for before, after, stride in ((3, 16, 2), (16, 32, 2), (32, 32, 1)):
        layers += [nn.Conv2d(before, after, 3, stride, 1), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(32, classes, 1), nn.Upsample(scale_factor=4, mode="bilinear"))


def fit(train: ImageSegDataset, test: ImageSegDataset, epochs: int) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = network(len(train.classes)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    batches, test_batches = (DeviceLoader(each, batch_size=8, device=device) for each in (train, test))
    for epoch in range(1, epochs + 1):
        model.train()
        for batch in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch["image"]), batch["mask"], ignore_index=255).backward()
            optimizer.step()
        model.eval()
        score = SegmentationScore("paper", test.classes)
        with torch.no_grad():
            for batch in test_batches:
                score.update(model(batch["image"]).argmax(dim=1), batch["mask"])
        print("epoch {}: mIoU {miou:.3f}, accuracy {accuracy:.3f}".format(epoch, **score.compute()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", help="a copy of UAVScenes")
    parser.add_argument("--epochs", type=int, default=8)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    if arguments.root:
        root = arguments.root
        return fit(ImageSegDataset(root, "train", augment=True), ImageSegDataset(root, "test"), arguments.epochs)
    print("Training on synthetic flights")
    with tempfile.TemporaryDirectory() as root:
        for number in range(2):
            write_release(
                Flight(name=f"loop{number}", traversal=number, frames=40, width=306, firings=1, speed=135), root
            )
        train = ImageSegDataset(root, "train", sequences=["loop0"], size=96, augment=True)
        return fit(train, ImageSegDataset(root, "test", sequences=["loop1"], size=96), arguments.epochs)


if __name__ == "__main__":
    main()
