"""Headers and row counts of files as people save them: python -m benchmarks.spreadsheets DATA"""

import argparse
from pathlib import Path

from benchmarks.tool_search import read_lines
from vagus.toolbox.tables.server import Options, TablesServer


def measure(folder: Path) -> bool:
    catalog = TablesServer(Options(roots=(str(folder),))).catalog
    cases = read_lines(folder / "expected.jsonl")
    right = 0
    for case in cases:
        found = [
            (table.header_row, [column.name for column in table.columns], table.rows)
            for table in catalog.describe(case["file"])
            if table.sheet == case["sheet"]
        ]
        expected = (case["header_row"], case["columns"], case["rows"])
        right += found == [expected]
        if found != [expected]:
            print(f"{case['file']} {case['sheet'] or ''}\n  wanted {expected}\n  found  {found}")
    print(f"{right} of {len(cases)} sheets have the expected header row, columns and row count")
    return right == len(cases)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds spreadsheets/")
    raise SystemExit(not measure(parser.parse_args().data / "spreadsheets"))
