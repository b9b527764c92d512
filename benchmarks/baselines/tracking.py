"""Scoring a tracker's files with the got10k package, which gives two of the five metrics."""

import contextlib
import io
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from got10k.datasets import OTB
from got10k.experiments import ExperimentOTB
from got10k.utils.metrics import center_error, rect_iou


def report(root: Path, results: Path, plots: bool) -> float:
    """The AUC from the package's own `report`, with its list of OTB's sequences replaced by the folder's."""
    versions = {2015: sorted(path.name for path in root.iterdir())}
    with (
        mock.patch.object(OTB, "_OTB__version_dict", versions),
        tempfile.TemporaryDirectory() as reports,
        contextlib.redirect_stdout(io.StringIO()),
    ):
        experiment = ExperimentOTB(str(root), report_dir=reports)  # every folder is there, so it downloads nothing
        experiment.result_dir = str(results.parent)
        if not plots:
            experiment.plot_curves = lambda names: None
        return experiment.report([results.name])[results.name]["overall"]["success_score"]


def loop(root: Path, results: Path) -> float:
    """The AUC from the least that a script can do with the package's functions."""
    curves = []
    for folder in sorted(root.iterdir()):
        truth = np.loadtxt(folder / "groundtruth_rect.txt", delimiter=",")
        boxes = np.loadtxt(results / f"{folder.name}.txt", delimiter=",")
        boxes[0] = truth[0]
        success = (rect_iou(boxes, truth)[:, None] > np.linspace(0, 1, 21)).mean(axis=0)
        curves.append((success, (center_error(boxes, truth)[:, None] <= np.arange(51)).mean(axis=0)))
    return float(np.mean([success for success, _ in curves]))


if __name__ == "__main__":
    print(report(Path(sys.argv[1]), Path(sys.argv[2]), plots=sys.argv[3] == "plots"))
