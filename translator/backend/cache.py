"""LLVM's results on disk, by what it was asked. The IR stands for the source and for the options that shaped it."""

import hashlib
import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import diskcache
import llvmlite

from translator.folders import cache_folder
from translator.version import __version__

MAX_BYTES = 512 * 2**20
# A cache that is damaged, busy or cannot be written only makes things slower.
_TROUBLE = (OSError, sqlite3.Error, diskcache.Timeout, zlib.error)


def load(request: bytes) -> bytes | None:
    with suppress(*_TROUBLE), _opened() as entries:
        if entry := entries.get(_key(request)):
            return zlib.decompress(entry)
    return None


def store(request: bytes, reply: bytes) -> None:
    with suppress(*_TROUBLE), _opened() as entries:
        entries.set(_key(request), zlib.compress(reply, 1))
        # By itself it evicts only a few entries for each new one, however large that is.
        entries.cull()


@contextmanager
def _opened() -> Iterator[diskcache.Cache]:
    # A folder of our own, since it may have to be removed.
    directory = cache_folder() / "llvm-results"
    try:
        with diskcache.Cache(directory, timeout=2, size_limit=MAX_BYTES) as entries:
            yield entries
    except sqlite3.DatabaseError as error:
        if not isinstance(error, sqlite3.OperationalError):  # damaged for good, and not just busy
            shutil.rmtree(directory)
        raise


def _key(request: bytes) -> str:
    return f"{__version__}/{llvmlite.__version__}/{hashlib.sha256(request).hexdigest()}"
