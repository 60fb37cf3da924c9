"""Tests a model with one tool call, whose result it could not have guessed."""

import secrets

from msgspec.structs import replace

from vagus.cli.output import note, warn
from vagus.config.sections import ModelConfig
from vagus.models.model import CompletionRequest, Model, ModelError, ToolReturn, ToolSpec, UserTurn
from vagus.models.opening import ask_server, open_model

_TOOL = ToolSpec(
    "parcels__find_locker",
    "Look up the number of the locker that holds a person's parcel.",
    {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
)
_REQUEST = CompletionRequest(
    instructions="Use the tools to answer.",
    tools=(_TOOL,),
    history=(UserTurn("Which locker holds the parcel for Ann?"),),
)


class ToolsUnused(ModelError):
    """The model answers, but does not use tools in the way that it was asked to."""


async def try_model(config: ModelConfig) -> None:
    """Show the model making a call and using its result, or raise `VagusError`."""
    model = await open_model(config, patient=False)
    try:
        await ask_server(model)
        await _make_call(model)
    except ModelError as error:
        if "toolCalling" in str(error):  # its server has said that it takes no tools
            raise ToolsUnused(str(error)) from error
        raise
    finally:
        await model.close()
    note(
        f"It works, with a context window of {model.capabilities.context_tokens:,} tokens.", "green"
    )
    for warning in model.capabilities.warnings:
        warn(warning)


async def _make_call(model: Model) -> None:
    reply = await model.reply(_REQUEST, lambda _: None, warn)
    if not reply.calls or any(call.tool != _TOOL.name or call.flaw for call in reply.calls):
        raise ToolsUnused(f'model "{model.name}" answered, but did not call the tool.')
    locker = str(100 + secrets.randbelow(900))
    note(f"→ {_TOOL.name}\n  ✓ Locker {locker}")
    results = [ToolReturn(call.id, call.tool, f"Locker {locker}") for call in reply.calls]
    request = replace(_REQUEST, history=(*_REQUEST.history, reply, *results))
    answer = await model.reply(request, lambda _: None, warn)
    if locker not in answer.text:
        raise ToolsUnused(f'model "{model.name}" called the tool, but did not use its result.')
    note(" ".join(answer.text.split())[:200])
