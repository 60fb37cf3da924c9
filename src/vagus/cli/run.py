"""`vagus run`."""

from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from vagus.cli.common import ConfigFile, ModelName, ProfileName, open_host
from vagus.cli.frontend import exit_status, frontend_for
from vagus.cli.user_input import piped_text
from vagus.errors import ConfigError

if TYPE_CHECKING:
    from vagus.agent.spec import RunSpec
    from vagus.host import Host

MAX_TASK_CHARACTERS = 4_000_000

PinTargets = Annotated[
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
    pin: PinTargets = (),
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
        spec = host.spec(
            pins=pin, allow=allow, yes=yes, plan=plan, max_steps=max_steps, profile=profile
        )
        if detach:
            from vagus.cli.detached import start

            return await start(host, spec, task, json=json)
        return await run_here(host, spec, task, json=json)


async def run_here(host: "Host", spec: "RunSpec", task: str, *, json: bool) -> int:
    """A run of one turn, and its exit status."""
    async with await host.runs.start(spec) as started:
        return exit_status(await started.turn(task, frontend_for(json=json)))


async def read_task(task: str) -> str:
    if task == "-":
        task = await piped_text(MAX_TASK_CHARACTERS)
    elif task.startswith("--") and " " not in task:
        raise ConfigError(f'Unknown option: "{task}". See: vagus run --help')
    if not task.strip():
        raise ConfigError("The task is empty. Say what to do.")
    return task.encode(errors="replace").decode()
