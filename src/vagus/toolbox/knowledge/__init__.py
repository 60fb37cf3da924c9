"""`knowledge`: search over the user's documents.

`indexing` has each file read (`reading`, `pdf`, `ocr`), cut up (`chunks`) and kept in the `store`,
the one record. `search` ranks by its vectors, and by a BM25 index that mirrors it (`words`).
"""
