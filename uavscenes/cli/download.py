from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .shared import Quiet, Sequences, amount, exit_on, table, valued

if TYPE_CHECKING:
    from ..jobs.download.job import DownloadReport


def download(
    root: Annotated[Path, Argument(metavar="ROOT", help="The folder to download into.")],
    sequence: Sequences = None,
    modality: Annotated[
        list[str] | None,
        valued(
            "NAME",
            "image, mask, points, point_labels, pose, rtk, mask_colors, point_colors or map; repeatable.  "
            "[default: the first six]",
        ),
    ] = None,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only each run's first N frames.")] = None,
    zips: Annotated[
        bool, Option("--zips", help="Take the whole zips, check their SHA-256, and leave them zipped.")
    ] = False,
    mirror: Annotated[
        str | None, valued("URL", "A folder on a server that has the zips.  [default: Hugging Face]")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list the sizes.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files that differ from the release's.")] = False,
    workers: Annotated[int | None, Option(min=1, metavar="N", help="Connections to use.  [default: 4]")] = None,
    quiet: Quiet = False,
) -> None:
    """Fetch runs of the release at interval 5, out of its zips, without the rest."""
    from ..jobs.download import job
    from ..jobs.download.archives import LICENCE

    print(LICENCE, flush=True)
    report = job.download(
        root,
        sequences=sequence or None,
        modalities=modality or None,
        limit=limit,
        zips=zips,
        mirror=mirror,
        dry_run=dry_run,
        overwrite=overwrite,
        workers=workers,
        progress=not quiet,
        announce=_announce,
    )
    if not dry_run:
        print(f"{sum(part.files for part in report.parts.values()) - len(report.errors)} files downloaded")
    exit_on(report.errors)


def _announce(report: DownloadReport) -> None:
    rows = [
        (name, str(part.files), amount(part.transfer), amount(part.size), str(part.kept))
        for name, part in report.parts.items()
    ]
    print(*table([("", "Files", "To fetch", "On disk", "Here already"), *rows], right=range(1, 5)), sep="\n")
    print(f"\nneeds {amount(report.needed)} in {report.root}, where {amount(report.free)} are free", flush=True)
