"""Whatever offers tools, behind one interface: MCP servers, OpenAPI services and functions.

Start at `source`, which defines the interface. `server` implements it for an MCP server, `openapi`
for an HTTP service and `functions` for Python functions.
"""
