"""`vagus research`: answers a question through sub-questions, and checks the report's claims.

Start reading at `loop.py`. `evidence` collects the passages that were retrieved, `excerpts`
shortens them for a small model, and `citations` checks the report against them.
"""
