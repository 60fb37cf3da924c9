"""Search by words and by meaning, for tool search and for the knowledge server.

`lexical` is BM25, `embedding` turns text into vectors, and `ranking` combines their scores. Start
at `tools`, which puts the three together.
"""
