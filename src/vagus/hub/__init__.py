"""The hub, which takes every tool call, resource read and prompt fetch to its source.

Start with `hub.py`, the path of one call. `catalog.py` and `index.py` resolve names, `filtered.py`
lists what one caller may use, and `pool.py` and `tenants.py` own the servers.
"""
