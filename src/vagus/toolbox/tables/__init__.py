"""The `tables` server: read-only SQL over spreadsheets, data files and databases.

Start reading at `server.py`, then `catalog.py`. A file becomes rows of text (`cells`), which are
divided among its tables (`regions`). Each table is located (`header`, `layout`), and its column
types are inferred (`columns`). It is saved as Parquet (`converting`) with what is in doubt
(`notes`), and cached (`cache`). A query can reach only those Parquet files (`engine`).
"""
