"""Where we keep files of our own."""

import os
from pathlib import Path

from platformdirs import user_cache_dir, user_config_dir


def cache_folder() -> Path:
    return Path(os.environ.get("PTX_INSPECT_CACHE") or user_cache_dir("ptx-inspect"))


def config_folder() -> Path:
    return Path(os.environ.get("PTX_INSPECT_CONFIG") or user_config_dir("ptx-inspect"))
