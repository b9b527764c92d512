"""What the accumulators share."""

from abc import ABC, abstractmethod
from typing import Self

from ..errors import UsageError

Metrics = dict[str, float]


class Score(ABC):
    """Parts of a split can be scored apart, in any threads or processes, and merged."""

    @abstractmethod
    def compute(self) -> Metrics:
        """Shares are fractions. A metric with nothing to go on is NaN."""

    def merge(self, other: Self) -> Self:
        """Add what `other` has seen."""
        if type(other) is not type(self) or other._settings() != self._settings():
            raise UsageError("only scores of one kind, with the same settings, can be merged")
        self._add(other)
        return self

    @abstractmethod
    def _settings(self) -> object: ...

    @abstractmethod
    def _add(self, other: Self) -> None: ...


class MeanOverImages(Score):
    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self.images: list[Metrics] = []
        """The metrics of each image that was scored."""

    def compute(self) -> Metrics:
        count = len(self.images) or float("nan")
        return {name: sum(image[name] for image in self.images) / count for name in self._names}

    def _add(self, other: Self) -> None:
        self.images += other.images
