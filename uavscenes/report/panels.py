"""Small pictures of one scored frame: what was there, and what was predicted."""

from ..evaluation.result import FrameScore, Result
from ..release.frame import Frame
from ..viz.comparison import Comparison
from ..viz.paint import Panels

_WIDTH = 340


def panels(result: Result, at: FrameScore) -> Panels:
    if not at.frame:
        return {}
    settings = {name: result.settings[name] for name in ("size", "ids", "centre_square") if name in result.settings}
    comparison = Comparison(_WIDTH, **settings, aligned=result.settings.get("align", "none") != "none")
    if at.evidence is None:
        return comparison.photo("Image", at.frame)
    if isinstance(at.evidence, Frame):
        title = f"Nearest descriptor, in {at.evidence.sequence}"
        return comparison.photo("Query", at.frame) | comparison.photo(title, at.evidence)
    return comparison.of_task(result.task, at.frame, at.evidence)
