"""The main job from end to end, on a synthetic flight."""

from collections.abc import Iterator
from pathlib import Path

from torch.utils.data import DataLoader

from .datasets.image_seg import ImageSegDataset
from .files import atomic_path
from .jobs.extract.job import extract_bag
from .jobs.project import project_tree
from .release.layout import Modality
from .release.tree import UAVScenes
from .simulation import Flight, write_bag, write_release
from .viz.frame import draw_frame

_RUN = "synthetic_demo"


def run_demo(out: Path, *, workers: int | None = None, progress: bool = True) -> Iterator[str]:
    """Yields a line for each step. Only the files named after the demo's own run are replaced."""
    root, flight = out / "data", Flight(name=_RUN, frames=10, width=1224, start=95)
    bag = write_bag(flight, out / f"{_RUN}.bag", overwrite=True)
    yield f"Simulated {flight.frames} synthetic frames: {bag}"

    extracted = extract_bag(bag, root, calibration="AMtown", overwrite=True, workers=workers, progress=progress)
    yield f"Extracted {extracted.written} frames and {extracted.fixes} RTK fixes: {extracted.folder}"

    # A bag has no labels. The simulator's masks stand in for the release's.
    write_release(flight, root, modalities=[Modality.MASK], overwrite=True, workers=workers)
    (projected,) = project_tree(root, sequences=[_RUN], ply=True, overwrite=True, workers=workers, progress=progress)
    sequence = UAVScenes(root)[_RUN]
    frame = sequence[0]
    agreement = (frame.raw_point_labels() == flight.sweep(0).ids).mean()
    yield f"Labelled {projected.written} scans, the first {agreement:.1%} like the truth: {projected.folder}"

    batch = next(iter(DataLoader(ImageSegDataset(root, sequences=[_RUN], augment=True), batch_size=4, shuffle=True)))
    yield f"Loaded a batch: images {tuple(batch['image'].shape)}, masks {tuple(batch['mask'].shape)}"

    with atomic_path(picture := out / f"{_RUN}.png") as partial:
        draw_frame(frame, caption="Synthetic data from the uavscenes simulator").save(partial, "PNG")
    yield f"Drew a frame: {picture}"
