"""`vagus tools` and `vagus call`."""

from typing import Annotated

import msgspec
from cyclopts import Parameter

from vagus.agent.content import result_text
from vagus.cli.attending import Terminal
from vagus.cli.frame import AsJson, ConfigFile, ProfileName, open_host, report_servers
from vagus.cli.output import note, say, say_json, say_table
from vagus.cli.piped import piped_text
from vagus.errors import ConfigError
from vagus.protocol.result import Json

MAX_STDIN_CHARACTERS = 64 * 2**20


async def tools(
    *,
    search: Annotated[str | None, Parameter(help="List the best tools for this job.")] = None,
    limit: Annotated[int, Parameter(help="How many a search lists.")] = 10,
    profile: ProfileName = None,
    json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    if limit < 1:
        raise ConfigError("--limit must be at least 1.")
    async with open_host(config) as host:
        if search is None:
            listed = await host.tools(profile=profile, fresh=True)
        else:
            listed = await host.search_tools(search, limit=limit, profile=profile)
        report_servers(host)
    if json:
        say_json(listed)
    else:
        say_tools(listed)


def say_tools(listed: list[Json]) -> None:
    say_table([(tool["name"], _summary(tool)) for tool in listed])
    if not listed:
        note("No tool was found. To add a server: vagus add")


async def call(
    tool: Annotated[str, Parameter(help="SERVER__NAME, as `vagus tools` lists it.")],
    arguments: Annotated[
        str, Parameter(help="A JSON object, or - to read it from stdin.", allow_leading_hyphen=True)
    ] = "{}",
    /,
    *,
    json: AsJson = False,
    config: ConfigFile = None,
) -> int:
    parsed = await parse_arguments(arguments)
    async with open_host(config) as host:
        outcome = await host.direct(Terminal()).call(tool, parsed)
        for message in host.catalog.take_notices():
            note(message, "yellow")
        result = outcome.result.json()
        text = result_text(result.get("content"), result.get("structuredContent"))
        if json:
            say_json(result)
        elif outcome.result.is_error:
            note(text or f"{tool} failed, and gave no reason.", "red")
        elif text:
            say(text)
    return int(outcome.result.is_error)


async def parse_arguments(arguments: str) -> Json:
    text = await piped_text(MAX_STDIN_CHARACTERS) if arguments == "-" else arguments
    try:
        return msgspec.json.decode(text, type=Json)
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"""The arguments must be one JSON object, such as '{{"path": "a.txt"}}': {error}."""
        ) from error


def _summary(tool: Json) -> str:
    return str(tool.get("description") or tool.get("title") or "").strip().partition("\n")[0]
