"""Talking to ClickHouse, so that our queries mean there what they mean in DuckDB."""

from __future__ import annotations

import logging
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import clickhouse_connect
from clickhouse_connect.driver.exceptions import ClickHouseError, ProgrammingError
from urllib3.exceptions import HTTPError

from toolscope.errors import StoreError
from toolscope.store.clickhouse.address import Address

LEAST_VERSION = "25.8"
_CONNECT_SECONDS = 3
_QUERY_SECONDS = 3600
_READONLY, _ACCESS_DENIED = 164, 497  # from a `readonly` profile, and from a missing grant
_UNKNOWN_IDENTIFIER, _UNKNOWN_TABLE = 47, 60
_SETTINGS = {
    "prefer_column_name_to_alias": 1,  # as in `sum(calls) AS calls`
    "aggregate_functions_null_for_empty": 1,  # a sum over nothing is unknown
    "join_use_nulls": 1,
    "cast_keep_nullable": 1,
    "union_default_mode": "DISTINCT",
    "session_timezone": "UTC",
    "async_insert": 0,
    "max_query_size": 2**28,  # a fold lists its keys
    "max_ast_elements": 10**7,
}
_SPELLINGS = {
    **{f"arg{gap}{end}": f"arg{end.title()}" for end in ("min", "max") for gap in ("", "_")},
    **{name: f"{name}UTF8" for name in ("lower", "upper", "length")},
}
_AROUND_A_REASON = re.compile(r"(?s)^.*?DB::Exception: | \(version .*| \(for url .*")
_TOKENS = re.compile(rf"'(?:[^']|'')*'|\$(\w+)|\b({'|'.join(_SPELLINGS)})(?=\()")

# The driver's failures reach us as exceptions. Without a handler, each would also go to the host's stderr.
logging.getLogger("clickhouse_connect").addHandler(logging.NullHandler())


class ServerError(StoreError):
    def __init__(self, location: str, error: Exception) -> None:
        self.code: int | None = getattr(error, "code", None)
        self.reason = _AROUND_A_REASON.sub("", str(error)).strip()[:1000]
        super().__init__(f"The store at {location} cannot be used: {self.reason}")

    @property
    def is_read_only(self) -> bool:
        return self.code in (_READONLY, _ACCESS_DENIED)

    @property
    def is_unknown_table(self) -> bool:
        return self.code == _UNKNOWN_TABLE


class ClickHouseConnection:
    """Safe to share between threads, but not across a fork."""

    def __init__(self, address: Address, *, seconds: int = _QUERY_SECONDS, read_only: bool = False) -> None:
        self.address = address
        self.replicated = False
        arguments = dict(address.client_arguments)
        if not address.embedded:
            arguments.update(
                connect_timeout=_CONNECT_SECONDS,
                send_receive_timeout=seconds,
                autogenerate_session_id=False,
                dedicated_pool=True,
            )
        with self._errors():
            try:
                self._client = clickhouse_connect.get_client(**arguments)
            except ClickHouseError as error:
                # The driver's first queries fail on a very old server. They are all that it was asked.
                if getattr(error, "code", None) == _UNKNOWN_IDENTIFIER or "Unknown identifier" in str(error):
                    raise _too_old(address, "a very old ClickHouse") from None
                raise
            if not self._client.min_version(LEAST_VERSION):
                self._client.close()
                raise _too_old(address, f"ClickHouse {self._client.server_version}")
            self._configure({**_SETTINGS, **({"readonly": 1} if read_only else {})})

    def _configure(self, settings: dict[str, Any]) -> None:
        level = self._client.server_settings["readonly"].value
        if level != "0":  # the account's profile has made it read-only, and that cannot be set again
            settings.pop("readonly", None)
        try:
            for name, value in settings.items():
                self._client.set_client_setting(name, value)
        except ProgrammingError:
            self._client.close()
            raise StoreError(
                f"The account for {self.address.location} may not change `{name}`, which toolscope's queries "
                "need. Give its profile `readonly = 2`, which forbids writes and allows such settings."
            ) from None

    def enter_database(self) -> bool:
        """False when there is none yet."""
        found = self.rows(
            "SELECT engine FROM system.databases WHERE name = $name", name=self.address.database
        )
        if found:
            self._client.database = self.address.database
            self.replicated = found[0][0] == "Replicated"
        return bool(found)

    def table(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The columns and rows of SQL in ClickHouse's own dialect."""
        with self._errors():
            result = self._client.query(sql, column_formats={"packed": "bytes", "payload": "bytes"})
            rows = [tuple(map(_naive, row)) for row in result.result_rows]
            return list(result.column_names), rows

    def rows(self, sql: str, **parameters: Any) -> list[tuple[Any, ...]]:
        return self.table(translate(sql, parameters))[1]

    def text(self, sql: str) -> str:
        with self._errors():
            return self._client.raw_query(sql).decode("utf-8", "replace")

    def command(self, sql: str, **parameters: Any) -> None:
        with self._errors():
            self._client.command(translate(sql, parameters), settings=self._write_settings())

    def insert(
        self, table: str, columns: Mapping[str, str], rows: Sequence[Sequence[Any]], **settings: Any
    ) -> None:
        if rows:
            with self._errors():
                self._client.insert(
                    table,
                    rows,
                    column_names=list(columns),
                    column_type_names=list(columns.values()),
                    settings={**self._write_settings(), **settings},
                )

    def catch_up(self, *tables: str) -> None:
        """Wait until this replica has what the others have acknowledged."""
        for table in tables if self.replicated else ():
            self.command(f"SYSTEM SYNC REPLICA {table} LIGHTWEIGHT")

    def save_parquet(self, sql: str, path: Path) -> None:
        with self._errors(), open(path, "wb") as file:
            stream: Any = self._client.raw_stream(sql, fmt="Parquet")
            with closing(stream):
                shutil.copyfileobj(stream, file)

    def close(self) -> None:
        self._client.close()

    def _write_settings(self) -> dict[str, Any]:
        return {"insert_quorum": "auto"} if self.replicated else {}

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (ClickHouseError, HTTPError) as error:
            raise ServerError(self.address.location, error) from None


def _too_old(address: Address, found: str) -> StoreError:
    return StoreError(f"{address.location} runs {found}, and toolscope needs {LEAST_VERSION} or later.")


def translate(sql: str, parameters: Mapping[str, Any]) -> str:
    def replace(match: re.Match[str]) -> str:
        if match[1]:
            return _literal(parameters[match[1]])
        return _SPELLINGS[match[2]] if match[2] else match[0]

    return _TOKENS.sub(replace, sql)


def _literal(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, datetime):
        return f"toDateTime64('{_naive(value).isoformat(' ', 'microseconds')}', 6, 'UTC')"
    if isinstance(value, str):
        # With all but plain characters spelt as bytes, no text can end the literal or mislead the driver.
        data = value.encode("utf-8", "replace")
        return "'" + re.sub(rb"[^\w.,\[\]-]", lambda match: b"\\x%02x" % match[0][0], data).decode() + "'"
    if isinstance(value, (int, float)):
        return repr(value)
    raise TypeError(f"A query's parameter cannot be a {type(value).__name__}.")


def _naive(value: Any) -> Any:
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(timezone.utc).replace(tzinfo=None)
    return value
