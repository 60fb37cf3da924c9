"""The slash commands. Each is a function, and the first line of its docstring is its help."""

import shlex
import sys
from collections.abc import Awaitable, Callable

from vagus.agent.state import UNDO
from vagus.cli.chat.session import ChatSession
from vagus.cli.common import report_server_problems
from vagus.cli.output import escape_controls, note, print_result, print_table, styled
from vagus.cli.results import change_lines
from vagus.cli.tools import declared_arguments, print_prompts, print_resources, print_tools
from vagus.cli.user_input import ask, can_ask, confirm
from vagus.errors import ConfigError
from vagus.hub.filtered import is_hidden
from vagus.protocol.result import Json
from vagus.runs.attachments import attach_file
from vagus.runs.turns import Prompt, TurnRequest

_EXTRA_HELP = (
    ("@FILE, @URI", "Pin it from inside a message, or attach a picture or a document."),
    ("!COMMAND", "Run it in your shell. The model sees the output with your next message."),
    ("/SERVER__PROMPT", "Use a server's prompt. Give its arguments as KEY=VALUE."),
    ("Alt-Enter, \\", "Begin a new line in the same message."),
    ("Typing", "While the agent works, the model reads your line at its next step."),
    ("Esc, Ctrl-C", "Stop the reply or the call, and keep the conversation."),
)


async def execute(session: ChatSession, line: str) -> None:
    """Run a slash command, or else the server's prompt of that name."""
    name, rest = [*line[1:].split(maxsplit=1), ""][:2]
    if command := COMMANDS.get(_ALIASES.get(name, name)):
        await command(session, rest)
        return
    prompts = await session.host.hub.prompts(session.caller)
    matches = [each for each in prompts if each["name"] == name]
    matches = matches or [each for each in prompts if each["name"].endswith(f"__{name}")]
    if len(matches) != 1:
        raise ConfigError(f"There is no command /{name}. /help and /prompts list what there is.")
    prompt = Prompt(matches[0]["name"], await _prompt_arguments(matches[0], rest))
    await session.send(TurnRequest(prompt=prompt))


async def _prompt_arguments(prompt: Json, text: str) -> dict[str, str]:
    """Match words to a prompt's arguments by name, then by position. Ask for missing ones."""
    declared = {str(each.get("name")): each for each in declared_arguments(prompt)}
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape, lexer.quotes = True, "", "", '"'
    try:
        words = list(lexer)
    except ValueError as error:
        raise ConfigError(f"{error}.") from None
    named = [word for word in words if "=" in word and word.partition("=")[0] in declared]
    values = dict(word.split("=", 1) for word in named)
    positional = [word for word in words if word not in named]
    unfilled = [name for name in declared if name not in values]
    if positional and not unfilled:
        raise ConfigError(
            f'/{prompt["name"]} has no place for "{positional[0]}". Quote a long value.'
        )
    for name in unfilled:
        if positional:  # the last one takes all that is left
            values[name] = " ".join(positional) if name == unfilled[-1] else positional.pop(0)
        elif declared[name].get("required"):
            if not (value := can_ask() and await ask(escape_controls(f"{name}: "))):
                raise ConfigError(f"/{prompt['name']} needs {name}=VALUE.")
            values[name] = value
    return values


async def _help(session: ChatSession, _: str) -> None:
    """List the commands and keys."""
    print_table([*((f"/{name}", help_text(name)) for name in COMMANDS), *_EXTRA_HELP])


async def _tools(session: ChatSession, text: str) -> None:
    """List the tools, or the best for some words."""
    hub = session.host.hub
    found = await (hub.search(session.caller, text, 10) if text else hub.tools(session.caller))
    print_tools([tool for tool in found if not is_hidden(tool)])
    report_server_problems(session.host)


async def _servers(session: ChatSession, _: str) -> None:
    """Show the state of each server."""
    host = session.host
    tools = [entry.primitive.server for entry in (await host.catalog.load()).tools.values()]
    rows = [(name, "wrong entry", "", cause) for name, cause in host.config.broken.items()]
    for name in host.config.servers:
        health = host.catalog.sources[name].health()
        detail = host.config.secrets.mask(health.failure or health.revision or "")
        rows.append((name, health.state, f"{tools.count(name)} tools", detail))
    print_table(rows or [("There are no servers. Add one: vagus add",)])


async def _resources(session: ChatSession, _: str) -> None:
    """List the resources."""
    hub = session.host.hub
    print_resources(await hub.resources(session.caller) + await hub.templates(session.caller))


async def _prompts(session: ChatSession, _: str) -> None:
    """List the servers' prompts."""
    print_prompts(await session.host.hub.prompts(session.caller))


async def _reload(session: ChatSession, name: str) -> None:
    """Read the config again, and restart failed servers, or the one named."""
    host = session.host
    await host.reload()
    if name and name not in host.config.servers:
        raise ConfigError(f'There is no server "{name}". /servers lists them.')
    for server in [name] if name else host.config.servers:
        if name or host.catalog.sources[server].health().state == "failed":
            host.tenants.restart(server)
    await _servers(session, "")


