"""Whatever offers tools, behind one interface: MCP servers, OpenAPI services and functions."""
