"""The package's exceptions and warnings."""

import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path


class UAVScenesError(Exception):
    """Base of every error that this package raises on purpose."""


class FormatError(UAVScenesError, ValueError):
    """A file is damaged, or is not what its name says."""


class MissingDataError(UAVScenesError, LookupError):
    """A run, file, topic or pose that was asked for is not there."""


class UsageError(UAVScenesError, ValueError):
    """An argument cannot be used."""


class NetworkError(UAVScenesError, ConnectionError):
    """A server or a cluster cannot be reached, or does not do what the job needs."""


class PredictionError(UAVScenesError):
    """Predictions cannot be scored. Each of `problems` names a file and its fault."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems[:20]) + f"\nand {len(self.problems) - 20} more" * (len(self.problems) > 20)


class UAVScenesWarning(UserWarning):
    """The work went on, but with less than was asked for."""


_gathered: ContextVar[list[str] | None] = ContextVar("gathered", default=None)


@contextmanager
def gathered_warnings() -> Iterator[list[str]]:
    """Keeps this thread's warnings, for a worker to send to whoever started the job."""
    messages: list[str] = []
    token = _gathered.set(messages)
    try:
        yield messages
    finally:
        _gathered.reset(token)


def warn(message: str) -> None:
    """Warn at the first caller outside this package."""
    import inspect

    if (messages := _gathered.get()) is not None:
        messages.append(message)
        return
    package, frame, level = str(Path(__file__).parent), inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UAVScenesWarning, stacklevel=level)


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put `source` in front of what a decoder raises: decoders see bytes, not file names."""
    try:
        yield
    except (FormatError, UsageError) as error:
        raise FormatError(f"{source}: {error}") from error.__cause__


def listed(items: Iterable[object], limit: int = 30) -> str:
    """Items for a message, joined by commas."""
    names = [str(item) for item in items]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more if names else "none"


def one_of(choice: str, choices: Collection[str], name: str) -> str:
    if choice not in choices:
        raise UsageError(f"{name} must be one of {listed(choices)}; got {choice!r}")
    return choice