async def _pin(session: ChatSession, target: str) -> None:
    """Keep a file or a resource in view, or list those that are."""
    if target:
        await (await session.run()).pin(target.removeprefix("@").strip('"'))
    note("\n".join(f"Pinned {each}" for each in session.pins) or "Nothing is pinned.")


async def _unpin(session: ChatSession, target: str) -> None:
    """Take a file or a resource out of view."""
    await (await session.run()).unpin(target.removeprefix("@").strip('"'))
    await _pin(session, "")


async def _attach(session: ChatSession, name: str) -> None:
    """Send a picture, a text or a document with your next message."""
    if not (name := name.removeprefix("@").strip("\"'")):
        raise ConfigError("Name a file: /attach FILE")
    session.attach(await attach_file(name))
    note(f"{name} goes with your next message.")


async def _model(session: ChatSession, name: str) -> None:
    """Show the model, or switch to another."""
    if name:
        await session.switch_model(name)
    note(f"The model is {session.model_name}.")


async def _context(session: ChatSession, _: str) -> None:
    """Show the tokens of the next request by part, and what has been spent."""
    run = await session.run()
    parts = await run.context_sizes()
    limit = parts.pop("limit")
    parts["total"] = sum(parts.values())
    for part, count in parts.items():
        print_result(f"{part:12}{count:10,}{count / limit:6.0%}")
    usage = run.state.usage
    cost = "" if usage.cost is None else f", ${usage.cost:.4f}"
    note(
        f"Estimated, of a limit of {limit:,} tokens. So far: {usage.requests} requests, "
        f"{usage.input_tokens:,} tokens in ({usage.cached_tokens:,} cached), "
        f"{usage.output_tokens:,} out{cost}."
    )


async def _compact(session: ChatSession, focus: str) -> None:
    """Replace the conversation by a summary. Add words to say what it must keep."""
    if session.has_turns:
        run = await session.run()
        before = (await run.context_sizes())["history"]
        note("Summarizing…")
        if await run.compact(focus):
            after = (await run.context_sizes())["history"]
            note(f"The history went from about {before:,} tokens to {after:,}.")
            return
    note("There is too little to summarize.")


async def _diff(session: ChatSession, text: str) -> None:
    """Show this conversation's changes to files, or to those whose path has this text."""
    calls = (await session.run()).state.sent if session.has_turns else []
    results = [each.result for each in calls if not (each.undone or UNDO in each.id)]
    changes = [change for each in results if each for change in each.changes]
    changes = sorted((each for each in changes if text in each["path"]), key=lambda c: c["path"])
    for line, style in change_lines(changes):
        print(styled(line, style, sys.stdout))
    if not changes:
        note(f"No bundled tool has changed {'such a' if text else 'a'} file.")


async def _retry(session: ChatSession, _: str) -> None:
    """Continue a turn that was cancelled, paused or failed."""
    if not session.has_turns:
        raise ConfigError("There is no turn to go on with yet.")
    await session.send(TurnRequest())


async def _undo(session: ChatSession, _: str) -> None:
    """Undo the calls of this whole conversation, after a preview."""
    if not session.has_turns:
        raise ConfigError("There is nothing to undo yet.")
    if await _agrees_to_preview(session, None):
        await session.send(TurnRequest(undo=True))


async def _rewind(session: ChatSession, number: str) -> None:
    """Take the conversation and the files back to before a turn, after a preview."""
    turns = list((await session.run()).state.turn_starts) if session.has_turns else []
    if not turns:
        raise ConfigError("There is no turn to rewind to.")
    if not number:
        print_table([(str(n), turn.text[:200]) for n, turn in enumerate(turns, 1)])
        if not session.interactive:
            return
        if not (number := (await ask("Rewind to before turn: ") or "").strip()):
            return
    if not (number.isdecimal() and len(number) < 10):
        raise ConfigError(f"Give the number of a turn, from 1 to {len(turns)}.")
    if await _agrees_to_preview(session, int(number)):
        await session.send(TurnRequest(rewind=int(number)))
        session.screen.suggest(turns[int(number) - 1].text)


async def _agrees_to_preview(session: ChatSession, turn: int | None) -> bool:
    """Show what an undo or a rewind would do, and ask. A script's command is its agreement."""
    if not session.interactive:
        return True
    preview = await session.host.runs.preview_undo((await session.run()).id, turn)
    print_result(str(preview))
    return bool(preview) and await confirm("Go ahead?")


async def _new(session: ChatSession, _: str) -> None:
    """Begin a new conversation."""
    await session.close()
    note("A new conversation begins.")


async def _exit(session: ChatSession, _: str) -> None:
    """Leave. `vagus chat --continue` comes back."""
    session.ended = True


COMMANDS: dict[str, Callable[[ChatSession, str], Awaitable[None]]] = {
    command.__name__.lstrip("_"): command
    for command in (
        *(_help, _tools, _servers, _resources, _prompts, _reload),
        *(_pin, _unpin, _attach, _model, _context, _compact),
        *(_diff, _retry, _undo, _rewind, _new, _exit),
    )
}
_ALIASES = {"quit": "exit", "clear": "new"}


def help_text(name: str) -> str:
    """Return a command's line in `/help`."""
    return COMMANDS[name].__doc__ or ""
