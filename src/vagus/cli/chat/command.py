"""The `vagus chat` command, and its loop that reads and handles one line at a time."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
from msgspec.structs import replace

from vagus.agent.spec import stored_spec
from vagus.cli import early_prompt
from vagus.cli.chat import shell, slash
from vagus.cli.chat.session import ChatSession, is_command
from vagus.cli.common import (
    AllowGlobs,
    AssumeYes,
    ConfigFile,
    MaxSteps,
    ModelName,
    PinTargets,
    ProfileName,
    open_host,
)
from vagus.cli.frontend import exit_status
from vagus.cli.output import note, warn
from vagus.cli.resume import host_for_run
from vagus.cli.run import MAX_TASK_CHARACTERS, read_attachments
from vagus.cli.setup.offer import offer_setup
from vagus.cli.signals import on_interrupt
from vagus.cli.store import open_store
from vagus.cli.user_input import piped_lines
from vagus.errors import ConfigError, VagusError
from vagus.runs.conversation import RunOptions
from vagus.store.journal import RunRecord

RECENT_CHATS = 200


async def chat(
    run: Annotated[str | None, Parameter(help="An earlier chat or run to continue.")] = None,
    /,
    *,
    latest: Annotated[
        bool, Parameter(name=("--continue", "-c"), help="Continue this folder's last chat.")
    ] = False,
    attach: Annotated[
        tuple[str, ...], Parameter(help="Send this file with the first message. May be repeated.")
    ] = (),
    pin: PinTargets = (),
    allow: AllowGlobs = (),
    yes: AssumeYes = False,
    max_steps: MaxSteps = None,
    model: ModelName = None,
    profile: ProfileName = None,
    config: ConfigFile = None,
) -> int:
    if "-" in attach:
        raise ConfigError("A chat reads its messages from stdin, so it cannot attach it too.")
    attached = await read_attachments(attach)
    earlier = await _find_earlier_run(run, config) if run or latest else None
    if not (earlier or config or model):
        await offer_setup()
    new_host = (
        host_for_run(earlier, config) if earlier else open_host(config, model=model, watch=True)
    )
    async with new_host as host:
        options = RunOptions(allow=allow, yes=yes, max_steps=max_steps, profile=profile)
        session = ChatSession(host, replace(host.run_spec(**options), kind="chat", model=model))
        try:
            if earlier:
                early_prompt.erase()
                await session.continue_run(host.reopen(earlier.id, **options))
            for each in attached:
                session.attach(each)
            for target in pin:
                await (await session.run()).pin(target)
            return await (_read_terminal if session.interactive else _read_stdin)(session)
        finally:
            await session.close()


async def _read_terminal(session: ChatSession) -> int:
    from vagus.cli.chat.editor import LineEditor

    editor = LineEditor(session)
    session.screen = editor.screen
    note(f"Vagus on {session.model_name}. /help lists the commands; Ctrl-D leaves.")
    prefetch = asyncio.create_task(session.host.hub.tools(session.caller))
    try:
        while not session.ended and (line := await editor.read()) is not None:
            await _run_interruptible(_handle_line(session, line))
            while session.backlog and not session.ended:
                note(f"\n> {(line := session.backlog.popleft())}", "bold")
                await _run_interruptible(_handle_line(session, line))
    finally:
        prefetch.cancel()
        await asyncio.gather(prefetch, return_exceptions=True)
    if session.has_turns:
        note(f"To continue: vagus chat {(await session.run()).id}")
    return 0


async def _read_stdin(session: ChatSession) -> int:
    """Handle each line of stdin. Stop at a pause, as the next line is not the approval's answer."""
    async for line in piped_lines(MAX_TASK_CHARACTERS):
        await _handle_line(session, line)
        if session.ended or (session.last_turn and session.last_turn.status == "paused"):
            break
    return exit_status(session.last_turn) if session.last_turn else 0


async def _handle_line(session: ChatSession, line: str) -> None:
    try:
        if is_command(line):
            await slash.execute(session, line.strip())
        elif line.startswith("!") and session.interactive:  # piped lines may be anyone's text
            await shell.run_command(session, line[1:].strip())
        elif line.strip():
            await session.say(line)
    except VagusError as error:
        warn(str(error))


async def _run_interruptible(work: Coroutine[Any, Any, None]) -> None:
    """Await the work, letting Ctrl-C cancel it without ending the chat."""
    task = asyncio.create_task(work)
    with on_interrupt(task.cancel):
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


async def _find_earlier_run(run_id: str | None, config: Path | None) -> RunRecord:
    """Return the run with this id or, with no id, this folder's last chat."""
    async with open_store(config) as store:
        if run_id:
            return await store.journal.find(run_id)
        for record in await store.journal.runs(caller="user", kind="chat", limit=RECENT_CHATS):
            if record.title and stored_spec(record).folder == str(Path.cwd()):
                return record
    raise ConfigError("This folder has no earlier chat. `vagus runs` lists those of every folder.")
