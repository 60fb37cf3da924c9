"""`vagus run`."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from vagus.cli.attending import attendant_for, exit_status
from vagus.cli.frame import ConfigFile, ModelName, ProfileName, open_host
from vagus.cli.piped import piped_text
from vagus.errors import ConfigError

if TYPE_CHECKING:
    from vagus.agent.brief import Brief
    from vagus.host import Host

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
    task = await read_task(task)
    async with open_host(config, model=model, watch=True) as host:
        brief = host.brief(
            pins=pin, allow=allow, yes=yes, plan=plan, max_steps=max_steps, profile=profile
        )
        if detach:
            from vagus.cli.detached import start

            return await start(host, brief, task, json=json)
        return await run_here(host, brief, task, json=json)


async def run_here(host: "Host", brief: "Brief", task: str, *, json: bool) -> int:
    """A run of one turn, and its exit status."""
    async with await host.agent.start(brief) as started:
        return exit_status(await started.turn(task, attendant_for(json=json)))


async def read_task(task: str) -> str:
    if task == "-":
        task = await piped_text(MAX_TASK_CHARACTERS)
    elif task.startswith("--") and " " not in task:
        raise ConfigError(f'Unknown option: "{task}". See: vagus run --help')
    if not task.strip():
        raise ConfigError("The task is empty. Say what to do.")
    return task.encode(errors="replace").decode()
