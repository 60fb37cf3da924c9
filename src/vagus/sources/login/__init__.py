"""OAuth for remote servers. The official SDK obtains and refreshes the tokens.

Start at `bearer`, which supplies a token for each request. `flow` imports the SDK, which is slow,
so it is loaded only once a server has a login.
"""
