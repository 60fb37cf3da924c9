"""`vagus run`, and the options that it shares with the other commands that start a run."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from vagus.cli.common import ConfigFile, ModelName, ProfileName, open_host
from vagus.cli.frontend import exit_status, frontend_for
from vagus.cli.output import note, print_json, print_result
from vagus.cli.user_input import piped_text
from vagus.errors import ConfigError
from vagus.events import RunStarted
from vagus.runs.turns import TurnRequest

if TYPE_CHECKING:
    from vagus.agent.spec import RunSpec
    from vagus.host import Host

MAX_TASK_CHARACTERS = 4_000_000

PinTargets = Annotated[
    tuple[str, ...], Parameter(help="Keep this file or resource URI in view. May be repeated.")
]
AllowGlobs = Annotated[
    tuple[str, ...], Parameter(help="Allow the tools that match this glob. May be repeated.")
]
AssumeYes = Annotated[
    bool, Parameter(help="Approve every call that a rule or the default asks about.")
]
AsJsonEvents = Annotated[bool, Parameter(help="Print each event as a line of JSON.")]
MaxSteps = Annotated[int | None, Parameter(help="Stop after this many requests to the model.")]


async def run(
    task: Annotated[
        str, Parameter(help="What to do, or - to read it from stdin.", allow_leading_hyphen=True)
    ],
    /,
    *,
    pin: PinTargets = (),
    allow: AllowGlobs = (),
    yes: AssumeYes = False,
    plan: Annotated[bool, Parameter(help="Split the task into steps for sub-agents.")] = False,
    detach: Annotated[bool, Parameter(help="Hand it to the workers, and print its id.")] = False,
    max_steps: MaxSteps = None,
    model: ModelName = None,
    profile: ProfileName = None,
    json: AsJsonEvents = False,
    config: ConfigFile = None,
) -> int:
    task = await read_task(task)
    async with open_host(config, model=model, watch=True) as host:
        spec = host.run_spec(
            pins=pin, allow=allow, yes=yes, plan=plan, max_steps=max_steps, profile=profile
        )
        if detach:
            return await _detach(host, spec, task, json=json)
        return await run_here(host, spec, task, json=json)


async def run_here(host: "Host", spec: "RunSpec", task: str, *, json: bool) -> int:
    """Carry out a run of one turn in this process, and return its exit status."""
    run_id = await host.runs.start(spec)
    turn = await host.runs.send(run_id, TurnRequest(message=task), frontend_for(json=json))
    return exit_status(await turn.wait())


async def _detach(host: "Host", spec: "RunSpec", task: str, *, json: bool) -> int:
    """Hand a run to the workers, and print its id."""
    host.runs.require_workers()
    # Make file pins absolute, as a worker runs in another folder.
    pins = (str(Path(pin).absolute()) if os.path.exists(pin) else pin for pin in spec.pins)  # noqa: PTH110
    run_id = await host.runs.start(replace(spec, pins=tuple(pins)))
    await host.runs.send(run_id, TurnRequest(message=task), detach=True)
    if json:
        print_json(RunStarted(run_id))
    else:
        print_result(run_id)
        note(f"To watch it, or answer its approvals: vagus watch {run_id}")
    return 0


async def read_task(task: str) -> str:
    """Return the task, read from stdin if it is "-". Refuse an empty one or a mistyped option."""
    if task == "-":
        task = await piped_text(MAX_TASK_CHARACTERS)
    elif task.startswith("--") and " " not in task:
        raise ConfigError(f'Unknown option: "{task}". See: vagus run --help')
    if not task.strip():
        raise ConfigError("The task is empty. Say what to do.")
    return task.encode(errors="replace").decode()
