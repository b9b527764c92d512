"""Compiled loops that cost nothing until they are called."""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any

_LOADING = threading.Lock()
_NEWEST_KNOWN = 0, 68  # numba, whose cache has no public interface


class kernel[**P, R]:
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
                            _adjust_cache(compiled)
                    self._compiled = compiled
        return self._compiled(*args, **kwargs)


def _adjust_cache(compiled: Any) -> None:
    from numba.core.runtime.nrt import rtsys

    cache = compiled._cache

    def load(signature: Any, context: Any) -> Any:
        """numba sets up its whole compiler before it looks in its cache, which takes half of a short job's time."""
        rtsys.initialize(context)
        return cache._load_overload(signature, context)

    def save(signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk should cost only the next run's time
            cache._save_overload(signature, result)

    cache.load_overload, cache.save_overload = load, save
