"""The `reports` server: documents from Markdown, and cells in workbooks.

Start reading at `server.py`. `markdown` parses the text into a `document.Document`, which `pdf`,
`webpage` or `word` renders. `workbook` writes cells: it changes only their XML (`workbook_xml`),
finds the formulas that read them (`formulas`), and has those calculated again (`recalculation`).
"""
