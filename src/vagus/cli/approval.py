"""The terminal prompt that asks the user for an approval."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import msgspec

from vagus.cli.output import escape_controls, note, styled
from vagus.cli.user_input import YES_WORDS, ask
from vagus.events import Answer, ApprovalRequired
from vagus.protocol.content import format_json
from vagus.protocol.result import Json
from vagus.runs.diffs import preview_diff

ONE_LINE_CHARACTERS = 70

_CHOICES = "[y]es  [n]o [REASON]  [a]lways  [t]rust this server's read-only tools  [e]dit"
_ONE_TIME_CHOICES = "[y]es  [n]o [REASON]  [e]dit"
_AFTER_CHOICE = re.compile(r"[\s,:，：]+")
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


async def ask_approval(approval: ApprovalRequired) -> Answer:
    """Show an approval request, and prompt until the user answers. Ctrl-D denies it."""
    server = f' on server "{approval.server}"' if approval.server else ""
    note(f"\n? {approval.tool}{server}", "bold")
    _show_arguments(approval.tool, approval.arguments)
    note(f"  {approval.reason}", "yellow")
    while True:
        note(f"  {_ONE_TIME_CHOICES if approval.firm else _CHOICES}")
        reply = await ask("Allow? ")
        if reply is None:
            return Answer(False)
        word, reason = [*_AFTER_CHOICE.split(reply.strip(), maxsplit=1), ""][:2]
        match word.lower():
            case choice if choice in YES_WORDS and not reason:
                return Answer(True)
            case "n" | "no" | "否" | "不":
                return Answer(False, reason=reason)
            case "a" | "always" if not (approval.firm or reason):
                return Answer(True, remember="always")
            case "t" | "trust" if not (approval.firm or reason):
                return Answer(True, remember="read_only")
            case "e" | "edit":
                if (edited := await _edit_arguments(approval.arguments)) is not None:
                    return Answer(True, arguments=edited)


async def _edit_arguments(arguments: Json) -> Json | None:
    """Let the user edit the arguments as JSON. Return None if they back out."""
    text = json.dumps(arguments, ensure_ascii=False)
    while (text := await ask("Arguments: ", text) or "").strip():
        try:
            return msgspec.json.decode(text, type=Json)
        except (msgspec.DecodeError, RecursionError) as error:
            note(f"That is not a JSON object: {error}. Ctrl-D goes back.", "red")
    return None


def _show_arguments(tool: str, arguments: Json) -> None:
    """Print every argument in full, as the user must see all that they approve."""
    diff = preview_diff(tool, arguments, Path.cwd())
    for name, value in arguments.items():
        label = name
        if diff and name == "content":
            # Name the file that was compared, as the server may work in another folder.
            label = f"content, compared with {Path.cwd() / arguments['path']}"
            lines = [styled(line, _DIFF_STYLES.get(line[:1], "dim")) for line in diff]
        else:
            lines = escape_controls(_format_value(value)).split("\n")
        # A bar marks each further line, so that a value cannot pose as another argument.
        text = lines[0] if len(lines) == 1 else "".join(f"\n    │ {line}" for line in lines)
        print(f"  {styled(' '.join(label.split()), 'cyan')}: {text}", file=sys.stderr)


def _format_value(value: Any) -> str:
    """Format a value compactly, so that a plan or a list of recipients fits the screen."""
    if isinstance(value, str):
        return value
    line = json.dumps(value, ensure_ascii=False)
    if len(line) <= ONE_LINE_CHARACTERS:
        return line
    if isinstance(value, list):
        return "\n".join(f"- {json.dumps(item, ensure_ascii=False)}" for item in value)
    return format_json(value)
