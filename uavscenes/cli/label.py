from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .shared import Quiet, exit_on, printable, quiet_downloads


def label(
    source: Annotated[Path, Argument(metavar="VIDEO_OR_FOLDER", help="A video, or a folder of numbered pictures.")],
    points: Annotated[Path, Option(metavar="FILE", help="Rows of frame, x, y. 0 0 where the target is not visible.")],
    out: Annotated[Path, Option(metavar="DIR", help="The dataset. Several videos can go into one.")],
    method: Annotated[
        str, Option(metavar="NAME", help="contrast, pic, pic-released, fixed, threshold, grabcut or sam2-point.")
    ] = "contrast",
    masks: Annotated[bool, Option(help="Whether SAM2 adds masks. It needs the models extra.")] = True,
    model: Annotated[str, Option(metavar="NAME", help="SAM2's hub name or folder.")] = "facebook/sam2.1-hiera-tiny",
    every: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Label frames 1, N + 1, ...  [default: 10; 1 for a folder or sparse points]"),
    ] = None,
    offset: Annotated[
        int | None, Option(metavar="N", help="Add this to the point file's frames. A video's first frame is 1.")
    ] = None,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="Starts the images' names.")] = None,
    split: Annotated[
        str | None,
        Option(metavar="NAME", help="train, val or test.  [default: the paper's; else train, with the last fifth val]"),
    ] = None,
    size: Annotated[float, Option(min=1, metavar="PIXELS", help="The square of fixed, threshold and grabcut.")] = 50,
    device: Annotated[str | None, Option(metavar="NAME", help="For SAM2.  [default: a GPU if there is one]")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace this video's labels.")] = False,
    quiet: Quiet = False,
) -> None:
    """Turn one point a frame into boxes and masks, as YOLO and COCO."""
    from ..uavdb import annotations, job

    quiet_downloads(quiet)
    report = job.label(
        source,
        points,
        out,
        method=method,
        masks=masks,
        model=model,
        every=every,
        offset=offset,
        name=name,
        split=split,
        size=size,
        device=device,
        overwrite=overwrite,
        progress=not quiet,
    )
    if report.labels:
        splits = ", ".join(f"{count} {split}" for split, count in Counter(at.split for at in report.labels).items())
        print(
            f"{printable(report.name)}: {report.written} frames labelled with --every {report.every}; {splits} in {out}"
        )
        if kept := len(report.labels) - report.written:
            print(f"  {kept} have labels already and were kept; --overwrite replaces them")
        if failed := sum(at.mask_failed for at in report.labels):
            print(f"  {failed} mask(s) failed, and are their boxes filled")
        print(f"  check the least certain in {report.sheet}")
        for lacking in sorted({"train", "val"} - set(annotations.image_folders(out.expanduser()))):
            print(f"  to train YOLO, also label a video into {lacking}")
    elif not report.errors:
        print(f"{printable(report.name)}: its images were all deleted from {out}; --overwrite labels them again")
    exit_on(report.errors)
