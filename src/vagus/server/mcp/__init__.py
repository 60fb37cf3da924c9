"""The gateway: the hub, served as one MCP server to other hosts.

A message arrives through `streamable.py` or `channels.py`. `session.py` (the revisions that begin
with `initialize`) or `stateless.py` (2026-07-28) turns it into an `McpRequest`. `handler.py`
answers that from the caller's hub, and leaves calls to `calls.py`.
"""
