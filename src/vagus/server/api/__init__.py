"""The HTTP API at `/v1`, and the route to the console's files.

Start with `app.py`. `endpoints.py` explains how a function becomes an endpoint, and most other
modules each hold one group of endpoints.
"""
