"""The command line: argument parsing and printing. Each command imports its work when it runs."""

import functools
import gc
import re
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from .. import __version__
from ..errors import UAVScenesError, UAVScenesWarning
from .calibrate import calibrate
from .demo import demo
from .download import download
from .evaluate import evaluate
from .export import export
from .extract import extract
from .fuse import fuse
from .info import info
from .label import label
from .pack import pack
from .poses import poses
from .project import project
from .render import render
from .show import show, view
from .track import track
from .train import predict, train
from .verify import verify

COMMANDS: dict[str, Callable[..., None]] = {
    "calibrate": calibrate,
    "demo": demo,
    "download": download,
    "eval": evaluate,
    "export": export,
    "extract": extract,
    "fuse": fuse,
    "info": info,
    "label": label,
    "pack": pack,
    "poses": poses,
    "predict": predict,
    "project": project,
    "render": render,
    "show": show,
    "track": track,
    "train": train,
    "verify": verify,
    "view": view,
}

# torch puts it in front of what a DataLoader's worker raised.
_WORKERS_TRACEBACK = re.compile(r"\ACaught .*\nuavscenes\.errors\.\w+: ", re.DOTALL)


def main(command: str | None = None) -> None:
    """Run `uavscenes`, or one of its commands as a program of its own."""
    # Plain text, because rich's boxes would wrap paths.
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    if command is None:
        app.callback()(_uavscenes)
    for name in [command] if command else COMMANDS:
        app.command(name)(COMMANDS[name])
    # Loading numba makes many long-lived objects; searching them for garbage slows a short job.
    gc.set_threshold(100_000)
    with warnings.catch_warnings():
        warnings.simplefilter("default", UAVScenesWarning)
        warnings.showwarning = _show_warning
        try:
            app(prog_name=None if command else "uavscenes")
        except UAVScenesError as error:
            sys.exit(f"error: {_WORKERS_TRACEBACK.sub('', str(error))}")
        except OSError as error:
            sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        finally:
            if "torch" not in sys.modules:  # its compiler reports what is left at the exit as leaks
                gc.freeze()


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


def _uavscenes(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Tools for UAVScenes and other camera-LiDAR flights."""


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _print_once(f"warning: {message}")


@functools.cache  # Python forgets what it has shown whenever a library changes the filters
def _print_once(line: str) -> None:
    print(line, file=sys.stderr)
