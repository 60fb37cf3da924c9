"""`tables`: read-only SQL over spreadsheets, data files and databases.

A file becomes rows of text (`cells`), in which the table is found (`layout`) and its columns are
typed (`columns`). It is saved as Parquet (`converting`) and kept (`shelf`), and that is all that a
query can reach (`engine`).
"""
