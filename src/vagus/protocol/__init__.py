"""MCP as a client. Whatever revision a server speaks, everything above sees the newest.

`opening` finds a server's era and gives a `Connection`, which sends requests and routes what
comes back. `questions`, `tasks`, `subscription` and `lists` each translate one feature.
"""
