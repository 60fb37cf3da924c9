"""A provider's raw calls as calls that the history can keep: unique ids, and JSON arguments."""

import json
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

from vagus.events import ProposedCall, Reply
from vagus.models.loose_json import Malformed, read_whole, well_formed
from vagus.models.model import Message
from vagus.models.provider import RawCall

_CUT = (
    "The call was cut off by the output limit, so it was not run. "
    "Send it again, in smaller parts if it is long."
)
_UNFINISHED = "The call was not run, as it is unfinished or is not valid JSON. Send it again."
_NAMELESS = 'The call was not run, as it is not {"name": ..., "arguments": {...}}. Send it again.'


def proposals(
    calls: Sequence[RawCall], history: Iterable[Message], *, at_limit: bool
) -> list[ProposedCall]:
    """Some servers give no ids, or count from zero in each reply."""
    taken = {call.id for each in history if isinstance(each, Reply) for call in each.calls} | {""}
    proposed = []
    for call in calls:
        call_id = f"call_{uuid.uuid4().hex[:24]}" if call.id in taken else well_formed(call.id)
        taken.add(call_id)
        arguments, flaw = _judged(call, at_limit)
        name = well_formed(call.name).strip() or "unnamed"
        proposed.append(ProposedCall(call_id, name, arguments, flaw))
    return proposed


def _judged(call: RawCall, at_limit: bool) -> tuple[dict[str, Any], str | None]:
    if call.cut:
        return {}, _CUT if at_limit else _UNFINISHED
    if not call.name:
        return {}, _NAMELESS
    try:
        return _object(call.arguments), None
    except Malformed as error:
        problem = f"its arguments are not valid JSON: {error}"
        return {}, f"The call was not run, as {problem}. Send it again."


def _object(arguments: Any) -> dict[str, Any]:
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments)
    while isinstance(arguments, str):  # some servers encode them twice
        arguments = read_whole(arguments) if arguments.strip() else None
    if arguments is None or arguments == []:
        return {}
    if not isinstance(arguments, dict):
        raise Malformed("they must be one object", 0)
    return arguments
