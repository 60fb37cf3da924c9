"""JSON-RPC and the transports that carry it. Nothing here knows what any method means.

Start at `peer`, which matches responses to requests over one `Transport`: `stdio`, `websocket` or
one of the two `http_transports`. `messages` and `framing` turn bytes into messages, for either side
of a connection. `errors` says how a request can fail.
"""
