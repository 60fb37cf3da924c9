"""Writes a conversation's messages as the turns that the embedded model reads.

A small model goes by what it read last. So each result is labelled with its call, and the results
of a look-up are followed by the request, and by the files in it that no call has named.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from vagus.events import ProposedCall, Reply
from vagus.models.embedded.actions import format_reply
from vagus.models.model import CompletionRequest, Message, ToolReturn, UserTurn
from vagus.models.prompted import paragraphs
from vagus.wording import shortened

_MAX_LABEL_LENGTH = 60  # characters
_MAX_REMINDER_LENGTH = 400
# Chinese has no spaces, so only a name that is set off has a known beginning.
_FILE_NAME = re.compile(
    r"""(?<=[\s"'`“「（(])[\w./-]+\.(?:txt|md|[ct]sv|json|ya?ml|toml|ini|conf|log|html|xml)"""
    r"(?![A-Za-z\d])"
)


def turns_of(request: CompletionRequest, ending: str = "") -> Iterator[str]:
    """Yield the user's turns and the model's in turn. `ending` follows each of the requests."""
    task, calls, latest = "", list[ProposedCall](), dict[str, ProposedCall]()
    if not request.history or isinstance(request.history[0], Reply):
        yield ""
    for _, messages in groupby(request.history, key=lambda each: isinstance(each, Reply)):
        parts = []
        for message in messages:
            if isinstance(message, Reply):
                calls += message.calls
                latest = {call.id: call for call in message.calls}
                is_action = request.tools or message.calls
                parts.append(format_reply(message) if is_action else message.text)
            elif isinstance(message, ToolReturn):
                call = latest.get(message.call_id) if len(latest) > 1 else None
                parts.append(_format_result(message, call))
            else:
                task, calls = message.text, []
                text = paragraphs(_text_of(message), ending)
                parts.append(f"Request: {text}" if request.tools else text)
        yield paragraphs(*parts, _reminder(task, calls) if _is_look_up(message, request) else "")


def _is_look_up(message: Message, request: CompletionRequest) -> bool:
    return (
        isinstance(message, ToolReturn)
        and not message.is_error
        and any(tool.read_only and tool.name == message.tool for tool in request.tools)
    )


def _text_of(message: UserTurn | ToolReturn) -> str:
    return message.text + "\n[An attachment that you cannot open.]" * len(message.attachments)


def _format_result(result: ToolReturn, call: ProposedCall | None) -> str:
    text = _text_of(result).rstrip("\n")
    label = f" for {shortened(_arguments_of(call), _MAX_LABEL_LENGTH)}" if call else ""
    if result.repeated:
        return f"The same as before{label}: {text}\nDo not make this call again."
    if result.is_error:
        return f"Error{label}: {text}\nFix the arguments and try again, or use another tool."
    return f"Result{label}:\n{text}"


def _arguments_of(call: ProposedCall) -> str:
    return ", ".join(map(str, call.arguments.values())) or call.tool


def _reminder(task: str, calls: list[ProposedCall]) -> str:
    used = " ".join(map(_arguments_of, calls))
    unused = [name for name in dict.fromkeys(_FILE_NAME.findall(task)) if name not in used]
    lines = [f"The request was: {task}"] if len(task) <= _MAX_REMINDER_LENGTH else []
    if unused:
        lines.append(shortened(f"Still to do: {', '.join(unused)}", _MAX_REMINDER_LENGTH))
    return "\n".join(lines)
