"""The terminal prompt that asks the user for an approval."""

import json
import os.path
import re
import sys
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from vagus.cli.output import escape_controls, note, styled
from vagus.cli.results import StyledLine, change_lines, diff_lines
from vagus.cli.user_input import NO_WORDS, YES_WORDS, ask
from vagus.events import Answer, ApprovalRequired, Grant
from vagus.guard.grants import covers, describe
from vagus.protocol.content import format_json
from vagus.protocol.result import Json
from vagus.runs.diffs import is_whole, preview_diff

ONE_LINE_CHARACTERS = 70

_CHOICES = "[y]es  [n]o [REASON]  [a]lways  [t]rust this server's read-only tools  [e]dit"
_ONE_TIME_CHOICES = "[y]es  [n]o [REASON]  [e]dit"
_AFTER_CHOICE = re.compile(r"[\s,:，：]+")
_SHOWN_BY_DIFF = ("content", "old_text", "new_text", "more_edits")  # the bundled tools' arguments


async def ask_approval(approval: ApprovalRequired) -> Answer:
    """Show an approval request, and prompt until the user answers. Ctrl-D denies it."""
    server = f' on server "{approval.server}"' if approval.server else ""
    note(f"\n? {approval.tool}{server}", "bold")
    _show_call(approval)
    note(f"  {approval.reason}", "yellow")
    while True:
        note(f"  {_ONE_TIME_CHOICES if approval.firm else _CHOICES}")
        if approval.offer:
            scopes = "for this [r]un" if approval.firm else "for this [r]un, in this [p]roject"
            note(f"  Or allow {describe(approval.offer, Path.cwd())}: {scopes}")
        reply = await ask("Allow? ")
        if reply is None:
            return Answer(False)
        word, reason = [*_AFTER_CHOICE.split(reply.strip(), maxsplit=1), ""][:2]
        match word.lower():
            case choice if choice in YES_WORDS and not reason:
                return Answer(True)
            case choice if choice in NO_WORDS:
                return Answer(False, reason=reason)
            case "a" | "always" if not (approval.firm or reason):
                return Answer(True, remember="always")
            case "t" | "trust" if not (approval.firm or reason):
                return Answer(True, remember="read_only")
            case "r" | "run" if approval.offer:
                if grant := _chosen_grant(approval, approval.offer, reason):
                    return Answer(True, grant=grant)
            case "p" | "project" if approval.offer and not approval.firm:
                if grant := _chosen_grant(approval, approval.offer, reason):
                    return Answer(True, grant=replace(grant, scope="project"))
            case "e" | "edit":
                if (edited := await _edit_arguments(approval.arguments)) is not None:
                    return Answer(True, arguments=edited)


def _chosen_grant(approval: ApprovalRequired, offer: Grant, typed: str) -> Grant | None:
    """Return the offer, or the prefix or folder typed in its place if that covers this call."""
    if not typed:
        return offer
    folder = os.path.abspath(os.path.expanduser(typed.strip('"')))
    grant = Grant(folder=folder) if offer.folder else Grant(prefix=typed)
    if covers(grant, approval, approval, Path.cwd()):
        return grant
    note(f"This call is not among the {describe(grant, Path.cwd())}.", "red")
    return None


async def _edit_arguments(arguments: Json) -> Json | None:
    """Let the user edit the arguments as JSON. Return None if they back out."""
    text = json.dumps(arguments, ensure_ascii=False)
    while (text := await ask("Arguments: ", text) or "").strip():
        try:
            return msgspec.json.decode(text, type=Json)
        except (msgspec.DecodeError, RecursionError) as error:
            note(f"That is not a JSON object: {error}. Ctrl-D goes back.", "red")
    return None


def _show_call(approval: ApprovalRequired) -> None:
    """Print every argument in full, or a diff that says as much: the user must see all of it."""
    arguments, changes = approval.arguments, approval.changes
    diff = [] if changes else preview_diff(approval.tool, arguments, Path.cwd())
    diff_tells_all = bool(changes) and all(map(is_whole, changes))
    for name, value in arguments.items():
        if diff_tells_all and name in _SHOWN_BY_DIFF:
            continue
        if diff and name == "content":
            # Name the file that was compared, as the server may work in another folder.
            label = f"content, compared with {Path.cwd() / arguments['path']}"
            _show_field(label, _coloured(diff_lines(diff)))
        else:
            _show_field(name, escape_controls(_format_value(value)).split("\n"))
    # A new file that is made from the arguments above, such as a mail's draft, adds nothing.
    if not any(name in arguments for name in (*_SHOWN_BY_DIFF, "change", "target")):
        changes = [each for each in changes if each["action"] != "create"]
    if changes:
        _show_field("changes", _coloured(change_lines(changes)))


def _show_field(label: str, lines: list[str]) -> None:
    # A bar marks each further line, so that a value cannot pose as another argument.
    text = lines[0] if len(lines) == 1 else "".join(f"\n    │ {line}" for line in lines)
    print(f"  {styled(' '.join(label.split()), 'cyan')}: {text}", file=sys.stderr)


def _coloured(lines: list[StyledLine]) -> list[str]:
    return [styled(text, style) for text, style in lines]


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
