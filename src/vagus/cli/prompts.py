"""`vagus prompts` and `vagus prompt`."""

from typing import Annotated

from cyclopts import Parameter

from vagus.agent.content import block_text
from vagus.cli.attending import Terminal
from vagus.cli.frame import AsJson, ConfigFile, open_host, pairs, report_servers
from vagus.cli.output import note, say, say_json, say_table
from vagus.protocol.result import Json


async def prompts(*, json: AsJson = False, config: ConfigFile = None) -> None:
    async with open_host(config) as host:
        listed = await host.prompts(fresh=True)
        report_servers(host)
    if json:
        say_json(listed)
    else:
        say_prompts(listed)


def say_prompts(listed: list[Json]) -> None:
    say_table([(each["name"], _usage(each), str(each.get("description") or "")) for each in listed])
    if not listed:
        note("No server offers prompts.")


async def prompt(
    name: Annotated[str, Parameter(help="SERVER__NAME, as `vagus prompts` lists it.")],
    /,
    *arguments: Annotated[str, Parameter(help="KEY=VALUE")],
    json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    values = pairs(arguments)
    async with open_host(config) as host:
        result = await host.direct(Terminal()).prompt(name, values)
    if json:
        say_json(result)
        return
    for message in result.get("messages") or ():
        note(f"{message.get('role')}:")
        say(block_text(message.get("content")))


def declared_arguments(definition: Json) -> list[Json]:
    return [each for each in definition.get("arguments") or () if isinstance(each, dict)]


def _usage(definition: Json) -> str:
    """A prompt's arguments, with the optional ones in brackets."""
    return " ".join(
        f"{each.get('name')}=…" if each.get("required") else f"[{each.get('name')}=…]"
        for each in declared_arguments(definition)
    )
