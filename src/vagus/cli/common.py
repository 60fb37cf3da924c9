"""What the commands share: their common options, and a host that reports what went wrong."""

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


def open_host(
    config: Path | None,
    *,
    model: str | None = None,
    watch: bool = False,
    bundled: bool = True,
    adapt: Callable[["Config"], "Config"] = lambda config: config,
) -> "Host":
    """For a person at a terminal."""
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


def service_host(config: Path | None) -> "Host":
    """For `serve` and `worker`, which write a log and have only the servers that are named."""
    from vagus.host import Host
    from vagus.server.logs import start_logging

    log = start_logging()
    host = Host(config, watch=True, bundled=False)
    log.secrets = host.config.secrets
    return host


def report_servers(host: "Host") -> None:
    """After a listing: the servers that are missing from it, and what has changed in the rest."""
    for message in host.problems():
        warn(message)


def parse_pairs(words: Sequence[str]) -> dict[str, str]:
    """`KEY=VALUE` words as a mapping."""
    if wrong := [word for word in words if "=" not in word[1:]]:
        raise ConfigError(f'"{wrong[0]}" is not KEY=VALUE.')
    return dict(word.split("=", 1) for word in words)
