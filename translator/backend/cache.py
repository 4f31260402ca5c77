"""LLVM's results on disk, by what it was asked. The IR stands for the source and for the options that shaped it."""

import hashlib
import os
import sqlite3
import zlib
from contextlib import suppress

import diskcache
import llvmlite
from platformdirs import user_cache_dir

from translator.version import __version__

MAX_BYTES = 512 * 2**20
# A cache that is damaged, busy or cannot be written only makes things slower.
_TROUBLE = (OSError, sqlite3.Error, diskcache.Timeout, zlib.error)


def load(request: bytes) -> bytes | None:
    with suppress(*_TROUBLE), _open() as entries:
        if entry := entries.get(_key(request)):
            return zlib.decompress(entry)
    return None


def store(request: bytes, reply: bytes) -> None:
    with suppress(*_TROUBLE), _open() as entries:
        entries.set(_key(request), zlib.compress(reply, 1))


def _open() -> diskcache.Cache:
    directory = os.environ.get("PTX_INSPECT_CACHE") or user_cache_dir("ptx-inspect")
    return diskcache.Cache(directory, timeout=2, size_limit=MAX_BYTES)


def _key(request: bytes) -> str:
    return f"{__version__}/{llvmlite.__version__}/{hashlib.sha256(request).hexdigest()}"
