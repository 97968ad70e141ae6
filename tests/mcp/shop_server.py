"""A server made with the official SDK."""

import json

from mcp.server import MCPServer
from pydantic import BaseModel, ConfigDict, Field

ROWS = [{"id": n, "status": "paid"} for n in range(400)]


class Order(BaseModel):
    id: int
    status: str


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")
    orders: list[Order]


class Complete(BaseModel):
    orders: list[Order] = Field(min_length=400)


def as_text() -> str:
    return json.dumps(ROWS)


def as_list() -> list[Order]:
    return [Order(**row) for row in ROWS]


def closed() -> Closed:
    return Closed(orders=as_list())


def complete() -> Complete:
    return Complete(orders=as_list())


def small(word: str) -> str:
    return word


def failing() -> str:
    raise ValueError("no")


def make(wrap=lambda function: function, **options):
    server = MCPServer("shop", **options)
    for function in (as_text, as_list, closed, complete, small, failing):
        server.tool()(wrap(function))
    return server


if __name__ == "__main__":
    make().run()
