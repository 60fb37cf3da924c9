"""The `tables` server: read-only SQL over spreadsheets, data files and databases.

Start reading at `server.py`, then `catalog.py`. A file becomes rows of text (`cells`), in which the
table is located (`layout`) and its column types are inferred (`columns`). It is saved as Parquet
(`converting`) and cached (`cache`). A query can reach only those Parquet files (`engine`).
"""
