"""One agent of a run, the run's own or a sub-agent: its rights, its model and its conversation."""

from msgspec.structs import replace

from vagus.agent.context.builder import ContextBuilder
from vagus.agent.context.pins import PinnedResources
from vagus.agent.recorder import AnyEvent
from vagus.agent.run_context import RunContext
from vagus.config.loading import select_model
from vagus.config.sections import ModelConfig, Profile
from vagus.config.settings import Config
from vagus.events import Notice, Text
from vagus.guard.caller import Caller
from vagus.models.model import ContextOverflow, Model
from vagus.protocol.result import Json

MAX_OVERFLOWS = 3
NO_TOOLS = Profile(servers=())


class Agent:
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
        self.thread = run.state.threads[step]
        self.builder = ContextBuilder(run, pins, caller, step, role, answer_schema)

    @property
    def max_steps(self) -> int:
        spec = self.run.spec
        return spec.max_steps_each or spec.max_steps or self.run.config.agent.max_steps

    def sub_agent(
        self, step: str, *profiles: Profile, role: str = "", answer_schema: Json | None = None
    ) -> "Agent":
        """It must fit its parent's profiles as well as its own, so it never has more rights."""
        caller = replace(self.caller, profiles=(*self.caller.profiles, *profiles))
        return Agent(self.run, self.pins, caller, step, role=role, answer_schema=answer_schema)

    def post(self, event: AnyEvent) -> AnyEvent:
        return self.run.recorder.post(event, self.step)

    def model_config(self, name: str | None = None) -> ModelConfig:
        run = self.run
        return model_for(run.config, self.caller, name or run.state.model or run.spec.model)

    async def model(self, name: str | None = None) -> Model:
        return await self.run.models(self.model_config(name))

    async def ask_model(self) -> None:
        """Add the model's next reply to the conversation."""
        run = self.run
        run.check_budget()
        run.requests_in_flight += 1
        try:
            for attempts_left in range(MAX_OVERFLOWS, -1, -1):
                model, request = await self.builder.request(self.model())
                await run.recorder.flush()
                try:
                    reply = await model.reply(request, self._stream)
                    break
                except ContextOverflow:
                    if not (attempts_left and self.builder.make_smaller()):
                        raise
        finally:
            run.requests_in_flight -= 1
        self.builder.measured(reply.usage)
        self.post(reply)
        if reply.cut and not reply.calls:
            self.post(Notice("The answer was cut off at the model's output limit."))
        elif not (reply.calls or reply.text.strip()):
            self.post(Notice("The model's answer was empty."))

    def _stream(self, delta: str) -> None:
        self.post(Text(delta))


def model_for(config: Config, caller: Caller, name: str | None) -> ModelConfig:
    """The one named, or else the innermost profile's, or else the config's.

    A name alone gets the address and key that the user has given for that model or its provider.
    Without them, what is meant for a server of their own would go to the provider's.
    """
    own = [profile.model for profile in reversed(caller.profiles) if profile.model]
    if not name:
        return own[0] if own else config.model

    def likeness(model: ModelConfig) -> tuple[bool, bool]:
        return model.name == name, model.name.partition(":")[0] == name.partition(":")[0]

    return select_model(max([*own, config.stated_model], key=likeness), name)
