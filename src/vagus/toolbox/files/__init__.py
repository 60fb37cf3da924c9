"""The `files` server, for the files inside the roots. Start reading at `server.py`."""
