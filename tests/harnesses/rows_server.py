"""An MCP server with as many tools as its argument says. `rows` is the one that tests call."""

import sys

from mcp.server import MCPServer


def rows(count: int) -> str:
    return "".join(
        f"invoice {number} of {count} was settled by account {number * 3}\n" for number in range(count)
    )


server = MCPServer("rows")
for name in ["rows", *(f"spare_{number}" for number in range(1, int(sys.argv[1])))]:
    description = "Returns that many invoices, oldest first, with the account that settled each. " * 10
    server.add_tool(rows, name=name, description=description, structured_output=False)
server.run()
