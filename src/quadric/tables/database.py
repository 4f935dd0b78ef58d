"""DuckDB, with settings that make it safe on users' files. It is loaded only if a file needs it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quadric.lazy import cached
from quadric.tables.ahead import thread_count

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection


class Database:
    """Runs queries, spilling to the folder `scratch`."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """A small result."""
        return self._connection.sql(query).fetchall()

    def stream(self, query: str, size: int) -> Iterator[tuple[pa.Table, float]]:
        """A result about `size` rows at a time, each with the share of the query that is done."""
        import pyarrow as pa

        pieces, rows = [], 0
        with closing(self._connection.cursor()) as cursor:
            cursor.execute("SET enable_progress_bar=true; SET enable_progress_bar_print=false")
            with cursor.sql(query).to_arrow_reader(size) as reader:
                # DuckDB's own pieces may be tiny.
                for piece in reader:
                    pieces.append(piece)
                    rows += len(piece)
                    if 2 * rows >= size:
                        yield pa.Table.from_batches(pieces), cursor.query_progress() / 100
                        pieces, rows = [], 0
        if rows:
            yield pa.Table.from_batches(pieces), 1.0

    def close(self) -> None:
        """Close the connection, if there is one."""
        if "_connection" in vars(self):
            self._connection.close()

    @cached
    def _connection(self) -> DuckDBPyConnection:
        import duckdb

        settings: dict[str, Any] = {
            "autoinstall_known_extensions": "false",
            "autoload_known_extensions": "false",
            "enable_external_file_cache": "false",
            "read_ahead_depth": "0",
            "temp_directory": str(self._scratch / "spill"),
            "threads": str(thread_count()),
        }
        connection = duckdb.connect(config=settings)
        connection.execute("SET GLOBAL disable_parquet_prefetching=true")
        return connection
