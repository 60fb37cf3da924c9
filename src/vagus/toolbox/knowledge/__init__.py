"""The `knowledge` server: search over the user's documents.

Start reading at `server.py`, then `knowledge_base.py`. `indexing` has each file read
(`toolbox/documents/`), split (`chunks`) and saved in the `store`, which is the source of truth.
`search` ranks by the store's vectors and by a BM25 index that mirrors it.
"""
