"""Names that load on first use, so that importing a package loads neither torch nor numba."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_first_use(package: str, modules: dict[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, from the module of each name. A name that is its module's gives the module."""

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{modules[name]}")
        return module if name == modules[name] else getattr(module, name)

    return load
