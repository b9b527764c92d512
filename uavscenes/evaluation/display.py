"""Metrics as text, for the terminal and the report alike."""

import math
import re
from typing import Any

from ..metrics.base import Metrics
from .result import Result

_LABELS = {
    "miou": "mIoU %",
    "iou": "IoU %",
    "accuracy": "Accuracy %",
    "class_accuracy": "Class accuracy %",
    "share": "Share of truth %",
    "absrel": "AbsRel",
    "sqrel": "SqRel",
    "rmse": "RMSE m",
    "rmse_log": "RMSE log",
    "position_m": "Position error m",
    "psnr": "PSNR dB",
    "ssim": "SSIM",
    "lpips": "LPIPS",
    "auc": "AUC %",
    "pre": "Pre %",
    "npre": "nPre %",
    "cauc": "cAUC %",
    "macc": "mAcc %",
    "ap50": "AP50 %",
    "ap50_95": "AP50-95 %",
    "mask_ap50": "Mask AP50 %",
    "mask_ap50_95": "Mask AP50-95 %",
    "fps": "Frames/s",
}
_DECIMALS = {"psnr": 2, "fps": 1, "sequences": 0}


def label(metric: str) -> str:
    if metric in _LABELS:
        return _LABELS[metric]
    if within := re.fullmatch(r"recall_(.+)m_(.+)deg", metric):
        return f"Within {within[1]} m, {within[2]} deg %"
    text = metric.replace("_", " ").capitalize().replace("Rmse", "RMSE")
    return f"{text} %" if metric.startswith("recall") else text


def shown(metric: str, value: Any) -> Any:
    """In the unit of the label."""
    return value * 100 if label(metric).endswith("%") else value


def number(metric: str, value: float | None) -> str:
    if value is None or math.isnan(value):
        return "-"
    decimals = 1 if label(metric).endswith("%") else _DECIMALS.get(metric, 3)
    return f"{shown(metric, value):.{decimals}f}"


def grid(heading: str, rows: dict[str, Metrics]) -> list[list[str]]:
    """A header, and a line for each row. With more metrics than fit across, it is turned on its side."""
    metrics = list(dict.fromkeys(metric for row in rows.values() for metric in row))
    lines = [[heading, *map(label, metrics)]]
    lines += [[name, *(number(metric, row.get(metric)) for metric in metrics)] for name, row in rows.items()]
    return [list(line) for line in zip(*lines, strict=True)] if len(metrics) > 7 else lines


def _comparison(heading: str, rows: dict[str, Metrics], metric: str) -> list[list[str]]:
    header = [f"{heading}, {label(metric)}", *next(iter(rows.values()))]
    return [header, *([name, *(number(metric, value) for value in row.values())] for name, row in rows.items())]


def grids(result: Result) -> list[list[list[str]]]:
    """The result's tables. The last one has the overall metrics."""
    if result.shown:
        return [_comparison(name, rows, metric) if metric else grid(name, rows) for name, rows, metric in result.shown]
    *others, (last, rows) = result.tables.items()
    overall = "All" if "All" not in rows else "All together"
    return [grid(name.capitalize(), table) for name, table in [*others, (last, rows | {overall: result.metrics})]]


def headline(result: Result) -> str:
    text = f"{result.task}, protocol {result.protocol}: {result.coverage['frames']} frames {result.scope}".rstrip()
    return text + " (PARTIAL: this is not the whole split)" * result.partial
