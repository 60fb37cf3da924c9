"""The settings of a run, which are stored with it, and the services that it depends on."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from vagus.config.sections import ModelConfig
from vagus.config.settings import Config
from vagus.errors import VagusError
from vagus.events import ProposedCall
from vagus.guard.caller import Caller
from vagus.hub.hub import Hub
from vagus.macros.files import MACRO_SERVER
from vagus.models.model import Model
from vagus.protocol.result import Json
from vagus.store.journal import RunRecord
from vagus.store.store import Store


class RunSpec(Struct, frozen=True, kw_only=True):
    """The settings that a run is started with. A resumed run keeps them."""

    caller: Caller = Caller(route="agent")
    kind: str = "run"  # run, chat, macro, research
    profile: str | None = None
    model: str | None = None  # in place of the profile's and the config's
    instructions: str = ""  # after the config's and the profile's
    pins: tuple[str, ...] = ()
    max_steps: int | None = None  # of all its agents together
    max_steps_each: int | None = None
    yes: bool = False
    plan: bool = False
    rounds: int = 3  # of searching, in research
    answer_schema: Json | None = None
    call: ProposedCall | None = None  # the run is this one call, with no model

    def changed_by(self, requested: "RunSpec") -> str | None:
        """Return the name of the first fixed setting that `requested` would change, if any."""
        fixed = {
            "allow rules": (self.caller.allow, requested.caller.allow),
            "profile": (self.profile, requested.profile),
            "step limit": (self.max_steps, requested.max_steps),
            "way of planning": (self.plan, requested.plan),
        }
        return next((name for name, (old, new) in fixed.items() if new and new != old), None)

    def for_macro(self, macro: str, arguments: Json, code: str) -> "RunSpec":
        """Return this spec, changed to run one macro.

        Starting a macro allows the call to it. Its code becomes the run's instructions, so the
        prompt injection check counts the values in it as the user's own words.
        """
        call = ProposedCall("macro", f"{MACRO_SERVER}__{macro}", arguments)
        caller = replace(self.caller, allow=(call.tool, *self.caller.allow))
        return replace(self, caller=caller, kind="macro", call=call, instructions=code)


class StoredRunSpec(Struct, frozen=True, kw_only=True):
    """The stored form of a `RunSpec`, with the folder, config and model that it began with."""

    version: Literal[1] = 1
    spec: RunSpec = field(name="brief")  # its key in the stored format
    folder: str
    config: str | None  # the file named by `--config`
    digest: str  # of the config
    model: str


class RunDependencies(Struct, frozen=True):
    """The services that the host gives to every run."""

    store: Store
    config: Callable[[], Config]  # the current one, as it may be reloaded
    models: Callable[[ModelConfig], Awaitable[Model]]
    hub_for: Callable[[Caller], AbstractAsyncContextManager[Hub]]


def stored_spec(record: RunRecord) -> StoredRunSpec:
    """Decode the spec in a run's record."""
    try:
        return msgspec.convert(record.spec, StoredRunSpec)
    except msgspec.ValidationError as error:
        raise VagusError(
            f"Run {record.id} cannot be reopened ({error}). If a newer Vagus began it, upgrade."
        ) from error
