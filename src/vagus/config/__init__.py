"""Reads config files, in any MCP host's dialect, into one frozen `Config`.

Start at `loading.load_config`. `settings`, `sections`, `servers` and `policy` define the result.
"""
