"""`vagus resources` and `vagus read`."""

import base64
import sys
from typing import Annotated, Any

from cyclopts import Parameter

from vagus.agent.content import block_text
from vagus.cli.attending import Terminal
from vagus.cli.frame import AsJson, ConfigFile, open_host, report_servers
from vagus.cli.output import note, say, say_json, say_table
from vagus.protocol.result import Json


async def resources(*, json: AsJson = False, config: ConfigFile = None) -> None:
    async with open_host(config) as host:
        listed = await host.resources(fresh=True)
        report_servers(host)
    if json:
        say_json(listed)
    else:
        say_resources(listed)


def say_resources(listed: list[Json]) -> None:
    def row(each: Json) -> tuple[str, ...]:
        title = each.get("title") or each.get("name") or ""
        return each.get("uri") or each["uriTemplate"], str(title), str(each.get("description", ""))

    say_table([row(each) for each in listed])
    if not listed:
        note("No server offers resources.")


async def read(
    uri: Annotated[str, Parameter(help="As `vagus resources` lists it, or a template filled in.")],
    /,
    *,
    json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    async with open_host(config) as host:
        result = await host.direct(Terminal()).read(uri)
    if json:
        say_json(result)
        return
    for content in result.get("contents") or ():
        _write(content)


def _write(content: Any) -> None:
    """Binary data goes to a file or a pipe as it is, and never to a terminal."""
    if isinstance(content, dict) and "blob" in content and not sys.stdout.isatty():
        sys.stdout.buffer.write(base64.b64decode(content["blob"]))
    else:
        say(block_text(content).removesuffix("\n"))
