"""One ASGI app: the MCP gateway (`mcp/`), the HTTP API (`api/`) and the console (`console/`).

Start with `app.py`, which routes each request, and `auth.py`, which identifies its caller.
"""
