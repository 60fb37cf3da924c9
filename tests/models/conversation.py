"""A real model client on a scripted server."""

from contextlib import asynccontextmanager

import msgspec

from tests.support.scripted_model import ScriptedServer
from vagus.config.sections import ModelConfig
from vagus.events import Reply
from vagus.models.model import CompletionRequest, ToolReturn, ToolSpec, UserTurn
from vagus.models.opening import open_model

KEY = "made-up-key-0123456789"
ADD = ToolSpec("sums__add", "Adds.", {"type": "object", "properties": {"a": {"type": "integer"}}})


class Conversation:
    def __init__(self, model, server):
        self.model = model
        self.server = server
        self.requests = server.requests
        self.history = [UserTurn("What is the sum?")]
        self.shown = []

    async def ask(self, tools=(ADD,), **fields):
        """The next reply, which is kept as the journal keeps it, with a result for each call."""
        request = CompletionRequest(
            instructions="Help.", tools=tools, history=tuple(self.history), **fields
        )
        reply = await self.model.reply(request, self.shown.append)
        self.history.append(msgspec.json.decode(msgspec.json.encode(reply), type=Reply))
        for call in reply.calls:
            self.history.append(ToolReturn(call.id, call.tool, call.flaw or "42", bool(call.flaw)))
        return reply


@asynccontextmanager
async def conversation(script, name="openai-chat:scripted", suffix="/v1", **config):
    with ScriptedServer(script) as server:
        config = {"api_key": KEY, **config}
        model = await open_model(ModelConfig(name=name, base_url=server.origin + suffix, **config))
        try:
            yield Conversation(model, server)
        finally:
            await model.close()
