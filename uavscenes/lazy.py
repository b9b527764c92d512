"""Names that load on first use, so that importing a package loads neither torch nor numba."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from .errors import MissingDataError


def on_first_use(package: str, modules: dict[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, from the module of each name. A name that is its module's gives the module."""

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{modules[name]}")
        return module if name == modules[name] else getattr(module, name)

    return load


def from_extra(module: str, extra: str, advice: str = "") -> Any:
    """Import a module that only an extra installs."""
    try:
        return import_module(module)
    except ImportError as error:
        message = f"this needs an extra: pip install '.[{extra}]' in a clone ({error}). {advice}"
        raise MissingDataError(message.strip()) from error
