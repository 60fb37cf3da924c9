"""Reads a workbook as grids of text, with memory that follows the filled cells.

Start reading at `reading.py`, which tells the format from the content. Each format's module fills a
`grid.Grid`, and `formats` says what a number means under its number format.
"""

from vagus.toolbox.workbooks.grid import Grid
from vagus.toolbox.workbooks.reading import read_workbook

__all__ = ["Grid", "read_workbook"]
