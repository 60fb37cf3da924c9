"""The terminal's front ends for a run. The answer goes to stdout, and all else to stderr."""

import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import msgspec

from vagus import events
from vagus.agent.frontend import Frontend
from vagus.agent.plans import todo_list
from vagus.cli.output import escape_controls, note, print_json, print_result, truncate, warn
from vagus.cli.results import StyledLine, result_lines
from vagus.cli.user_input import can_ask
from vagus.errors import ConfigError
from vagus.protocol.result import Json

_EXIT_STATUS = {"done": 0, "failed": 1, "paused": 3}


def exit_status(finished: events.RunFinished) -> int:
    """Return the command's exit status for the way that a turn ended."""
    return ConfigError.exit_status if finished.cause == "config" else _EXIT_STATUS[finished.status]


class PromptingFrontend(Frontend):
    """A front end that asks for approvals and elicitations at the terminal, if there is one."""

    async def approve(self, approval: events.ApprovalRequired) -> events.Answer | None:
        if not can_ask():
            return None
        from vagus.cli.approval import ask_approval

        async with self._prompting():
            return await ask_approval(approval)

    async def elicit(self, server: str, request: Json) -> Json:
        if not can_ask():
            warn(f'server "{server}" asked for input, and there is no terminal to ask on.')
            return {"action": "cancel"}
        from vagus.cli.elicitation import ask_elicitation

        async with self._prompting():
            return await ask_elicitation(server, request)

    @asynccontextmanager
    async def _prompting(self) -> AsyncIterator[None]:
        """Wrap each prompt, so that a subclass can suspend its output meanwhile."""
        yield


class JsonFrontend(PromptingFrontend):
    """The front end for `--json`, which prints each event as a line of JSON."""

    def show(self, event: events.Event) -> None:
        print_json(event)
        if isinstance(event, events.Notice):
            warn(event.message)
        elif isinstance(event, events.RunFinished) and event.reason:
            warn(event.reason)


class TerminalFrontend(PromptingFrontend):
    """The front end that prints a run as plain lines of text."""

    def __init__(self, *, json_answer: bool = False) -> None:
        self._json_answer = json_answer  # stdout must get valid JSON, and nothing else
        self._diff_shown: set[str] = set()  # the calls whose approval showed their changes
        self._streaming = False  # a reply is on the screen, with its line still open
        self._streamed = ""  # the last reply, if it was shown as it came
        self._plan_lines: set[tuple[str, int, str]] = set()
        self._deferred: list[events.Event] | None = None

    def show(self, event: events.Event) -> None:
        if self._deferred is None:
            self._draw(event)
        elif not isinstance(event, events.Progress):
            self._deferred.append(event)

    @asynccontextmanager
    async def listening(self, on_line: Callable[[str], None]) -> AsyncIterator[None]:
        """Pass on each line that the user types during the block. Only the chat's screen can."""
        yield

    def suggest(self, message: str) -> None:
        """Put a message in the next prompt, for the user to edit. Only the chat's screen can."""

    async def approve(self, approval: events.ApprovalRequired) -> events.Answer | None:
        answer = await super().approve(approval)
        if answer and answer.arguments is None and approval.changes:
            self._diff_shown.add(approval.id)
        return answer

    def _result_lines(self, result: events.ToolResult) -> list[StyledLine]:
        return result_lines(result, diffs=result.id not in self._diff_shown)

    @asynccontextmanager
    async def _prompting(self) -> AsyncIterator[None]:
        """Defer events during a prompt, so that other calls' output cannot interrupt it."""
        deferred: list[events.Event] = []
        self._deferred = deferred
        try:
            yield
        finally:
            self._deferred = None
            for event in deferred:
                self._draw(event)

    def _draw(self, event: events.Event) -> None:
        if isinstance(event, events.Text):
            if not event.step:
                self._stream(event.delta)
            return
        was_streaming, self._streaming = self._streaming, False
        if was_streaming:
            print(flush=True)
        match event:
            case events.Reply(step=""):
                self._streamed = event.text if was_streaming else ""
                if event.calls and event.text.strip() and not was_streaming:
                    note(event.text.strip())
            case events.ToolCall():
                note(truncate(f"→ {format_call(event)}"), "cyan")
            case events.Progress():
                note(truncate(f"  {_step_prefix(event)}{format_progress(event)}"))
            case events.ToolResult():
                start = f"  {'✗' if event.is_error else '✓'} {_step_prefix(event)}"
                for text, style in self._result_lines(event):
                    note(start + text if event.is_error else truncate(start + text), style)
                    start = "    "
            case events.Plan():
                self._show_plan(event)
            case events.Notice():
                warn(event.message)
            case events.RunFinished():
                self._finish(event)

    def _stream(self, delta: str) -> None:
        """Print a piece of a reply, if stdout is a terminal.

        A pipe must get only the answer, and this reply may turn out not to be the answer.
        """
        if sys.stdout.isatty() and not self._json_answer:
            self._streaming = True
            print(escape_controls(delta), end="", flush=True)

    def _show_plan(self, plan: events.Plan) -> None:
        """Print all of a new plan, or only the changed steps of one that was printed before."""
        for line in todo_list(plan).splitlines():
            if (plan.id, plan.version, line) not in self._plan_lines:
                self._plan_lines.add((plan.id, plan.version, line))
                note(line, "bold")

    def _finish(self, finished: events.RunFinished) -> None:
        if finished.answer and self._json_answer:
            try:
                print_json(msgspec.Raw(msgspec.json.format(finished.answer, indent=0)))
            except msgspec.DecodeError:  # the report of an undo that was resumed
                print_result(finished.answer)
        elif finished.answer and finished.answer.strip() != self._streamed.strip():
            print_result(finished.answer)
        if finished.status == "failed":
            warn(finished.reason)
        elif finished.status == "paused":
            warn(finished.reason)
            answer = " --approve (or --deny)" if finished.cause == "question" else ""
            note(f"To go on: vagus resume {finished.run_id}{answer}", "bold")


def frontend_for(*, json: bool, json_answer: bool = False) -> Frontend:
    return JsonFrontend() if json else TerminalFrontend(json_answer=json_answer)


def format_call(call: events.ToolCall) -> str:
    return f"{_step_prefix(call)}{call.tool} {msgspec.json.encode(call.arguments).decode()[:1000]}"


def _step_prefix(event: events.Event) -> str:
    return f"[{event.step}] " if event.step else ""


def format_progress(event: events.Progress) -> str:
    """Return the share that is done, if it is known, and the last line of the message."""
    words = event.message.strip().rpartition("\n")[2].split()
    if event.total:
        return " ".join([f"{event.progress / event.total:.0%}", *words])
    return " ".join(words) or f"{event.progress:g}"
