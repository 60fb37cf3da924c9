"""OAuth for remote servers. The official SDK obtains and refreshes tokens; `Bearer` attaches them.

Only `bearer` is light. The rest imports the SDK, and is loaded once a server has a login.
"""
