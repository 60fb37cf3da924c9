"""A server's own request to the model: with the user's consent, and without the conversation."""

import msgspec
from msgspec import Struct

from vagus.agent.actor import Actor
from vagus.agent.context.rendering import picture
from vagus.agent.scope import OverBudget
from vagus.events import ApprovalRequired, Reply, Spent
from vagus.models.model import Message, ModelError, Request, UserTurn
from vagus.protocol.result import Json
from vagus.wire.failures import INTERNAL_ERROR, INVALID_PARAMS, RpcError

MAX_SAMPLED_TOKENS = 8192
USER_REJECTED = -1


class _Message(Struct):
    role: str
    content: Json | list[Json]


class _Sampling(Struct, rename="camel"):
    messages: list[_Message]
    max_tokens: int = MAX_SAMPLED_TOKENS
    system_prompt: str | None = None
    temperature: float | None = None


async def sample(actor: Actor, call_id: str, server: str, params: Json) -> Json:
    try:
        wanted = msgspec.convert(actor.scope.config.secrets.mask(params), _Sampling)
    except msgspec.ValidationError as error:
        raise RpcError(INVALID_PARAMS, f"The server's sampling request is wrong: {error}") from None
    request = Request(
        instructions=wanted.system_prompt or "",
        history=tuple(map(_message, wanted.messages)),
        max_tokens=max(1, min(wanted.max_tokens, MAX_SAMPLED_TOKENS)),
        temperature=wanted.temperature,
    )
    if not await _consents(actor, call_id, server, request):
        raise RpcError(
            USER_REJECTED,
            f'Server "{server}" asked to use the model, and the user has not agreed. '
            'To agree without being asked, pass --yes or set agent.sampling to "allow".',
        )
    try:
        actor.scope.check_budget()
        model = await actor.model()
        reply = await model.reply(request, lambda _: None)
    except (ModelError, OverBudget) as error:
        raise RpcError(INTERNAL_ERROR, str(error)) from None
    actor.post(Spent(reply.usage))
    return {
        "role": "assistant",
        "content": {"type": "text", "text": reply.text},
        "model": model.name,
        "stopReason": "maxTokens" if reply.cut else "endTurn",
    }


async def _consents(actor: Actor, call_id: str, server: str, request: Request) -> bool:
    """Nobody to ask means no: a pause in the middle of a call would leave it in doubt."""
    scope = actor.scope
    if scope.config.agent.sampling != "ask":
        return scope.config.agent.sampling == "allow"
    if scope.brief.yes:
        return True
    shown = {
        "system": request.instructions,
        "messages": "\n\n".join(message.text for message in request.history),
        "max_tokens": request.max_tokens,
    }
    reason = f'Server "{server}" asks to send this to your model. It sees none of the conversation.'
    async with scope.asking:
        answer = await scope.ask(
            ApprovalRequired(call_id, "sampling", shown, reason, server, True, step=actor.step)
        )
    return bool(answer and answer.approved)


def _message(message: _Message) -> Message:
    blocks = message.content if isinstance(message.content, list) else [message.content]
    text = "\n".join(str(block.get("text", f"[{block.get('type')}]")) for block in blocks)
    if message.role == "assistant":
        return Reply(text)
    return UserTurn(text, tuple(filter(None, map(picture, blocks))))
