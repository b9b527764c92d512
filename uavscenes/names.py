"""Arguments that take one name or several."""

from collections.abc import Iterable


def as_list(names: Iterable[str]) -> list[str]:
    """A string is one name, and not its letters."""
    return [names] if isinstance(names, str) else list(names)
