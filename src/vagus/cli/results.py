"""Lays out a call's result for the terminal: an edit as a diff, and the rest as a few lines."""

from collections.abc import Iterable
from typing import NamedTuple

from vagus.cli.output import short_path
from vagus.events import ToolResult
from vagus.protocol.content import result_text
from vagus.protocol.result import Json
from vagus.runs.diffs import diff_body

HEAD_LINES, TAIL_LINES = 3, 3  # a command's verdict is usually at its end
MAX_LINE_CHARACTERS = 1000
MAX_DIFF_LINES = 40  # for one result
MAX_FILES = 10

_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_VERBS = {"create": "new", "delete": "deleted"}


class StyledLine(NamedTuple):
    text: str
    style: str = "dim"


def result_lines(result: ToolResult, *, diffs: bool = True) -> list[StyledLine]:
    """Return at least one line: the ends of the result's text, and then what it did to files."""
    style = "red" if result.is_error else "dim"
    text = result_text(result.content, result.structured)
    lines = [line for line in text.splitlines() if line.strip()] or [""]
    if (hidden := len(lines) - HEAD_LINES - TAIL_LINES) > 1:
        lines[HEAD_LINES:-TAIL_LINES] = [f"… {hidden:,} more lines"]
    shown = [StyledLine(line[:MAX_LINE_CHARACTERS].expandtabs(4).rstrip(), style) for line in lines]
    changed = change_lines(result.changes[:MAX_FILES], diffs=diffs)
    if len(changed) > MAX_DIFF_LINES:
        changed = change_lines(result.changes[:MAX_FILES], diffs=len(result.changes) == 1)
    if (hidden := len(changed) - MAX_DIFF_LINES) > 0:
        changed[MAX_DIFF_LINES:] = [StyledLine(f"… {hidden:,} more lines")]
    if (hidden := len(result.changes) - MAX_FILES) > 0:
        changed.append(StyledLine(f"… {hidden:,} more files"))
    return shown + changed


def change_lines(changes: Iterable[Json], *, diffs: bool = True) -> list[StyledLine]:
    """Return a heading for each changed file, and with `diffs` its diff below."""
    lines = []
    for change in changes:
        body = diff_body(change)
        added, removed = (sum(line.startswith(sign) for line in body) for sign in "+-")
        facts = [_VERBS.get(change["action"], ""), f"+{added} -{removed}" if body else ""]
        summary = ", ".join(filter(None, facts)) or "changed"
        lines.append(StyledLine(f"{_one_line(short_path(change['path']))} ({summary})", "bold"))
        if diffs and change["action"] != "delete":
            lines += diff_lines(body)
    return lines


def diff_lines(diff: Iterable[str]) -> list[StyledLine]:
    """Colour the lines of a unified diff."""
    return [
        StyledLine(_one_line(line).expandtabs(4), _DIFF_STYLES.get(line[:1], "dim"))
        for line in diff
    ]


def _one_line(text: str) -> str:
    return text.replace("\n", "\\n")
