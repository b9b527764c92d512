from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .evaluate import AsJson, Split, print_result
from .shared import Calibration, Interval, Quiet, Sequences, parse_size, quiet_downloads, valued

Root = Annotated[Path, Argument(metavar="ROOT", help="The tree.")]
Device = Annotated[str | None, valued("NAME", "cpu, cuda or cuda:N.  [default: a GPU if there is one]")]
Precision = Annotated[str | None, valued("NAME", "fp32, bf16 or fp16.  [default: 16 bits on a GPU, else fp32]")]
Loaders = Annotated[int | None, Option(min=0, metavar="N", help="Processes that load data.  [default: for a GPU, 8]")]
Up = Annotated[tuple[float, float, float] | None, valued("X Y Z", "For scans without poses: up, in the LiDAR's frame.")]
_MODELS = (
    "image-seg: upernet. lidar-seg: minkunet. place: gem (default), convap, mixvpr, salad, anyloc, minkloc3d or "
    "fusion. pose: posenet (default), atloc or geometric."
)


def train(
    task: Annotated[str, Argument(metavar="TASK", help="image-seg, lidar-seg, place or pose.")],
    root: Root,
    out: Annotated[Path, valued("DIR", "For the checkpoints, logs, predictions and result.json.")],
    model: Annotated[str | None, valued("NAME", _MODELS)] = None,
    backbone: Annotated[str | None, valued("NAME", "A timm model. salad, anyloc: a DINOv2 hub name or folder.")] = None,
    pretrained: Annotated[bool | None, Option(help="Start from the backbone's published weights.  [default]")] = None,
    channels: Annotated[int | None, valued("N", "The head's width.")] = None,
    epochs: Annotated[int | None, valued("N", "Raise it to train a finished run further.")] = None,
    batch_size: Annotated[int | None, valued("N", "For each process. place: in queries.")] = None,
    learning_rate: Annotated[float | None, valued("RATE", "Adam's.")] = None,
    schedule: Annotated[str | None, valued("NAME", "The rate is constant, or falls as a cosine.")] = None,
    augment: Annotated[bool | None, Option(help="Use the dataset's augmentation.  [default]")] = None,
    size: Annotated[str | None, valued("N|HxW", "The centre square, or the whole image, at this size.")] = None,
    crop: Annotated[int | None, valued("N", "image-seg: train on squares of the full image, and slide one.")] = None,
    voxel_size: Annotated[float | None, valued("METRES", "For the models that take scans.")] = None,
    up: Up = None,
    color: Annotated[bool | None, Option(help="lidar-seg: give the points their colours in the image.")] = None,
    protocol: Annotated[str | None, valued("NAME", "Segmentation: paper (default) or all-classes.")] = None,
    scheme: Annotated[str | None, valued("NAME", "Segmentation: the splits, paper (default) or rgb-height.")] = None,
    negatives: Annotated[int | None, valued("N", "place: hard negatives for each query.")] = None,
    positive_radius: Annotated[float | None, valued("METRES", "place: how near a positive is; up to 25.")] = None,
    site: Annotated[str | None, valued("NAME", "pose: only this site's runs.")] = None,
    seed: Annotated[int | None, valued("N", "[default: 0]")] = None,
    sequence: Annotated[list[str] | None, valued("RUN", "Train on this run; repeatable.")] = None,
    val_sequence: Annotated[list[str] | None, valued("RUN", "Choose the epoch on this run; repeatable.")] = None,
    test_sequence: Annotated[list[str] | None, valued("RUN", "Score this run; repeatable.")] = None,
    device: Device = None,
    precision: Precision = None,
    workers: Loaders = None,
    interval: Interval = None,
    calibration: Calibration = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Start again, in place of the model in DIR.")] = False,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Train a baseline, and score it on the test split. A killed run resumes."""
    options: dict[str, Any] = dict(locals()) | {"size": parse_size(size), "progress": not quiet}
    options |= {f"{name}s": options.pop(name) or None for name in ("sequence", "val_sequence", "test_sequence")}
    for name in ("root", "interval", "calibration", "as_json", "quiet"):
        del options[name]
    quiet_downloads(quiet)

    from ..baselines import training
    from ..release.tree import UAVScenes

    result = training.train(root=UAVScenes(root, interval=interval, calibration=calibration), **options)
    if result and (result.metrics or as_json):
        print_result(result, as_json)


def predict(
    task: Annotated[str, Argument(metavar="TASK", help="image-seg, lidar-seg, place, pose or depth.")],
    root: Root,
    checkpoint: Annotated[
        str, valued("PATH", "The folder that `train` wrote, or its model. depth: a transformers hub name or folder.")
    ],
    out: Annotated[Path, valued("DIR", "Gets a folder of predictions for each run.")],
    split: Split = "test",
    sequence: Sequences = None,
    output: Annotated[
        str | None, valued("KIND", "depth: the model gives metric, relative or inverse depth.  [default: as it says]")
    ] = None,
    size: Annotated[str | None, valued("N|HxW", "depth: the input's size.  [default: 448x448]")] = None,
    up: Up = None,
    device: Device = None,
    precision: Precision = None,
    workers: Loaders = None,
    interval: Interval = None,
    calibration: Calibration = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the predictions that are there.")] = False,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Write a model's predictions, and score them where there is truth."""
    quiet_downloads(quiet)

    from ..baselines import prediction
    from ..release.tree import UAVScenes

    result = prediction.predict(
        task,
        UAVScenes(root, interval=interval, calibration=calibration),
        checkpoint,
        out,
        split,
        sequences=sequence or None,
        output=output,
        size=parse_size(size),
        up=up,
        device=device,
        precision=precision,
        workers=workers,
        overwrite=overwrite,
        progress=not quiet,
    )
    if result:
        print_result(result, as_json)
