"""One ASGI app: the MCP gateway (`mcp/`), the HTTP API (`api/`) and the console (`console/`)."""
