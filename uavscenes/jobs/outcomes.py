"""What became of one item of a job."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

from ..errors import NetworkError, UAVScenesError


class Outcome[R](NamedTuple):
    result: R
    error: UAVScenesError | None = None


def attempt[R](work: Callable[[Any], R], item: object) -> Outcome[R]:
    """Catches only bad input. A lost connection would fail every other item as well."""
    try:
        return Outcome(work(item))
    except NetworkError:
        raise
    except UAVScenesError as error:
        # Only the message is kept, because a traceback holds the frame's arrays.
        return Outcome(cast(R, None), type(error)(*error.args))
