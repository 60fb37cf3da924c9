"""The MCP client. Whatever revision a server speaks, the layers above see the newest.

Start at `negotiation`, which finds a server's revision and returns a `Connection`: a `stateless`
one for the newest revision, or a `session` for those that begin with `initialize`. `input_required`
and `tasks` each translate one feature between revisions, and `wire` carries the messages. `schemas`
and `arguments` repair tool schemas and validate calls against them.
"""
