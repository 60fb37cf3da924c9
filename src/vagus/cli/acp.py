"""`vagus acp`: serves the agent to an editor."""

from vagus.cli.common import AllowGlobs, AssumeYes, ConfigFile, MaxSteps, ModelName, ProfileName
from vagus.cli.output import warn


async def acp(
    *,
    allow: AllowGlobs = (),
    yes: AssumeYes = False,
    max_steps: MaxSteps = None,
    model: ModelName = None,
    profile: ProfileName = None,
    config: ConfigFile = None,
) -> None:
    from vagus.host import Host
    from vagus.runs.conversation import RunOptions
    from vagus.server.acp.agent import EditorAgent

    file = config.expanduser().absolute() if config else None  # sessions have their own folders
    await EditorAgent(
        lambda adapt: Host(file, model=model, adapt=adapt, report=warn),
        RunOptions(allow=allow, yes=yes, max_steps=max_steps, profile=profile),
    ).serve()
