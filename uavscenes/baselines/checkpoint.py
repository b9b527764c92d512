"""Checkpoints: safetensors files, whose metadata says how to rebuild the model and how it was trained."""

from pathlib import Path
from typing import Any

import msgspec
import torch

from ..errors import FormatError, MissingDataError
from ..files import write_atomic
from ..lazy import from_extra
from .old_names import with_current_names
from .settings import Settings

VERSION = 1
_KEY = "uavscenes"

Tensors = dict[str, torch.Tensor]


class Header(msgspec.Struct):
    """`runs` has the frames of each training run. `history` has each finished epoch, and `kept` the chosen one."""

    settings: Settings
    runs: dict[str, int]
    val_runs: list[str]
    fingerprints: dict[str, str]
    history: list[dict[str, float | None]] = []
    kept: int = 0
    version: int = VERSION


class _Versioned(msgspec.Struct):
    version: int


def write_checkpoint(path: Path, header: Header, tensors: Tensors) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {_KEY: msgspec.json.encode(header).decode()}
    write_atomic(path, from_extra("safetensors.torch", "models").save(plain, metadata))


def read_header(path: Path) -> Header:
    if _KEY not in (metadata := _opened(path).metadata() or {}):
        raise FormatError(f"{path}: these weights are not from `uavscenes train`")
    try:
        if (version := msgspec.json.decode(metadata[_KEY], type=_Versioned).version) > VERSION:
            raise FormatError(f"{path} has format version {version}, and this uavscenes reads {VERSION}; upgrade it")
        return msgspec.json.decode(metadata[_KEY], type=Header)
    except msgspec.DecodeError as error:
        raise FormatError(f"{path}: the checkpoint's settings are damaged: {error}") from None


def read_tensors(path: Path) -> Tensors:
    file = _opened(path)
    return with_current_names({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118


def _opened(path: Path) -> Any:
    safetensors = from_extra("safetensors", "models")
    if not path.is_file():
        raise MissingDataError(f"{path}: no such checkpoint")
    try:
        return safetensors.safe_open(path, "pt")
    except safetensors.SafetensorError as error:
        raise FormatError(f"{path}: not a safetensors file, or cut short: {error}") from None
