"""An MCP server with as many tools as its argument says. `rows` is the one that tests call.

It does without the SDK, which is slow to import: a harness sends its first request without a server that is late.
"""

import json
import sys

NAMES = ["rows", *(f"spare_{number}" for number in range(1, int(sys.argv[1])))]
TOOL = {
    "description": "Returns that many invoices, oldest first, with the account that settled each. " * 10,
    "inputSchema": {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]},
}


def initialize(protocolVersion, **others):
    server = {"name": "rows", "version": "1"}
    return {"protocolVersion": protocolVersion, "capabilities": {"tools": {}}, "serverInfo": server}


def list_tools(**others):
    return {"tools": [{"name": name, **TOOL} for name in NAMES]}


def call_tool(arguments, **others):
    count = arguments["count"]
    lines = (f"invoice {number} of {count} was settled by account {number * 3}\n" for number in range(count))
    return {"content": [{"type": "text", "text": "".join(lines)}]}


METHODS = {"initialize": initialize, "tools/list": list_tools, "tools/call": call_tool, "ping": dict}

for request in map(json.loads, sys.stdin):
    if "id" in request:
        answer = {"error": {"code": -32601, "message": "Method not found"}}
        if method := METHODS.get(request["method"]):
            answer = {"result": method(**request.get("params") or {})}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
