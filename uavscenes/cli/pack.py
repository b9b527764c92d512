from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..errors import UsageError
from .shared import Interval, Quiet, Scheduler, Sequences, Workers, amount, exit_on, parse_size, printable

if TYPE_CHECKING:
    from ..jobs.pack import PackReport


def pack(
    root: Annotated[Path | None, Argument(metavar="ROOT", help="The tree, as the datasets will be given it.")] = None,
    size: Annotated[str | None, Option(metavar="N|HxW", help="The datasets' size.  [default: 224]")] = None,
    field: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only image, mask, points or point_labels; repeatable.")
    ] = None,
    sequence: Sequences = None,
    interval: Interval = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say how much space it needs.")] = False,
    show: Annotated[bool, Option("--list", help="List ROOT's pack, or all of them.")] = False,
    clear: Annotated[bool, Option("--clear", help="Delete ROOT's pack, or all of them.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    quiet: Quiet = False,
) -> None:
    """Decode a tree once into the cache, where datasets find it by themselves."""
    if show or clear:
        if clear and (show or field or sequence or interval or size):
            raise UsageError("--clear deletes a root's whole pack, and takes no --list, --size, --field or --sequence")
        return _list(root, "deleted" if clear and not dry_run else "in")
    if root is None:
        raise UsageError("name the ROOT to pack, or pass --list or --clear")
    from ..jobs.pack import pack_tree

    report = pack_tree(
        root,
        parse_size("224" if size is None else size),
        sequences=sequence or None,
        fields=field or None,
        interval=interval,
        dry_run=dry_run,
        workers=workers,
        scheduler=scheduler,
        progress=not quiet,
        announce=_announce,
    )
    if not dry_run:
        print(f"{report.packed} frames packed")
    return exit_on(report.errors)


def _announce(report: PackReport) -> None:
    print(f"{report.frames} frames to pack, and {report.kept} packed already")
    print(f"needs about {amount(report.size)} in {report.folder}, where {amount(report.free)} are free", flush=True)


def _list(root: Path | None, verb: str) -> None:
    from ..release.pack import packs_folder
    from ..release.pack.folders import clear_packs, list_packs

    packs = clear_packs(root) if verb == "deleted" else list_packs(root)
    for found in packs:
        print(f"{printable(found.root)}: {amount(sum(found.sizes.values()))} {verb} {found.folder}")
        for name, size in found.sizes.items():
            print(f"  {name}: {amount(size)}")
    if not packs:
        print(f"no pack{f' of {root}' if root else ''} in {packs_folder()}")
