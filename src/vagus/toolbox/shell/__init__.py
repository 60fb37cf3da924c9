"""The `shell` server, which runs commands and scripts in a sandbox. Start at `server.py`."""
