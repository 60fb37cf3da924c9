"""Draws a chat's turns on a terminal, with Markdown and live progress."""

import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from markdown_it import MarkdownIt
from prompt_toolkit import PromptSession
from rich.console import Console, Group, RenderableType
from rich.markdown import Markdown
from rich.segment import Segment, Segments
from rich.spinner import Spinner
from rich.text import Text

from vagus import events
from vagus.agent.plans import todo_list
from vagus.cli.chat.steering import SteeringLine
from vagus.cli.frontend import TerminalFrontend, format_call, format_progress
from vagus.cli.output import escape_controls
from vagus.cli.results import StyledLine
from vagus.emphasis import chinese_emphasis

LIVE_OUTPUT_LINES = 4  # of a call that reports several, as a command does

_FENCE = re.compile(r" {0,3}(```+|~~~+)")
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.use(chinese_emphasis)


class ChatScreen(TerminalFrontend):
    """The chat's front end. Finished output scrolls, and the rest is redrawn below it."""

    def __init__(self, editor: PromptSession[str]) -> None:
        super().__init__()
        self.line = SteeringLine(editor, self._status)
        self._console = Console(file=sys.stdout, highlight=False)
        self._is_report = False  # the turn's answer is a list of calls, and not Markdown
        self._queued: list[str] = []  # messages that the model has yet to read
        self._spinner = Spinner("dots", style="cyan")
        self._tail = ""  # the part of the reply whose block is still open
        self._reply = ""  # the last whole reply
        self._calls: dict[str, str] = {}  # the calls in flight, by id
        self._progress: dict[str, events.Progress] = {}
        self._plans: dict[str, events.Plan] = {}

    @asynccontextmanager
    async def listening(self, on_line: Callable[[str], None]) -> AsyncIterator[None]:
        self.line.on_line = on_line
        self.line.open()
        try:
            yield
        finally:
            await self.line.close()

    def suggest(self, message: str) -> None:
        self.line.draft = self.line.draft or message

    def _draw(self, event: events.Event) -> None:
        match event:
            case events.UndoBegun() | events.Rewound():
                self._is_report = True
            case events.MessageQueued():
                self._queued.append(event.text)
            case events.UserMessage(steering=True):
                del self._queued[:1]
                self._output(Text("\n> ", "bold green") + _line(event.text, "not bold default"))
            case events.Text(step=""):
                finished, self._tail = split_finished_blocks(self._tail + event.delta)
                self._print_markdown(finished)
            case events.Reply(step=""):
                self._reply = event.text
                self._end_reply()
            case events.ToolCall():
                self._calls[event.id] = format_call(event)
            case events.CallSent() if event.id not in self._calls:  # proposed in an earlier turn
                call = events.ToolCall(
                    event.id, event.origin["id"], event.arguments, step=event.step
                )
                self._calls[event.id] = format_call(call)
            case events.Progress():
                self._progress[event.id] = event
            case events.ToolResult() if event.status != "interrupted":  # shown as its turn ended
                self._calls.setdefault(event.id, event.tool)
                self._end_call(event.id, self._result_lines(event), failed=event.is_error)
            case events.Plan():
                self._plans[event.id] = event
            case events.Compacted():
                self._print("Older messages were shortened to fit the context.", "dim")
            case events.Notice():
                self._print(event.message, "yellow")
            case events.RunFinished():
                self._end_turn(event)

    @asynccontextmanager
    async def _prompting(self) -> AsyncIterator[None]:
        """Put the steering line away, with what is typed in it, while a question is shown."""
        await self.line.wait_for_pause()
        await self.line.close()
        async with super()._prompting():
            yield
        self.line.open()

    def _status(self) -> str:
        """Render the plans, the calls in flight and the unfinished part of the reply."""
        console = self._console
        frame = str(self._spinner.render(console.get_time()))
        lines = [_line(todo_list(plan), "bold") for plan in self._plans.values()]
        for call_id, text in self._calls.items():
            lines += self._call_status(frame, text, self._progress.get(call_id))
        if self._tail:
            parts: list[RenderableType] = [*lines, _markdown(self._tail)]
        else:
            parts = [*lines] if self._calls else [*lines, Text(frame, "cyan")]
        for text in self._queued:
            parts.append(_one_row(f"> {' '.join(text.split())}", "dim"))
        # One column less, as the prompt would wrap a full row.
        rows = console.render_lines(
            Group(*parts), console.options.update_width(console.width - 1), pad=False
        )
        rows = rows[-max(1, console.height - 4) :]
        with console.capture() as capture:
            console.print(Segments(each for row in rows for each in (*row, Segment.line())), end="")
        return capture.get()

    def _call_status(self, frame: str, call: str, progress: events.Progress | None) -> list[Text]:
        output = progress.message.strip().splitlines() if progress else []
        brief = format_progress(progress) if progress and len(output) < 2 else ""
        line, report = _line(f" {call}", ""), _line(f"  {brief}", "cyan")
        line.truncate(max(20, self._console.width - report.cell_len - 3), overflow="ellipsis")
        last = [] if brief else output[-LIVE_OUTPUT_LINES:]
        head = Text.assemble(frame, line, report, no_wrap=True)
        return [head, *(_one_row(f"  {each}", "dim") for each in last)]

    def _end_reply(self) -> None:
        tail, self._tail = self._tail, ""
        self._print_markdown(tail)

    def _end_call(self, call_id: str, lines: list[StyledLine], *, failed: bool) -> None:
        self._progress.pop(call_id, None)
        mark = Text("✗ ", "red") if failed else Text("✓ ", "green")
        call = mark + _line(self._calls.pop(call_id, ""), "")
        rows = [call, *(_line(f"  {text}", style) for text, style in lines)]
        for row in rows[: 1 if failed else None]:  # an error is shown whole
            row.truncate(self._console.width, overflow="ellipsis")
        self._output(Group(*rows))

    def _end_turn(self, finished: events.RunFinished) -> None:
        self._end_reply()
        for call_id in list(self._calls):
            self._end_call(call_id, [StyledLine("Not finished.", "red")], failed=True)
        while self._plans:
            self._print(todo_list(self._plans.popitem()[1]), "dim")
        if finished.answer.strip() != self._reply.strip():
            if self._is_report:
                self._print(finished.answer, "")
            else:
                self._print_markdown(finished.answer)
        self._is_report = False
        if finished.status != "done":
            style = "red" if finished.status == "failed" else "yellow"
            self._print(f"{finished.reason} /retry goes on from here.", style)
        if self._queued:
            self._print("The model reads what you typed when the chat goes on.", "dim")
            self._queued.clear()

    def _output(self, renderable: RenderableType) -> None:
        with self.line.printing_above():
            self._console.print(renderable)

    def _print(self, text: str, style: str) -> None:
        self._output(_line(text, style))

    def _print_markdown(self, text: str) -> None:
        if text.strip():
            self._output(Group("", _markdown(text)))


def split_finished_blocks(text: str) -> tuple[str, str]:
    """Split streamed Markdown into the blocks that can no longer change, and the rest."""
    cut = position = 0
    fence, after_blank = "", False
    for line in text.splitlines(keepends=True):
        if after_blank and not fence and not line[0].isspace():
            cut = position
        if found := _FENCE.match(line):
            fence = ("" if found[1].startswith(fence) else fence) if fence else found[1]
        after_blank = not line.strip()
        position += len(line)
    return text[:cut], text[cut:]


def _markdown(text: str) -> Markdown:
    markdown = Markdown("", hyperlinks=False)
    # Rich's own parser drops anything that looks like HTML.
    markdown.parsed = _PARSER.parse(escape_controls(text))
    return markdown


def _line(text: str, style: str) -> Text:
    return Text(escape_controls(text), style)


def _one_row(text: str, style: str) -> Text:
    return Text(escape_controls(text), style, no_wrap=True, overflow="ellipsis")
