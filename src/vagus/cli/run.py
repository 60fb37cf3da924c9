"""`vagus run`."""

import sys
from typing import Annotated

from cyclopts import Parameter

from vagus.cli.attending import JsonLines, Terminal, exit_status
from vagus.cli.frame import ConfigFile, ModelName, ProfileName, open_host
from vagus.errors import ConfigError

MAX_TASK_CHARACTERS = 4_000_000

Pins = Annotated[
    tuple[str, ...], Parameter(help="Keep this file or resource URI in view. May be repeated.")
]
Allowed = Annotated[
    tuple[str, ...], Parameter(help="Allow the tools that match this glob. May be repeated.")
]
Yes = Annotated[bool, Parameter(help="Say yes to every question that a rule or the default asks.")]
Events = Annotated[bool, Parameter(help="Print each event as a line of JSON.")]
MaxSteps = Annotated[int | None, Parameter(help="Stop after this many requests to the model.")]


async def run(
    task: Annotated[
        str, Parameter(help="What to do, or - to read it from stdin.", allow_leading_hyphen=True)
    ],
    /,
    *,
    pin: Pins = (),
    allow: Allowed = (),
    yes: Yes = False,
    plan: Annotated[bool, Parameter(help="Split the task into steps for sub-agents.")] = False,
    detach: Annotated[bool, Parameter(help="Hand it to the workers, and print its id.")] = False,
    max_steps: MaxSteps = None,
    model: ModelName = None,
    profile: ProfileName = None,
    json: Events = False,
    config: ConfigFile = None,
) -> int:
    from vagus.api.conversation import RunOptions

    task = read_task(task)
    async with open_host(config, model=model, watch=True) as host:
        options = RunOptions(
            pins=pin, allow=allow, yes=yes, plan=plan, max_steps=max_steps, profile=profile
        )
        if detach:
            from vagus.cli.detached import start

            return await start(host, task, options, json=json)
        started = await host.start(**options)
        try:
            finished = await started.turn(task, JsonLines() if json else Terminal())
        finally:
            await started.close()
    return exit_status(finished)


def read_task(task: str) -> str:
    if task == "-":
        task = sys.stdin.read(MAX_TASK_CHARACTERS + 1)
    elif task.startswith("--") and " " not in task:
        raise ConfigError(f'Unknown option: "{task}". See: vagus run --help')
    if len(task) > MAX_TASK_CHARACTERS:
        raise ConfigError(f"The task is over {MAX_TASK_CHARACTERS:,} characters. Use --pin FILE.")
    if not task.strip():
        raise ConfigError("The task is empty. Say what to do.")
    return task.encode(errors="replace").decode()
