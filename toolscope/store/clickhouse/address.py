"""A store's URL. Nothing here, errors included, shows the password."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from toolscope.errors import StoreError, missing_extra

_PORTS = {"clickhouse": 8123, "clickhouses": 8443}
_FORM = "clickhouse://USER:PASSWORD@HOST:PORT/DATABASE"


@dataclass(frozen=True)
class Address:
    location: str
    database: str
    client_arguments: dict[str, Any] = field(repr=False)

    @property
    def embedded(self) -> bool:
        return bool(self.client_arguments["interface"] == "chdb")


def parse_address(url: str) -> Address:
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    if scheme not in (*_PORTS, "chdb"):
        raise StoreError(
            f"A store is a folder, or a URL that starts with clickhouse:// or clickhouses://: {_FORM}."
        )
    address = _embedded(rest) if scheme == "chdb" else _server(scheme, rest)
    if not re.fullmatch(r"[A-Za-z_]\w{0,99}", address.database, re.ASCII):
        raise StoreError("The name of the store's database may have only letters, digits and underscores.")
    if not find_spec("clickhouse_connect"):
        raise missing_extra("clickhouse", "A ClickHouse store")
    if address.embedded and not find_spec("chdb"):
        raise StoreError("A chdb:// store needs the engine: pip install chdb")
    return address


def _server(scheme: str, rest: str) -> Address:
    # Splitting at the last @ keeps a password with an unescaped / or # out of the host's name.
    account, _, place = rest.rpartition("@")
    user, _, password = account.partition(":")
    try:
        parts = urlsplit(f"//{place}")
        host, port = parts.hostname, parts.port or _PORTS[scheme]
    except ValueError:
        host = None
    if not host or re.search(r"[/?]", user) or re.search(r"[?&]password=", rest):
        raise StoreError(f"The store's URL cannot be read. Its form is {_FORM}.")
    database = parts.path.strip("/") or "toolscope"
    arguments = {
        "interface": "https" if scheme == "clickhouses" else "http",
        "host": host,
        "port": port,
        "username": unquote(user) or "default",
        "password": unquote(password) or os.environ.get("TOOLSCOPE_STORE_PASSWORD", ""),
        "ca_cert": _option(parts.query, "ca_cert"),
    }
    return Address(f"{scheme}://{user}{'@' if user else ''}{parts.netloc}/{database}", database, arguments)


def _embedded(rest: str) -> Address:
    path, _, query = rest.partition("?")
    if not os.path.isabs(path):
        raise StoreError("A chdb store's URL has an absolute path: chdb:///path/to/folder.")
    database = _option(query, "database") or "toolscope"
    return Address(f"chdb://{rest}", database, {"interface": "chdb", "path": unquote(path)})


def _option(query: str, name: str) -> str | None:
    options = dict(parse_qsl(query, keep_blank_values=True))
    if options.keys() - {name}:
        raise StoreError(f"The only option that this store's URL takes is {name}.")
    return options.get(name)
