"""The options that several commands share, and the functions that create their `Host`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from vagus.cli.output import warn
from vagus.errors import ConfigError

if TYPE_CHECKING:
    from vagus.config.settings import Config
    from vagus.host import Host

ConfigFile = Annotated[Path | None, Parameter(help="Read this config file and no other.")]
AsJson = Annotated[bool, Parameter(help="Print JSON.")]
ModelName = Annotated[str | None, Parameter(help='A model, such as "anthropic:NAME" or "local".')]
ProfileName = Annotated[str | None, Parameter(help="A profile from the config.")]
RunId = Annotated[str, Parameter(name="RUN", help="A run's id, or the start of it.")]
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


def open_host(
    config: Path | None,
    *,
    model: str | None = None,
    watch: bool = False,
    bundled: bool = True,
    adapt: Callable[["Config"], "Config"] = lambda config: config,
) -> "Host":
    """Create a host for a user at a terminal, who sees its warnings and can log in."""
    from vagus.cli.browser import redirect_handler
    from vagus.host import Host

    return Host(
        config,
        model=model,
        watch=watch,
        bundled=bundled,
        adapt=adapt,
        report=warn,
        visit=redirect_handler(),
    )


def service_host(config: Path | None, *, console: bool = False) -> "Host":
    """Create a host for `serve` or `worker`, which logs and offers only the configured servers.

    With `console`, the user at this machine also has the default servers, as in `vagus chat`.
    """
    from vagus.config.loading import reserve_default_servers
    from vagus.host import Host
    from vagus.server.logs import start_logging

    log = start_logging()
    host = Host(config, watch=True, bundled=console, adapt=reserve_default_servers)
    log.secrets = host.config.secrets
    return host


def report_server_problems(host: "Host") -> None:
    """Warn about servers that are missing from the last listing, or whose tools have changed."""
    for message in host.problems():
        warn(message)


def parse_pairs(words: Sequence[str]) -> dict[str, str]:
    """Parse `KEY=VALUE` words into a mapping."""
    if wrong := [word for word in words if "=" not in word[1:]]:
        raise ConfigError(f'"{wrong[0]}" is not KEY=VALUE.')
    return dict(word.split("=", 1) for word in words)
