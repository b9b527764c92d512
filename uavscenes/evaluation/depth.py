"""`depth`: `<stamp>.npy` of metres, at any size."""

from functools import partial

from ..arrays import Array, Bytes, Float32, Int64
from ..errors import FormatError, listed
from ..formats import npy
from ..formats.stamps import format_stamp
from ..geometry.projection import depth_samples
from ..geometry.view import View, same_proportions
from ..metrics.depth import DepthScore, checked_depth
from ..release.frame import Frame
from ..release.storage import File
from .result import FrameScore, Ranking, Result
from .tree import TreeSubmission, merged_by_run


def score(
    submission: TreeSubmission, protocol: str = "uncapped", align: str = "none", centre_square: bool = False
) -> Result:
    new = partial(DepthScore, protocol, align)
    new()
    selection = submission.select("depth", ("points",), if_present=("image",))

    def score_frame(pair: tuple[Frame, File]) -> DepthScore:
        (frame, file), one = pair, new()
        prediction = file.decode(decode_depth)
        rows, columns, depths, shape = true_depths(frame, centre_square)
        if centre_square and prediction.shape[0] != prediction.shape[1]:
            raise FormatError(f"{file.path}: shape {prediction.shape} is not a square")
        if same_proportions(prediction.shape, shape[::-1]) and not same_proportions(prediction.shape, shape):
            raise FormatError(f"{file.path}: shape {prediction.shape} is the image's {shape} transposed")
        one.update_at(prediction, rows, columns, depths, shape)
        return one

    pairs = submission.frame_files("npy")
    scores = submission.run(score_frame, pairs)
    total, runs = merged_by_run((frame for frame, _ in pairs), scores, new)
    frames = [
        FrameScore(frame.sequence, frame.stamp, one.compute()["absrel"], frame, file)
        for (frame, file), one in zip(pairs, scores, strict=True)
    ]
    calibrations = {sequence.name: sequence.run.calibration.source for sequence in selection.sequences}
    settings = {"align": align, "centre_square": centre_square, "calibrations": calibrations}
    name = protocol if align == "none" else f"{protocol}+{align}"
    result = submission.result(name, total.compute(), settings, {"run": runs}, Ranking("absrel", False, frames))
    empty = [f"{at.run}/{format_stamp(at.stamp)}" for at, one in zip(frames, scores, strict=True) if one.empty_images]
    result.details |= {"frames_without_depth": empty, "clamped_pixels": total.clamped_pixels}
    result.notes.append(f"Predictions are taken to show the {'centre square' if centre_square else 'whole image'}.")
    if empty:
        result.warnings.append(f"{len(empty)} frame(s) have no point in view, and are not scored: {listed(empty, 10)}")
    if total.clamped_pixels:
        where = listed((file.path for (_, file), one in zip(pairs, scores, strict=True) if one.clamped_pixels), 5)
        result.warnings.append(
            f"{total.clamped_pixels} scored pixels draw on depths that are not positive, "
            f"which count as a millimetre: {where}"
        )
    return result


def decode_depth(data: Bytes) -> Array:
    array = npy.decode_array(data)
    if (depth := array if array.ndim == 2 else array.squeeze()).ndim != 2:
        raise FormatError(f"expected H x W metres, found shape {array.shape}")
    return checked_depth(depth)


def true_depths(frame: Frame, centre_square: bool) -> tuple[Int64, Int64, Float32, tuple[int, int]]:
    """The rows, columns and depths of the LiDAR's pixels at the full size, and the shape that they lie in."""
    view = View.of(*frame.image_size, min(frame.image_size) if centre_square else None)
    return *depth_samples(frame.points(), view.camera(frame.camera), frame.camera_from_lidar), view.shape
