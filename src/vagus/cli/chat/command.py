"""`vagus chat`: which conversation, with which config."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from vagus.agent.brief import setting_of
from vagus.cli.chat.session import Session
from vagus.cli.frame import ConfigFile, ModelName, ProfileName, open_host
from vagus.cli.run import Allowed, MaxSteps, Pins, Yes
from vagus.cli.runs import host_of
from vagus.cli.store import open_store
from vagus.errors import ConfigError

RECENT_CHATS = 200


async def chat(
    run: Annotated[str | None, Parameter(help="An earlier chat or run to continue.")] = None,
    /,
    *,
    latest: Annotated[
        bool, Parameter(name=("--continue", "-c"), help="Continue this folder's last chat.")
    ] = False,
    pin: Pins = (),
    allow: Allowed = (),
    yes: Yes = False,
    max_steps: MaxSteps = None,
    model: ModelName = None,
    profile: ProfileName = None,
    config: ConfigFile = None,
) -> int:
    earlier = run or (await _latest(config) if latest else None)
    if earlier and (allow or profile or max_steps):
        raise ConfigError("A continued chat keeps its own --allow, --profile and --max-steps.")
    opening = host_of(earlier, config) if earlier else open_host(config, model=model, watch=True)
    async with opening as host:
        session = Session(host, allow=allow, yes=yes, max_steps=max_steps, profile=profile)
        try:
            if earlier:
                await session.reopen(earlier, model)
            for target in pin:
                await (await session.run()).pin(target)
            return await session.converse()
        finally:
            await session.close()


async def _latest(config: Path | None) -> str:
    async with open_store(config) as store:
        for record in await store.journal.runs(caller="user", kind="chat", limit=RECENT_CHATS):
            if record.title and setting_of(record).folder == str(Path.cwd()):
                return record.id
    raise ConfigError("This folder has no earlier chat. `vagus runs` lists those of every folder.")
