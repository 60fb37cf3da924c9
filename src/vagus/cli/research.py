"""`vagus research`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from vagus.cli.attending import JsonLines, Terminal, exit_status
from vagus.cli.frame import ConfigFile, ModelName, ProfileName
from vagus.cli.output import warn
from vagus.cli.run import Allowed, Events, MaxSteps, Yes, read_task
from vagus.config.servers import Builtin, ServerConfig
from vagus.errors import ConfigError

if TYPE_CHECKING:
    from vagus.host import Host

MAX_ROUNDS = 10
STEPS_FOR_EACH_QUESTION = 8


async def research(
    question: Annotated[str, Parameter(help="What to find out, or - to read it from stdin.")],
    /,
    *,
    rounds: Annotated[int, Parameter(help="How often to search, at most. By default 3.")] = 3,
    allow: Allowed = (),
    yes: Yes = False,
    max_steps: MaxSteps = None,
    model: ModelName = None,
    profile: ProfileName = None,
    json: Events = False,
    config: ConfigFile = None,
) -> int:
    from vagus.agent.brief import Brief
    from vagus.guard.caller import Caller

    question = read_task(question)
    if not 1 <= rounds <= MAX_ROUNDS or (max_steps is not None and max_steps < 1):
        raise ConfigError(f"--rounds must be from 1 to {MAX_ROUNDS}, and --max-steps at least 1.")
    async with research_host(config, model) as host:
        brief = Brief(
            caller=Caller(route="agent", allow=allow),
            kind="research",
            profile=profile or ("research" if "research" in host.config.profiles else None),
            max_steps=max_steps,
            max_steps_each=STEPS_FOR_EACH_QUESTION,
            yes=yes,
            plan=True,
            rounds=rounds,
        )
        run = await host.agent.start(brief)
        try:
            return exit_status(await run.turn(question, JsonLines() if json else Terminal()))
        finally:
            await run.close()


def research_host(config: Path | None, model: str | None) -> "Host":
    """It searches what `vagus index` has indexed, even with no `knowledge` server in the config."""
    from vagus.agent.research.inquiry import knowledge_server
    from vagus.host import Host

    host = Host(config, model=model, report=warn)
    if knowledge_server(host.config) is None:
        plain = ServerConfig(
            name="knowledge", endpoint=Builtin(name="knowledge", cwd=str(Path.cwd()))
        )
        host.config = replace(host.config, servers={plain.name: plain} | host.config.servers)
    return host
