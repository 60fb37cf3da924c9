"""What a run is asked to be. It is stored with the run, so that a resumed run is the same run."""

from typing import Literal

import msgspec
from msgspec import Struct

from vagus.errors import VagusError
from vagus.events import ProposedCall
from vagus.guard.caller import Caller
from vagus.protocol.result import Json
from vagus.store.journal import RunRecord


class Brief(Struct, frozen=True, kw_only=True):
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


class Setting(Struct, frozen=True, kw_only=True):
    """The stored form of a brief, with where the run began."""

    version: Literal[1] = 1
    brief: Brief
    folder: str
    config: str | None  # the file named by `--config`
    digest: str
    model: str


def setting_of(record: RunRecord) -> Setting:
    try:
        return msgspec.convert(record.brief, Setting)
    except msgspec.ValidationError as error:
        raise VagusError(
            f"Run {record.id} cannot be reopened ({error}). If a newer Vagus began it, upgrade."
        ) from error
