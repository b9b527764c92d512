"""What every task is given, and how it tells what is wrong with the predictions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..errors import PredictionError, UsageError, listed
from ..files import StrPath
from ..jobs import runner
from ..metrics.base import Metrics
from .result import Ranking, Result

if TYPE_CHECKING:
    from ..release.selection import Root


@dataclass
class Submission:
    """One call of `evaluate`. Faults gather in `problems`, so that all are told at once."""

    task: str
    root: Root
    all_predictions: list[StrPath]
    split: str
    sequences: Iterable[str] | None
    workers: int | None
    progress: bool
    scheduler: runner.Scheduler = None
    problems: list[str] = field(default_factory=list)
    surplus: list[str] = field(default_factory=list)

    @property
    def predictions(self) -> StrPath:
        """For the tasks that score one method at a time."""
        if len(self.all_predictions) != 1:
            raise UsageError(f"{self.task} takes one path of predictions; got {listed(self.all_predictions)}")
        return self.all_predictions[0]

    def run[T, R](self, work: Callable[[T], R], items: Sequence[T], unit: str = "frame") -> list[R]:
        """The results for all items, or an error that names all problems so far."""
        results = self.attempt(work, items, unit)
        self.stop_on_problems()
        return results

    def attempt[T, R](self, work: Callable[[T], R], items: Sequence[T], unit: str = "frame") -> list[R]:
        """The results of the items that have no problem."""
        results, errors = runner.run(
            work,
            items,
            label=self.task,
            unit=unit,
            workers=self.workers,
            scheduler=self.scheduler,
            progress=self.progress,
            delay=1,
        )
        self.problems += map(str, errors)
        return results

    def stop_on_problems(self) -> None:
        if self.problems:
            raise PredictionError(*self.problems, *(f"{name}: surplus; it matches no frame" for name in self.surplus))

    def result(
        self,
        protocol: str,
        metrics: Metrics,
        settings: dict[str, Any],
        tables: dict[str, dict[str, Metrics]],
        ranking: Ranking | None = None,
    ) -> Result:
        coverage = {"partial": False, "predictions": str(self.all_predictions[0]), "surplus": self.surplus}
        result = Result(self.task, protocol, metrics, coverage, settings, tables, ranking)
        if self.surplus:
            result.warnings.append(
                f"{len(self.surplus)} surplus prediction(s) match no frame of this split, and are not scored: "
                + listed(self.surplus, 10)
            )
        self.describe(result)
        return result

    def describe(self, result: Result) -> None:
        """Add what is known of the truth. Here that is left to the task."""
