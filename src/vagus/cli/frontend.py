"""The terminal as a run's attendant: the answer on stdout, and everything else on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from vagus import events
from vagus.agent.frontend import Frontend
from vagus.agent.plans import todo_list
from vagus.cli.output import clipped, escape_controls, note, say, say_json, warn
from vagus.cli.user_input import can_ask
from vagus.errors import ConfigError
from vagus.protocol.content import result_text
from vagus.protocol.result import Json

_STATUS = {"done": 0, "failed": 1, "paused": 3}


def exit_status(finished: events.RunFinished) -> int:
    return ConfigError.exit_status if finished.cause == "config" else _STATUS[finished.status]


class PromptingFrontend(Frontend):
    """Puts questions to the person at the terminal, if there is one."""

    async def approve(self, approval: events.ApprovalRequired) -> events.Answer | None:
        if not can_ask():
            return None
        from vagus.cli.approval import ask_approval

        with self._questioning():
            return await ask_approval(approval)

    async def elicit(self, server: str, request: Json) -> Json:
        if not can_ask():
            warn(f'server "{server}" had a question, and there is no terminal to ask it on.')
            return {"action": "cancel"}
        from vagus.cli.elicitation import ask_elicitation

        with self._questioning():
            return await ask_elicitation(server, request)

    @contextmanager
    def _questioning(self) -> Iterator[None]:
        yield


class JsonFrontend(PromptingFrontend):
    def show(self, event: events.Event) -> None:
        say_json(event)
        if isinstance(event, events.Notice):
            warn(event.message)
        elif isinstance(event, events.RunFinished) and event.reason:
            warn(event.reason)


class TerminalFrontend(PromptingFrontend):
    def __init__(self) -> None:
        self._streaming = False  # a reply is on the screen, with its line still open
        self._streamed = ""  # the last reply, if it was shown as it came
        self._plan_lines: set[tuple[str, int, str]] = set()
        self._held: list[events.Event] | None = None

    def show(self, event: events.Event) -> None:
        if self._held is None:
            self._draw(event)
        elif not isinstance(event, events.Progress):
            self._held.append(event)

    @contextmanager
    def _questioning(self) -> Iterator[None]:
        """Other calls go on meanwhile, but nothing may come between a question and its answer."""
        held: list[events.Event] = []
        self._held = held
        try:
            yield
        finally:
            self._held = None
            for event in held:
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
                note(clipped(f"→ {call_text(event)}"), "cyan")
            case events.Progress():
                note(clipped(f"  {_step(event)}{progress_text(event)}"))
            case events.ToolResult(is_error=True):
                note(f"  ✗ {_step(event)}{result_summary(event)}", "red")
            case events.ToolResult():
                note(clipped(f"  ✓ {_step(event)}{result_summary(event)}"))
            case events.Plan():
                self._show_plan(event)
            case events.Notice():
                warn(event.message)
            case events.RunFinished():
                self._finish(event)

    def _stream(self, delta: str) -> None:
        """Only to a terminal: a pipe gets the answer alone, and a reply may not be the answer."""
        if sys.stdout.isatty():
            self._streaming = True
            print(escape_controls(delta), end="", flush=True)

    def _show_plan(self, plan: events.Plan) -> None:
        """All of a new plan, and later the steps that have changed."""
        for line in todo_list(plan).splitlines():
            if (plan.id, plan.version, line) not in self._plan_lines:
                self._plan_lines.add((plan.id, plan.version, line))
                note(line, "bold")

    def _finish(self, finished: events.RunFinished) -> None:
        if finished.answer and finished.answer.strip() != self._streamed.strip():
            say(finished.answer)
        if finished.status == "failed":
            warn(finished.reason)
        elif finished.status == "paused":
            warn(finished.reason)
            answer = " --approve (or --deny)" if finished.cause == "question" else ""
            note(f"To go on: vagus resume {finished.run_id}{answer}", "bold")


def frontend_for(*, json: bool) -> Frontend:
    return JsonFrontend() if json else TerminalFrontend()


def call_text(call: events.ToolCall) -> str:
    return f"{_step(call)}{call.tool} {msgspec.json.encode(call.arguments).decode()[:1000]}"


def result_summary(result: events.ToolResult) -> str:
    return " ".join(result_text(result.content, result.structured)[:1000].split())


def _step(event: events.Event) -> str:
    return f"[{event.step}] " if event.step else ""


def progress_text(event: events.Progress) -> str:
    done = f"{event.progress / event.total:.0%}" if event.total else f"{event.progress:g}"
    return " ".join([done, *event.message.split()])
