"""The `Agent` class, and the choice of the model that an agent uses."""

from collections.abc import Awaitable, Callable
from itertools import takewhile
from pathlib import PurePath

from msgspec.structs import replace

from vagus.agent.context.builder import ContextBuilder
from vagus.agent.context.pins import PinnedResources
from vagus.agent.recorder import AnyEvent
from vagus.agent.run_context import RunContext
from vagus.config.loading import select_model
from vagus.config.sections import ModelConfig, Profile
from vagus.config.settings import Config
from vagus.events import Notice, Text, UserMessage
from vagus.guard.caller import Caller
from vagus.models.model import ContextOverflow, Model, ModelChanged
from vagus.protocol.result import Json

MAX_OVERFLOW_RETRIES = 3
NO_TOOLS = Profile(servers=())


class Agent:
    """A run's main agent or a sub-agent: its permissions, its model and its conversation.

    `step` names the agent's thread in the journal, and is empty for the main agent.
    """

    def __init__(
        self,
        run: RunContext,
        pins: PinnedResources,
        caller: Caller,
        step: str = "",
        *,
        role: str = "",
        answer_schema: Json | None = None,
    ) -> None:
        self.run = run
        self.pins = pins
        self.caller = caller
        self.step = step
        self.run_loop: Callable[[Agent], Awaitable[str]] | None = None  # to run its sub-agents
        self.thread = run.state.threads[step]
        self.builder = ContextBuilder(run, pins, caller, step, role, answer_schema)

    @property
    def max_steps(self) -> int:
        spec = self.run.spec
        return spec.max_steps_each or spec.max_steps or self.run.config.agent.max_steps

    def sub_agent(
        self, step: str, *profiles: Profile, role: str = "", answer_schema: Json | None = None
    ) -> "Agent":
        """Create a sub-agent that is restricted by `profiles`.

        This agent's profiles apply too, so a sub-agent never has more permissions than its parent.
        """
        caller = replace(self.caller, profiles=(*self.caller.profiles, *profiles))
        return Agent(self.run, self.pins, caller, step, role=role, answer_schema=answer_schema)

    def post(self, event: AnyEvent) -> AnyEvent:
        """Record an event in this agent's thread, and return it as recorded."""
        return self.run.recorder.post(event, self.step)

    def hear(self, message: UserMessage) -> None:
        """Record a message from the user, who may be answering a reply that was cut short."""
        self.post(replace(message, cut_in=self.run.state.unfinished_reply.strip()))

    def read_queued_messages(self) -> bool:
        """Add what the user wrote meanwhile to the main conversation. Return whether there was any.

        Nothing is added while a call has no result, as providers refuse such a history.
        """
        queued = self.run.state.queued
        if self.step or not queued or any(call.result is None for call in self.thread.calls):
            return False
        for each in list(queued):
            self.hear(
                UserMessage(each.text, each.attachments, documents=each.documents, steering=True)
            )
        return True

    def model_config(self, name: str | None = None) -> ModelConfig:
        run = self.run
        return model_for(run.config, self.caller, name or run.state.model or run.spec.model)

    async def model(self, name: str | None = None) -> Model:
        return await self.run.models(self.model_config(name))

    async def ask_model(self) -> None:
        """Add the model's next reply to the conversation.

        If the provider refuses the request as too long, it is shortened and sent again.
        """
        run = self.run
        run.check_budget()
        run.requests_in_flight += 1
        try:
            for attempts_left in range(MAX_OVERFLOW_RETRIES, -1, -1):
                model, request = await self.builder.build_request(self.model())
                if not self.step:
                    await run.fetch_messages()
                while self.read_queued_messages():  # they came while the request was being built
                    model, request = await self.builder.build_request(self.model())
                await run.recorder.flush()
                try:
                    reply = await model.reply(request, self._on_text, run.notify)
                    break
                except ModelChanged:
                    if not attempts_left:
                        raise
                except ContextOverflow:
                    if not (attempts_left and self.builder.reduce_budget()):
                        raise
        finally:
            run.requests_in_flight -= 1
        self.builder.calibrate(reply.usage)
        self._report_unseen_attachments(model)
        self.post(reply)
        self.thread.keep_unmasked(reply)
        if reply.cut and not reply.calls:
            self.post(Notice("The answer was cut off at the model's output limit."))
        elif not (reply.calls or reply.text.strip()):
            self.post(Notice("The model's answer was empty."))

    def _report_unseen_attachments(self, model: Model) -> None:
        """Tell the user which of their new attachments the model has not been shown."""
        newest = takewhile(
            lambda item: isinstance(item, UserMessage), reversed(self.thread.history)
        )
        attached = [each for it in newest if isinstance(it, UserMessage) for each in it.attachments]
        for each in attached:
            if model.capabilities.small or not model.capabilities.accepts(each):
                file = PurePath(each.path).name or each.media_type
                self.post(Notice(f"{model.name} cannot take {file}, and has not been shown it."))

    def _on_text(self, delta: str) -> None:
        self.post(Text(delta))


def model_for(config: Config, caller: Caller, name: str | None) -> ModelConfig:
    """Return the config of the named model, or else the innermost profile's or the default.

    A named model gets the address and key that the user has configured for it or its provider.
    Without them, a request meant for the user's own server would go to the provider's.
    """
    profile_models = [profile.model for profile in reversed(caller.profiles) if profile.model]
    if not name:
        return profile_models[0] if profile_models else config.model

    def similarity(model: ModelConfig) -> tuple[bool, bool]:
        return model.name == name, model.name.partition(":")[0] == name.partition(":")[0]

    return select_model(max([*profile_models, config.stated_model], key=similarity), name)
