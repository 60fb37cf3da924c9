"""Sign-in through a company's issuer.

As a resource server, Vagus says where to sign in (`resources.py`) and checks tokens (`issuer.py`,
`people.py`). As a broker, it is itself the authorization server of MCP clients, in front of the
issuer: `app.py` has the routes, `authorization.py` the browser's part, `tokens.py` the client's.
"""
