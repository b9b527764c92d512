from pathlib import Path
from typing import Annotated

from typer import Option

from .shared import Quiet, Workers


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the bag, the tree and the picture go.")] = Path("demo"),
    workers: Workers = None,
    quiet: Quiet = False,
) -> None:
    """Simulate a flight, extract it, project its masks, load a batch and draw a frame."""
    from ..demo import run_demo

    for step in run_demo(out, workers=workers, progress=not quiet):
        print(step, flush=True)
