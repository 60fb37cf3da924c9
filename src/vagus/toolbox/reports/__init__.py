"""The `reports` server: documents from Markdown, and cells in workbooks.

Start reading at `server.py`. `markdown` parses the text into a `document.Document`, which `pdf`,
`webpage` or `word` renders.
"""
