"""`vagus login` and `vagus logout`."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from vagus.cli.browser import open_login_page
from vagus.cli.common import ConfigFile
from vagus.cli.output import print_result
from vagus.errors import ConfigError, VagusError

if TYPE_CHECKING:
    from vagus.config.settings import Config
    from vagus.sources.login.bearer import BearerAuth

ServerName = Annotated[str, Parameter(help="A server that has a URL.")]


async def login(
    server: ServerName,
    /,
    *,
    scope: Annotated[tuple[str, ...], Parameter(help="Ask for this scope as well.")] = (),
    no_browser: Annotated[bool, Parameter(help="Only print the login page's address.")] = False,
    config: ConfigFile = None,
) -> None:
    from vagus.config.loading import load_config
    from vagus.hub.pool import source_of
    from vagus.protocol.wire.errors import NotSent

    settings = load_config(config)
    bearer = _bearer_auth(settings, server)
    source = source_of(settings.servers[server], settings)
    try:
        # The server's 401 response names its authorization server and the scopes that it wants.
        with suppress(NotSent):
            await source.listing(fresh=True)
        try:
            scopes = await bearer.log_in(partial(open_login_page, browser=not no_browser), scope)
        except NotSent as error:
            raise VagusError(settings.secrets.mask(f'server "{server}": {error}')) from error
        tools = (await source.listing(fresh=True)).tools
    finally:
        await source.close()
    granted = f" with the scopes {' '.join(scopes)}" if scopes else ""
    print_result(f'Logged in to "{server}"{granted}. Tools: {len(tools)}.')


async def logout(server: ServerName, /, *, config: ConfigFile = None) -> None:
    from vagus.config.loading import load_config

    had_login = await _bearer_auth(load_config(config), server).log_out()
    print_result(
        f'Logged out of "{server}".' if had_login else f'There is no login for "{server}".'
    )


def _bearer_auth(settings: "Config", name: str) -> "BearerAuth":
    from vagus.config.servers import Remote
    from vagus.sources.login.bearer import BearerAuth

    if name not in settings.servers:
        remote = [key for key, each in settings.servers.items() if type(each.endpoint) is Remote]
        choices = f"Those with a URL: {', '.join(remote)}." if remote else "Add one: vagus add"
        raise ConfigError(settings.broken.get(name) or f'There is no server "{name}". {choices}')
    if bearer := BearerAuth.of(settings.servers[name], settings.secrets):
        return bearer
    raise ConfigError(
        f'server "{name}" has no login: that is for an MCP server with a "url" and no '
        '"Authorization" header.'
    )
