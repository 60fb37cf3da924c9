"""The `git` server: what `mcp-server-git` lacks."""
