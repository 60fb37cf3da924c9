"""The hub, served as one MCP server to other hosts.

A message comes in by `streamable` or a `channel`, is read in its era by `session` or `stateless`,
and is carried out by `handler`, which speaks the newest revision and calls the caller's hub.
"""
