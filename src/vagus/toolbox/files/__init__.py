"""The `files` server, for text files inside the roots. Start reading at `server.py`."""
