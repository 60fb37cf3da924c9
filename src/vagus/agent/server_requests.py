"""Answers a server's requests during a call: elicitation, sampling and roots."""

import time

import msgspec
from msgspec import Struct

from vagus.agent.agent import Agent
from vagus.agent.context.rendering import image_of
from vagus.agent.metering import OverBudget
from vagus.events import ApprovalRequired, Reply, Spent
from vagus.models.model import CompletionRequest, Message, ModelError, UserTurn
from vagus.protocol.result import Json
from vagus.protocol.wire.errors import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, RpcError
from vagus.sources.primitive import Primitive

MAX_SAMPLED_TOKENS = 8192
CONSENT_SECONDS = 600  # how long the approval waits in the inbox, with the call kept open
USER_REJECTED = -1  # MCP's error code for a refused sampling request


class _Message(Struct):
    role: str
    content: Json | list[Json]


class _Sampling(Struct, rename="camel"):
    messages: list[_Message]
    max_tokens: int = MAX_SAMPLED_TOKENS
    system_prompt: str | None = None
    temperature: float | None = None


async def answer_server_request(
    agent: Agent, call_id: str, primitive: Primitive, method: str, params: Json
) -> Json:
    """Return the result of a request that a server makes during the call `call_id`."""
    run = agent.run
    match method:
        case "elicitation/create":
            async with run.prompt_lock:
                await run.recorder.flush()
                return await run.frontend.elicit(primitive.server, run.config.secrets.mask(params))
        case "sampling/createMessage":
            return await _sample(agent, call_id, primitive.server, params)
        case "roots/list":
            folder = run.config.folder
            return {"roots": [{"uri": folder.as_uri(), "name": folder.name}]}
    raise RpcError(METHOD_NOT_FOUND, f'Server "{primitive.server}" asked for "{method[:100]}".')


async def _sample(agent: Agent, call_id: str, server: str, params: Json) -> Json:
    """Answer `sampling/createMessage` with the agent's model, if the user consents."""
    try:
        sampling = msgspec.convert(agent.run.config.secrets.mask(params), _Sampling)
    except msgspec.ValidationError as error:
        raise RpcError(INVALID_PARAMS, f"The server's sampling request is wrong: {error}") from None
    request = CompletionRequest(
        instructions=sampling.system_prompt or "",
        history=tuple(map(_to_model_message, sampling.messages)),
        max_tokens=max(1, min(sampling.max_tokens, MAX_SAMPLED_TOKENS)),
        temperature=sampling.temperature,
    )
    if not await _user_consents(agent, call_id, server, request):
        raise RpcError(
            USER_REJECTED,
            f'Server "{server}" asked to use the model, and the user has not agreed. '
            'To agree without being asked, pass --yes or set agent.sampling to "allow".',
        )
    try:
        agent.run.check_budget()
        model = await agent.model()
        reply = await model.reply(request, lambda _: None)
    except (ModelError, OverBudget) as error:
        raise RpcError(INTERNAL_ERROR, str(error)) from None
    agent.post(Spent(reply.usage))
    return {
        "role": "assistant",
        "content": {"type": "text", "text": reply.text},
        "model": model.name,
        "stopReason": "maxTokens" if reply.cut else "endTurn",
    }


async def _user_consents(
    agent: Agent, call_id: str, server: str, request: CompletionRequest
) -> bool:
    """Return whether the user lets a server use the model.

    If nobody can be asked, the answer is no: pausing during a call would leave its outcome unknown.
    """
    run = agent.run
    if run.config.agent.sampling != "ask":
        return run.config.agent.sampling == "allow"
    if run.spec.yes:
        return True
    shown = {
        "system": request.instructions,
        "messages": "\n\n".join(message.text for message in request.history),
        "max_tokens": request.max_tokens,
    }
    reason = f'Server "{server}" asks to send this to your model. It sees none of the conversation.'
    async with run.prompt_lock:
        answer = await run.ask(
            ApprovalRequired(
                call_id,
                "sampling",
                shown,
                reason,
                server,
                True,
                kind="sampling",
                expires=time.time() + CONSENT_SECONDS,
                step=agent.step,
            )
        )
    return bool(answer and answer.approved)


def _to_model_message(message: _Message) -> Message:
    blocks = message.content if isinstance(message.content, list) else [message.content]
    text = "\n".join(str(block.get("text", f"[{block.get('type')}]")) for block in blocks)
    if message.role == "assistant":
        return Reply(text)
    return UserTurn(text, tuple(filter(None, map(image_of, blocks))))
