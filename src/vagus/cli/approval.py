"""The question that the terminal asks before a call."""

import difflib
import json
import sys
from pathlib import Path

import msgspec

from vagus.cli.asking import YES, ask
from vagus.cli.content import pretty
from vagus.cli.output import inert, note, styled
from vagus.events import Answer, ApprovalRequired
from vagus.protocol.result import Json

MAX_DIFF_BYTES = 2**20

_CHOICES = "[y]es  [n]o [REASON]  [a]lways  [t]rust this server's read-only tools  [e]dit"
_FIRM_CHOICES = "[y]es  [n]o [REASON]  [e]dit"
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


async def ask_approval(question: ApprovalRequired) -> Answer:
    server = f' on server "{question.server}"' if question.server else ""
    note(f"\n? {question.tool}{server}", "bold")
    _show_arguments(question.tool, question.arguments)
    note(f"  {question.reason}", "yellow")
    note(f"  {_FIRM_CHOICES if question.firm else _CHOICES}")
    while True:
        reply = await ask("Allow? ")
        if reply is None:
            return Answer(False)
        word, _, reason = reply.strip().partition(" ")
        match word.lower().rstrip(",:"):
            case choice if choice in YES and not reason:
                return Answer(True)
            case "n" | "no" | "否" | "不":
                return Answer(False, reason=reason.strip())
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
    diff = _diff(tool, arguments)
    for name, value in arguments.items():
        if diff and name == "content":
            lines = [styled(line, _DIFF_STYLES.get(line[:1], "dim")) for line in diff]
        else:
            lines = inert(value if isinstance(value, str) else pretty(value)).split("\n")
        # A bar marks each further line, so that a value cannot pose as another argument.
        shown = lines[0] if len(lines) == 1 else "".join(f"\n    │ {line}" for line in lines)
        label = styled(" ".join(name.split()), "cyan")
        print(f"  {label}: {shown}", file=sys.stderr)


def _diff(tool: str, arguments: Json) -> list[str]:
    """What a write would change in a file that exists."""
    path, content = arguments.get("path"), arguments.get("content")
    if not (tool.endswith("write_file") and isinstance(path, str) and isinstance(content, str)):
        return []
    try:
        file = Path(path)
        if not file.is_file() or max(file.stat().st_size, len(content)) > MAX_DIFF_BYTES:
            return []
        before = file.read_text(encoding="utf-8-sig")
    except (OSError, ValueError):
        return []
    lines = before.splitlines(), content.splitlines()
    return list(difflib.unified_diff(*lines, str(file.absolute()), "after", lineterm=""))
