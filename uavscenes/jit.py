"""Compiled loops that cost nothing until they are called."""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_LOADING = threading.Lock()


class kernel(Generic[P, R]):
    """Decorator: `numba.njit`, cached on disk and free of the GIL, with numba imported at the first call.

    numba checks no index, so a kernel that sees a file's bytes must check its own. A kernel cannot
    call another kernel; nest helper functions inside it.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._compiled: Callable[P, R] | None = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if self._compiled is None:
            with _LOADING:
                import numba

                if self._compiled is None:
                    compiled = numba.njit(nogil=True, error_model="numpy")(self._function)
                    with contextlib.suppress(RuntimeError):  # no folder is writable, as in some containers
                        compiled.enable_caching()
                    self._compiled = compiled
        return self._compiled(*args, **kwargs)
