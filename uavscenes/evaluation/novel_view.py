"""`novel-view`: `<stamp>.png` of each held-out view."""

from functools import partial

from ..errors import FormatError, MissingDataError, naming, one_of
from ..formats import image
from ..geometry.view import Size, View, checked_size
from ..metrics.views import HIGHEST_PSNR, ViewScore
from ..release.frame import Frame
from ..release.pinhole import pinhole_view
from ..release.run import read_image_size
from ..release.storage import File
from .result import FrameScore, Ranking, Result
from .tree import TreeSubmission, merged_by_run


def score(submission: TreeSubmission, lpips: str = "3dgs", size: Size = None, interpolated: bool = False) -> Result:
    one_of(lpips, ("3dgs", "nerfstudio", "none"), "lpips")
    size = checked_size(size)
    submission.select("novel-view", ("image", "pose"), measured_only=not interpolated)
    pairs = submission.frame_files("png")

    def check_size(pair: tuple[Frame, File]) -> None:
        (width, height), (rows, columns) = read_image_size(pair[1]), View.of(*pair[0].image_size, size).shape
        if (height, width) != (rows, columns):
            raise FormatError(
                f"{pair[1].path}: {width} x {height}; expected {columns} x {rows}. "
                "For views rendered at another size, pass the dataset's as --size."
            )

    submission.run(check_size, pairs)  # before the slow part
    distance, warnings = None, []
    if lpips != "none":
        from ..metrics.lpips import Lpips

        try:
            distance = Lpips(lpips)
        except MissingDataError as error:
            warnings.append(f"LPIPS is left out: {error}")
    new = partial(ViewScore, distance)

    def score_frame(pair: tuple[Frame, File]) -> ViewScore:
        (frame, file), one = pair, new()
        rendered, truth = file.decode(image.decode_rgb), pinhole_view(frame, size)
        with naming(file.path):
            one.update(rendered, truth)
        return one

    scores = submission.run(score_frame, pairs)
    total, runs = merged_by_run((frame for frame, _ in pairs), scores, new)
    frames = [
        FrameScore(frame.sequence, frame.stamp, one.compute()["psnr"], frame, file)
        for (frame, file), one in zip(pairs, scores, strict=True)
    ]
    settings = {"lpips": lpips if distance else "none", "size": size, "interpolated": interpolated}
    protocol = "3dgs+nerfstudio-lpips" if settings["lpips"] == "nerfstudio" else "3dgs"
    result = submission.result(protocol, total.compute(), settings, {"run": runs}, Ranking("psnr", True, frames))
    result.warnings += warnings
    if equal := sum(frame.value == HIGHEST_PSNR for frame in frames):
        result.notes.append(f"{equal} view(s) equal their truth, and count as {HIGHEST_PSNR:g} dB.")
    return result
