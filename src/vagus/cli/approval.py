"""The question that the terminal asks before a call."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import msgspec

from vagus.cli.output import escape_controls, note, styled
from vagus.cli.user_input import YES, ask
from vagus.events import Answer, ApprovalRequired
from vagus.protocol.content import format_json
from vagus.protocol.result import Json
from vagus.runs.diffs import preview_diff

ONE_LINE_CHARACTERS = 70

_CHOICES = "[y]es  [n]o [REASON]  [a]lways  [t]rust this server's read-only tools  [e]dit"
_FIRM_CHOICES = "[y]es  [n]o [REASON]  [e]dit"
_AFTER_CHOICE = re.compile(r"[\s,:，：]+")
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


async def ask_approval(question: ApprovalRequired) -> Answer:
    server = f' on server "{question.server}"' if question.server else ""
    note(f"\n? {question.tool}{server}", "bold")
    _show_arguments(question.tool, question.arguments)
    note(f"  {question.reason}", "yellow")
    while True:
        note(f"  {_FIRM_CHOICES if question.firm else _CHOICES}")
        reply = await ask("Allow? ")
        if reply is None:
            return Answer(False)
        word, reason = [*_AFTER_CHOICE.split(reply.strip(), maxsplit=1), ""][:2]
        match word.lower():
            case choice if choice in YES and not reason:
                return Answer(True)
            case "n" | "no" | "否" | "不":
                return Answer(False, reason=reason)
            case "a" | "always" if not (question.firm or reason):
                return Answer(True, remember="always")
            case "t" | "trust" if not (question.firm or reason):
                return Answer(True, remember="read_only")
            case "e" | "edit":
                if (edited := await _edit(question.arguments)) is not None:
                    return Answer(True, arguments=edited)


async def _edit(arguments: Json) -> Json | None:
    text = json.dumps(arguments, ensure_ascii=False)
    while (text := await ask("Arguments: ", text) or "").strip():
        try:
            return msgspec.json.decode(text, type=Json)
        except (msgspec.DecodeError, RecursionError) as error:
            note(f"That is not a JSON object: {error}. Ctrl-D goes back.", "red")
    return None


def _show_arguments(tool: str, arguments: Json) -> None:
    """All of them, however long: what is approved must be what was shown."""
    diff = preview_diff(tool, arguments, Path.cwd())
    for name, value in arguments.items():
        label = name
        if diff and name == "content":
            # Which file it is compared with, as the server may have another folder.
            label = f"content, compared with {Path.cwd() / arguments['path']}"
            lines = [styled(line, _DIFF_STYLES.get(line[:1], "dim")) for line in diff]
        else:
            lines = escape_controls(_written(value)).split("\n")
        # A bar marks each further line, so that a value cannot pose as another argument.
        shown = lines[0] if len(lines) == 1 else "".join(f"\n    │ {line}" for line in lines)
        print(f"  {styled(' '.join(label.split()), 'cyan')}: {shown}", file=sys.stderr)


def _written(value: Any) -> str:
    """In few lines, so that a plan or a list of recipients fits the screen."""
    if isinstance(value, str):
        return value
    line = json.dumps(value, ensure_ascii=False)
    if len(line) <= ONE_LINE_CHARACTERS:
        return line
    if isinstance(value, list):
        return "\n".join(f"- {json.dumps(item, ensure_ascii=False)}" for item in value)
    return format_json(value)
