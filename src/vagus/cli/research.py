"""`vagus research`: answer a question from sources, with checked citations."""

from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from vagus.cli.common import (
    AllowGlobs,
    AsJsonEvents,
    AssumeYes,
    ConfigFile,
    MaxSteps,
    ModelName,
    ProfileName,
    open_host,
)
from vagus.cli.knowledge import with_knowledge
from vagus.cli.run import read_task, run_here
from vagus.errors import ConfigError

MAX_ROUNDS = 10
STEPS_FOR_EACH_QUESTION = 8


async def research(
    question: Annotated[str, Parameter(help="What to find out, or - to read it from stdin.")],
    /,
    *,
    rounds: Annotated[int, Parameter(help="How often to search, at most. By default 3.")] = 3,
    allow: AllowGlobs = (),
    yes: AssumeYes = False,
    max_steps: MaxSteps = None,
    model: ModelName = None,
    profile: ProfileName = None,
    json: AsJsonEvents = False,
    config: ConfigFile = None,
) -> int:
    question = await read_task(question)
    if not 1 <= rounds <= MAX_ROUNDS:
        raise ConfigError(f"--rounds must be from 1 to {MAX_ROUNDS}.")
    async with open_host(config, model=model, watch=True, adapt=with_knowledge) as host:
        profile = profile or ("research" if "research" in host.config.profiles else None)
        spec = replace(
            host.run_spec(allow=allow, yes=yes, plan=True, max_steps=max_steps, profile=profile),
            kind="research",
            max_steps_each=STEPS_FOR_EACH_QUESTION,
            rounds=rounds,
        )
        return await run_here(host, spec, question, json=json)
