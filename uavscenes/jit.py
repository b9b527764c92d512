"""Compiled loops that cost nothing until they are called."""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_LOADING = threading.Lock()
_NEWEST_KNOWN = 0, 68  # numba, whose cache has no public interface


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
                        if numba.version_info.short <= _NEWEST_KNOWN:
                            _load_without_compiler(compiled)
                    self._compiled = compiled
        return self._compiled(*args, **kwargs)


def _load_without_compiler(compiled: Any) -> None:
    """numba sets up its whole compiler before it looks in its cache, which takes half of a short job's time."""
    from numba.core.runtime.nrt import rtsys

    def load(signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return compiled._cache._load_overload(signature, context)

    compiled._cache.load_overload = load
