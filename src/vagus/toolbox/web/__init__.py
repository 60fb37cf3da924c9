"""The `web` server, which fetches pages as Markdown and searches. Start at `server.py`."""
