"""The cache folder. Whatever is in it can be deleted at any time."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("UAVSCENES_CACHE") or platformdirs.user_cache_dir("uavscenes")).expanduser()
