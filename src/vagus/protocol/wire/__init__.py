"""JSON-RPC and the ways of carrying it. Nothing here knows what any method means.

`messages` and `framing` turn bytes into messages, for either side of a connection. A `Peer`
matches answers to requests over one `Transport`: `stdio`, `streamable`, `sse` or `websocket`.
"""
