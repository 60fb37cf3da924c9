"""`vagus chat`: which conversation, with which config."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from vagus.agent.spec import stored_spec
from vagus.cli.chat.session import ChatSession
from vagus.cli.common import ConfigFile, ModelName, ProfileName, open_host
from vagus.cli.resume import host_of
from vagus.cli.run import Allowed, MaxSteps, PinTargets, Yes
from vagus.cli.store import open_store
from vagus.errors import ConfigError
from vagus.runs.conversation import RunOptions
from vagus.store.journal import RunRecord

RECENT_CHATS = 200


async def chat(
    run: Annotated[str | None, Parameter(help="An earlier chat or run to continue.")] = None,
    /,
    *,
    latest: Annotated[
        bool, Parameter(name=("--continue", "-c"), help="Continue this folder's last chat.")
    ] = False,
    pin: PinTargets = (),
    allow: Allowed = (),
    yes: Yes = False,
    max_steps: MaxSteps = None,
    model: ModelName = None,
    profile: ProfileName = None,
    config: ConfigFile = None,
) -> int:
    earlier = await _earlier(run, config) if run or latest else None
    opening = host_of(earlier, config) if earlier else open_host(config, model=model, watch=True)
    async with opening as host:
        options = RunOptions(allow=allow, yes=yes, max_steps=max_steps, profile=profile)
        session = ChatSession(host, replace(host.spec(**options), kind="chat", model=model))
        try:
            if earlier:
                await session.take_up(await host.reopen(earlier.id, **options))
            for target in pin:
                await (await session.run()).pin(target)
            return await session.converse()
        finally:
            await session.close()


async def _earlier(run_id: str | None, config: Path | None) -> RunRecord:
    """That run, or else this folder's last chat."""
    async with open_store(config) as store:
        if run_id:
            return await store.journal.find(run_id)
        for record in await store.journal.runs(caller="user", kind="chat", limit=RECENT_CHATS):
            if record.title and stored_spec(record).folder == str(Path.cwd()):
                return record
    raise ConfigError("This folder has no earlier chat. `vagus runs` lists those of every folder.")
