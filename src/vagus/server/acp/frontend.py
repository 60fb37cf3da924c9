"""The front end of a run that an editor shows."""

import asyncio
from contextlib import suppress
from pathlib import Path

from acp import Client, RequestError, schema
from msgspec.structs import replace

from vagus import events
from vagus.agent.frontend import Frontend
from vagus.events import Answer, ApprovalRequired
from vagus.guard.grants import describe
from vagus.protocol.content import format_json
from vagus.protocol.result import Json
from vagus.server.acp import updates


class EditorFrontend(Frontend):
    """Sends one session's updates to the editor in order, and asks it for approvals."""

    def __init__(self, editor: Client, session_id: str, folder: Path) -> None:
        self._editor = editor
        self._session_id = session_id
        self._folder = folder
        self._outbox: asyncio.Queue[updates.Update] = asyncio.Queue()
        self._unfinished: set[str] = set()  # calls that the editor shows as under way

    def show(self, event: events.Event) -> None:
        match event:
            case events.ToolCall():
                self._unfinished.add(event.id)
            case events.ToolResult(status="interrupted"):
                return  # it was shown as failed when its turn ended
            case events.ToolResult():
                self._unfinished.discard(event.id)
            case events.RunFinished():
                while self._unfinished:
                    call = self._unfinished.pop()
                    self.post(schema.ToolCallProgress(tool_call_id=call, status="failed"))
        self.post(updates.update_for(event))

    def post(self, update: updates.Update | None) -> None:
        if update:
            self._outbox.put_nowait(update)

    async def send_updates(self) -> None:
        """Send what is posted, until cancelled."""
        while True:
            update = await self._outbox.get()
            try:
                with suppress(ConnectionError):  # the editor has gone, which ends the session
                    await self._editor.session_update(session_id=self._session_id, update=update)
            finally:
                self._outbox.task_done()

    async def flush(self) -> None:
        await self._outbox.join()

    async def approve(self, approval: ApprovalRequired) -> Answer | None:
        await self.flush()
        choices = self._choices(approval)
        call = schema.ToolCallUpdate(
            tool_call_id=approval.id,
            title=updates.title_of(approval.tool, approval.arguments),
            kind=updates.kind_of(approval.tool),
            raw_input=approval.arguments,
            content=[
                *updates.diffs(approval.changes),
                updates.literal(f"{format_json(approval.arguments)}\n\n{approval.reason}"),
            ],
        )
        try:
            response = await self._editor.request_permission(
                session_id=self._session_id, tool_call=call, options=[each for each, _ in choices]
            )
        except (RequestError, ConnectionError, ValueError) as error:
            return Answer(False, reason=f"The editor could not ask the user: {error}", by="editor")
        if not isinstance(response.outcome, schema.AllowedOutcome):
            return None  # the user cancelled the turn
        answers = {option.option_id: answer for option, answer in choices}
        return answers.get(response.outcome.option_id, Answer(False))

    async def elicit(self, server: str, request: Json) -> Json:
        self.show(events.Notice(f'Server "{server}" asked for input, which an editor cannot give.'))
        return await super().elicit(server, request)

    def _choices(self, approval: ApprovalRequired) -> list[tuple[schema.PermissionOption, Answer]]:
        option = schema.PermissionOption
        choices = [(option(option_id="allow", name="Allow", kind="allow_once"), Answer(True))]
        if offer := approval.offer:
            scopes = {"this session": offer, "this project": replace(offer, scope="project")}
            for place, grant in list(scopes.items())[: 1 if approval.firm else None]:
                name = f"Allow {describe(grant, self._folder)} in {place}"
                lasting = option(option_id=grant.scope, name=name, kind="allow_always")
                choices.append((lasting, Answer(True, grant=grant)))
        return [
            *choices,
            (option(option_id="deny", name="Deny", kind="reject_once"), Answer(False)),
        ]
