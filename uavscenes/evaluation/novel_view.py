"""`novel-view`: `<stamp>.png` of each held-out view."""

from functools import partial

import numpy as np

from ..errors import FormatError, MissingDataError, PredictionError, naming, one_of
from ..formats import image
from ..geometry.view import WHOLE, Region, Size, View, checked_size
from ..metrics.views import HIGHEST_PSNR, ViewScore
from ..release.frame import Frame
from ..release.pinhole import pinhole_view, rendered_region
from ..release.run import read_image_size
from ..release.storage import File
from .result import FrameScore, Ranking, Result
from .tree import TreeSubmission, merged_by_run


def score(submission: TreeSubmission, lpips: str = "3dgs", size: Size = None, interpolated: bool = False) -> Result:
    one_of(lpips, ("3dgs", "nerfstudio", "none"), "lpips")
    size = checked_size(size)
    submission.select("novel-view", ("image", "pose"), measured_only=not interpolated)
    pairs = submission.frame_files("png")

    def region_of(pair: tuple[Frame, File]) -> Region:
        (width, height), (rows, columns) = read_image_size(pair[1]), View.of(*pair[0].image_size, size).shape
        if (region := rendered_region(pair[0], size, (height, width))) is None:
            raise FormatError(
                f"{pair[1].path}: {width} x {height}; expected {columns} x {rows}. "
                "For views rendered at another size, pass the dataset's as --size."
            )
        return region

    regions = submission.run(region_of, pairs)  # before the slow part
    if (cropped := sum(region != WHOLE for region in regions)) not in (0, len(pairs)):
        raise PredictionError(f"{submission.predictions}: {cropped} view(s) are centred crops, and the others whole")
    distance, warnings = None, []
    if lpips != "none":
        from ..metrics.lpips import Lpips

        try:
            distance = Lpips(lpips)
        except MissingDataError as error:
            warnings.append(f"LPIPS is left out: {error}")
    new = partial(ViewScore, distance)

    def score_frame(number: int) -> ViewScore:
        (frame, file), one = pairs[number], new()
        rendered, truth = (
            file.decode(image.decode_rgb),
            np.ascontiguousarray(pinhole_view(frame, size)[regions[number]]),
        )
        with naming(file.path):
            one.update(rendered, truth)
        return one

    scores = submission.run(score_frame, range(len(pairs)))
    total, runs = merged_by_run((frame for frame, _ in pairs), scores, new)
    frames = [
        FrameScore(frame.sequence, frame.stamp, one.compute()["psnr"], frame, file)
        for (frame, file), one in zip(pairs, scores, strict=True)
    ]
    settings = {"lpips": lpips if distance else "none", "size": size, "interpolated": interpolated}
    protocol = "3dgs+nerfstudio-lpips" if settings["lpips"] == "nerfstudio" else "3dgs"
    result = submission.result(protocol, total.compute(), settings, {"run": runs}, Ranking("psnr", True, frames))
    result.warnings += warnings
    if cropped:
        result.notes.append("Scored on the centred crop that `export colmap` makes.")
    if equal := sum(frame.value == HIGHEST_PSNR for frame in frames):
        result.notes.append(f"{equal} view(s) equal their truth, and count as {HIGHEST_PSNR:g} dB.")
    return result
