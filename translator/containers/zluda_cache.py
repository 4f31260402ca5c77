"""ZLUDA's cache of compiled modules: an SQLite database, in which we may replace the code and put it back.

The old code is kept in a table of the same database, since only then is a change one transaction in WAL mode.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3
from platformdirs import user_cache_path

from translator.errors import InputError
from translator.source import blaming

_COLUMNS = {
    "modules": ["id", "hash", "compiler_version", "zluda_version", "device", "backend_key", "binary", "last_access"],
    "globals": ["key", "value"],
}
_TRIGGERS = {"update_size_on_delete", "update_size_on_insert"}
_MIGRATIONS = {"20250804203347"}
_KEPT = "ptx_inspect_originals"
_SECONDS_TO_WAIT = 5.0


class Row(NamedTuple):
    """ZLUDA has one for each device and each build of itself that has loaded the module. It never uses an id again."""

    id: int
    device: str

    @property
    def arch(self) -> str:
        """HIP's name of a device may go on with its features, as in `gfx90a:xnack-`."""
        return self.device.partition(":")[0]


def usual_path() -> Path:
    return user_cache_path() / "zluda" / "ComputeCache" / "zluda2.db"


def hash_of(data: bytes) -> str:
    return blake3(data).hexdigest()


@contextmanager
def transaction(path: Path, writes: bool = False) -> Iterator["ZludaCache"]:
    """If anything is raised, the cache stays as it was."""
    with blaming(str(path)):
        if not os.path.isfile(path):  # noqa: PTH113  (pathlib's raises on a name that is too long)
            raise InputError(
                "ZLUDA's cache is not there: run the program under ZLUDA once, or name the cache with --at"
            )
        try:
            address = f"{path.absolute().as_uri()}?mode=rw"
            with closing(sqlite3.connect(address, _SECONDS_TO_WAIT, isolation_level=None, uri=True)) as database:
                database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield ZludaCache(database)
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise InputError(f"cannot use ZLUDA's cache, and nothing is changed: {error}") from None


class ZludaCache:
    """The cache during one transaction. Making one checks the schema."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        if difference := self._unknown_part():
            raise InputError(f"this is no schema of ZLUDA's that we know, and nothing is changed: {difference}")

    def rows_of(self, ptx: bytes) -> list[Row]:
        found = self._database.execute("SELECT id, device FROM modules WHERE hash = ? ORDER BY id", [hash_of(ptx)])
        return [Row(number, str(device)) for number, device in found]

    def original_of(self, row: Row) -> bytes | None:
        """ZLUDA's own code, if the row now has ours."""
        if _KEPT not in self._names_of("table"):
            return None
        query = f"SELECT original, installed_hash, binary FROM {_KEPT} JOIN modules USING (id) WHERE id = ?"
        found = self._database.execute(query, [row.id]).fetchone()
        return found[0] if found and found[1] == hash_of(found[2]) else None

    def replace(self, row: Row, code: bytes) -> None:
        original = self.original_of(row)
        columns = "id INTEGER PRIMARY KEY, original BLOB NOT NULL, installed_hash TEXT NOT NULL"
        self._database.execute(f"CREATE TABLE IF NOT EXISTS {_KEPT} ({columns})")
        keep = f"REPLACE INTO {_KEPT} SELECT id, coalesce(?, binary), ? FROM modules WHERE id = ?"
        self._database.execute(keep, [original, hash_of(code), row.id])
        self._set_code(row, code)

    def restore(self, row: Row) -> bool:
        """Whether the row had our code."""
        if (original := self.original_of(row)) is None:
            return False
        self._set_code(row, original)
        self._database.execute(f"DELETE FROM {_KEPT} WHERE id = ? OR id NOT IN (SELECT id FROM modules)", [row.id])
        if not self._column(f"SELECT id FROM {_KEPT} LIMIT 1"):
            self._database.execute(f"DROP TABLE {_KEPT}")
        return True

    def _set_code(self, row: Row, code: bytes) -> None:
        # ZLUDA's triggers keep the total for an INSERT and a DELETE, and not for an UPDATE.
        growth = "(SELECT total(? - length(binary)) FROM modules WHERE id = ?)"
        self._database.execute(
            f"UPDATE globals SET value = value + {growth} WHERE key = 'total_size'", [len(code), row.id]
        )
        self._database.execute("UPDATE modules SET binary = ? WHERE id = ?", [code, row.id])

    def _unknown_part(self) -> str | None:
        for table, columns in _COLUMNS.items():
            if self._column("SELECT name FROM pragma_table_info(?)", table) != columns:
                return f"the table `{table}` is missing, or has other columns"
        if self._names_of("trigger") != _TRIGGERS:
            return "it has other triggers"
        if "__diesel_schema_migrations" in self._names_of("table"):
            migrations = set(self._column("SELECT version FROM __diesel_schema_migrations"))
            if newer := migrations - _MIGRATIONS:
                return f"it has had the migration {min(newer)}"
        return None

    def _names_of(self, kind: str) -> set[str]:
        return set(self._column("SELECT name FROM sqlite_master WHERE type = ?", kind))

    def _column(self, query: str, *values: str) -> list[str]:
        return [str(value) for (value,) in self._database.execute(query, values)]
