"""`vagus tools`, `call`, `resources`, `read`, `prompts` and `prompt`."""

import base64
import sys
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter

from vagus.cli.common import (
    AsJson,
    ConfigFile,
    ProfileName,
    open_host,
    parse_pairs,
    report_server_problems,
)
from vagus.cli.frontend import TerminalFrontend
from vagus.cli.output import note, print_json, print_result, print_table
from vagus.cli.user_input import piped_text
from vagus.errors import ConfigError
from vagus.protocol.content import block_text, result_text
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
        report_server_problems(host)
    if json:
        print_json(listed)
    else:
        print_tools(listed)


def print_tools(listed: list[Json]) -> None:
    print_table([(tool["name"], _tool_summary(tool)) for tool in listed])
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
        outcome = await host.direct(TerminalFrontend()).call(tool, parsed)
        for message in host.catalog.take_notices():
            note(message, "yellow")
        result = outcome.result.json()
        text = result_text(result.get("content"), result.get("structuredContent"))
        if json:
            print_json(result)
        elif outcome.result.is_error:
            note(text or f"{tool} failed, and gave no reason.", "red")
        elif text:
            print_result(text)
    return int(outcome.result.is_error)


async def parse_arguments(arguments: str) -> Json:
    """Parse a call's arguments as a JSON object, read from stdin if they are "-"."""
    text = await piped_text(MAX_STDIN_CHARACTERS) if arguments == "-" else arguments
    try:
        return msgspec.json.decode(text, type=Json)
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"""The arguments must be one JSON object, such as '{{"path": "a.txt"}}': {error}."""
        ) from error


def _tool_summary(tool: Json) -> str:
    return str(tool.get("description") or tool.get("title") or "").strip().partition("\n")[0]


async def resources(*, json: AsJson = False, config: ConfigFile = None) -> None:
    async with open_host(config) as host:
        listed = await host.resources(fresh=True)
        report_server_problems(host)
    if json:
        print_json(listed)
    else:
        print_resources(listed)


def print_resources(listed: list[Json]) -> None:
    def row(each: Json) -> tuple[str, ...]:
        title = each.get("title") or each.get("name") or ""
        return each.get("uri") or each["uriTemplate"], str(title), str(each.get("description", ""))

    print_table([row(each) for each in listed])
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
        result = await host.direct(TerminalFrontend()).read(uri)
    if json:
        print_json(result)
        return
    for content in result.get("contents") or ():
        _write_content(content)


def _write_content(content: Any) -> None:
    """Print a resource's content. Binary data goes raw to a file or pipe, never to a terminal."""
    if isinstance(content, dict) and "blob" in content and not sys.stdout.isatty():
        sys.stdout.buffer.write(base64.b64decode(content["blob"]))
    else:
        print_result(block_text(content).removesuffix("\n"))


async def prompts(*, json: AsJson = False, config: ConfigFile = None) -> None:
    async with open_host(config) as host:
        listed = await host.prompts(fresh=True)
        report_server_problems(host)
    if json:
        print_json(listed)
    else:
        print_prompts(listed)


def print_prompts(listed: list[Json]) -> None:
    print_table(
        [(each["name"], _format_usage(each), str(each.get("description") or "")) for each in listed]
    )
    if not listed:
        note("No server offers prompts.")


async def prompt(
    name: Annotated[str, Parameter(help="SERVER__NAME, as `vagus prompts` lists it.")],
    /,
    *arguments: Annotated[str, Parameter(help="KEY=VALUE")],
    json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    values = parse_pairs(arguments)
    async with open_host(config) as host:
        result = await host.direct(TerminalFrontend()).prompt(name, values)
    if json:
        print_json(result)
        return
    for message in result.get("messages") or ():
        note(f"{message.get('role')}:")
        print_result(block_text(message.get("content")))


def declared_arguments(definition: Json) -> list[Json]:
    """Return the arguments that a prompt's definition declares, skipping malformed ones."""
    return [each for each in definition.get("arguments") or () if isinstance(each, dict)]


def _format_usage(definition: Json) -> str:
    """Format a prompt's arguments, with the optional ones in brackets."""
    return " ".join(
        f"{each.get('name')}=…" if each.get("required") else f"[{each.get('name')}=…]"
        for each in declared_arguments(definition)
    )
