"""Measures MCP servers: from outside through a stdio proxy, or from inside as middleware."""
