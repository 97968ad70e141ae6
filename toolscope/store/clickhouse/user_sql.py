"""A user's query, which may read this store and nothing else."""

from __future__ import annotations

import re
from contextlib import closing
from itertools import pairwise
from typing import Any

from toolscope.errors import StoreError
from toolscope.store.clickhouse.address import Address
from toolscope.store.clickhouse.connection import ClickHouseConnection, ServerError

_LOOK_AROUND = re.compile(r"SHOW TABLES|DESCRIBE TABLE \w+")
_HARMLESS_SOURCES = ("numbers", "generate_series", "values")
_TOKEN = re.compile(r"'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`|\w+|\S")
# ClickHouse's read-only mode still lets these functions read a file or call a service.
_REACHING = re.compile(
    r"(?i:file|catboostEvaluate|dict(Get|Has|IsIn)\w*|joinGet\w*|eval)|ai[A-Z]\w*|AI[A-Z_]\w*"
)
_ONE_SELECT = "The store is read-only here: give one SELECT statement, without FORMAT or INTO OUTFILE."


def run_user_query(address: Address, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    with closing(ClickHouseConnection(address, read_only=True)) as connection:
        connection.enter_database()
        try:
            # What is checked and run is the server's own spelling: one statement, with no comments.
            ((statement,),) = connection.rows("SELECT formatQuerySingleLine($text)", text=sql)
            if _LOOK_AROUND.fullmatch(statement):
                return connection.table(statement)
            _check(connection, statement)
            columns, rows = connection.table(statement)
            if not columns:  # an empty result comes without them
                columns = [name for name, *_ in connection.table(f"DESCRIBE ({statement})")[1]]
            return columns, rows
        except ServerError as error:
            raise StoreError(
                _ONE_SELECT if "Multi-statements" in error.reason else f"The query failed. {error.reason}"
            ) from None


def _check(connection: ClickHouseConnection, statement: str) -> None:
    words = [token.strip("`") for token in _TOKEN.findall(statement)]
    if words[0] not in ("SELECT", "WITH", "(") or {"OUTFILE", "FORMAT"} & set(words):
        raise StoreError(_ONE_SELECT)
    tree = [line.split() for line in connection.text(f"EXPLAIN AST {statement}").split("\n") if line.strip()]
    if tree[0][0] != "SelectWithUnionQuery":
        raise StoreError(_ONE_SELECT)
    others = {name for (name,) in connection.rows("SELECT name FROM system.databases")} - {
        connection.address.database
    }
    outside = [
        *(
            node[1]
            for above, node in pairwise(tree)
            if above[0] == "TableExpression" and node[0] == "Function"
        ),
        *(word for before, word in pairwise(words) if _REACHING.fullmatch(word) and before != "AS"),
        *(word for word, after in pairwise(words) if word in others and after == "."),
    ]
    if refused := [name for name in outside if name.lower() not in _HARMLESS_SOURCES]:
        raise StoreError(f"A query reads only the store, so it cannot use `{refused[0]}`.")
