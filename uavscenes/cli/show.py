from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..errors import UsageError, listed
from .shared import Calibration, Interval, Quiet, Sequences, Workers, exit_on, parse_size, printable, valued

if TYPE_CHECKING:
    from ..release.sequence import Sequence
    from ..release.tree import UAVScenes

Root = Annotated[Path, Argument(metavar="ROOT", help="A tree, in folders or zips.")]
First = Annotated[str | None, valued("N|STAMP", "The frame, or the first, by its number from 0 or by its time.")]
Every = Annotated[int, Option(min=1, metavar="N", help="Take every Nth frame.")]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Take at most N frames.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]


def show(
    root: Root,
    out: Annotated[Path, valued("FILE", "A .png or .jpg for one frame, or an .mp4 for the run.")],
    sequence: Sequences = None,
    frame: First = None,
    panel: Annotated[
        list[str] | None, valued("NAME", "image, mask, points or depth; repeatable.  [default: all that there are]")
    ] = None,
    trajectory: Annotated[bool, Option("--trajectory", help="Plot the runs' paths from above instead.")] = False,
    predictions: Annotated[Path | None, valued("DIR", "Draw these, laid out as for eval, beside the truth.")] = None,
    ids: Annotated[str | None, valued("KIND", "Predictions are classes (default) or raw ids.")] = None,
    size: Annotated[str | None, valued("N|HxW", "The size that predictions were made at, as for eval.")] = None,
    centre_square: Annotated[bool, Option("--centre-square", help="Predicted depths show the centre square.")] = False,
    width: Annotated[int, valued("PIXELS", "Each panel's width.")] = 420,
    fps: Annotated[float, valued("N", "The video's frames a second.")] = 10,
    every: Every = 1,
    limit: Limit = None,
    overwrite: Overwrite = False,
    interval: Interval = None,
    calibration: Calibration = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Draw a frame, a video of a run, or trajectories. It needs no display."""
    from ..errors import one_of
    from ..files import check_writable
    from ..release.tree import UAVScenes
    from ..viz import show as drawn
    from ..viz.comparison import Comparison

    out, predictions = out.expanduser(), predictions and predictions.expanduser()
    kinds = [*drawn.PICTURES, *[drawn.VIDEO] * (not trajectory)]
    if out.suffix.lower() not in kinds:
        raise UsageError(f"{out}: --out must end in one of {listed(kinds)}")
    data, errors = UAVScenes(root, interval=interval, calibration=calibration), []
    check_writable(out, overwrite=overwrite)
    if trajectory:
        from ..viz.trajectory import draw_trajectories

        drawn.save_picture(
            draw_trajectories([data[name] for name in dict.fromkeys(sequence or data)], predictions), out
        )
        return print(out)
    is_video = out.suffix.lower() == drawn.VIDEO
    comparison = Comparison(width, parse_size(size), ids and one_of(ids, ("classes", "raw"), "--ids"), centre_square)
    run, draw = drawn.drawing(
        _one_run(data, sequence, predictions), panel or None, predictions, comparison, steady=is_video
    )
    frames = drawn.from_frame(run, frame)[::every][: limit if is_video else 1]
    if is_video:
        errors = drawn.save_video(frames, draw, out, fps, workers=workers, progress=not quiet)
    else:
        drawn.save_picture(draw(frames[0]), out)
    print(f"{out}: {len(frames) - len(errors)} frame(s) of {printable(run.name)}")
    return exit_on(errors)


def view(
    root: Root,
    sequence: Sequences = None,
    save: Annotated[Path | None, valued("FILE", "Write an .rrd file, in place of opening the viewer.")] = None,
    frame: First = None,
    every: Every = 1,
    limit: Limit = None,
    width: Annotated[int, valued("PIXELS", "The width of the images and masks.")] = 612,
    overwrite: Overwrite = False,
    interval: Interval = None,
    calibration: Calibration = None,
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Open a run in Rerun: images, masks, labelled points and the camera, on a timeline."""
    from ..files import check_writable
    from ..release.tree import UAVScenes
    from ..viz.show import from_frame
    from ..viz.viewer import view_run

    run = _one_run(UAVScenes(root, interval=interval, calibration=calibration), sequence)
    frames, save = from_frame(run, frame)[::every][:limit], save and save.expanduser()
    if save and save.suffix != ".rrd":
        raise UsageError(f"{save}: Rerun knows its files by the ending .rrd")
    if save:
        check_writable(save, overwrite=overwrite)
    errors = view_run(frames, save, width, workers=workers, progress=not quiet)
    print(f"{save or 'Rerun'}: {len(frames) - len(errors)} frame(s) of {printable(run.name)}")
    exit_on(errors)


def _one_run(data: UAVScenes, names: list[str] | None, predictions: Path | None = None) -> Sequence:
    """By default the first that has frames, and predictions if there are any."""
    if names and len(set(names)) > 1:
        raise UsageError(f"one run is shown at a time; got {listed(names)}")
    usable = (name for name in data if data[name] and (predictions is None or (predictions / name).is_dir()))
    if not (run := data[names[0] if names else next(usable, next(iter(data)))]):
        raise UsageError(f"{data.root}: run {run.name} has no frames")
    return run
