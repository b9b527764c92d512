"""Arguments that take one name or several."""

from collections.abc import Iterable


def chosen_names(given: Iterable[str] | None, everything: Iterable[str]) -> list[str]:
    """Each of the names once, and by default all."""
    return list(dict.fromkeys(everything if given is None else as_list(given)))


def as_list(names: Iterable[str]) -> list[str]:
    """A string is one name, and not its letters."""
    return [names] if isinstance(names, str) else list(names)
