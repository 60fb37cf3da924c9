"""The `reports` server: documents from Markdown, and cells in workbooks."""
