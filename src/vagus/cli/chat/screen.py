"""Draws a chat's turns on a terminal, with Markdown and live progress."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from markdown_it import MarkdownIt
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import Segment, Segments
from rich.spinner import Spinner
from rich.text import Text

from vagus import events
from vagus.agent.plans import todo_list
from vagus.cli.frontend import TerminalFrontend, format_call, format_progress, format_result
from vagus.cli.output import escape_controls

_FENCE = re.compile(r" {0,3}(```+|~~~+)")
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


class ChatScreen(TerminalFrontend):
    """The chat's front end. Finished output scrolls, and the rest is redrawn below it."""

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(highlight=False)
        self._live: Live | None = None
        self._spinner = Spinner("dots", style="cyan")
        self._tail = ""  # the part of the reply whose block is still open
        self._reply = ""  # the last whole reply
        self._calls: dict[str, str] = {}  # the calls in flight, by id
        self._progress: dict[str, str] = {}
        self._plans: dict[str, events.Plan] = {}

    def _draw(self, event: events.Event) -> None:
        match event:
            case events.RunStarted():
                self._start_live()
            case events.Text(step=""):
                finished, self._tail = split_finished_blocks(self._tail + event.delta)
                self._print_markdown(finished)
            case events.Reply(step=""):
                self._reply = event.text
                self._end_reply()
            case events.ToolCall():
                self._calls[event.id] = format_call(event)
            case events.Progress():
                self._progress[event.id] = format_progress(event)
            case events.ToolResult():
                self._end_call(event.id, format_result(event), failed=event.is_error)
            case events.Plan():
                self._plans[event.id] = event
            case events.Compacted():
                self._print("Older messages were shortened to fit the context.", "dim")
            case events.Notice():
                self._print(event.message, "yellow")
            case events.RunFinished():
                self._end_turn(event)

    def _start_live(self) -> None:
        self._live = Live(console=self._console, transient=True, get_renderable=self._render_live)
        self._live.start()

    def _stop_live(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    @contextmanager
    def _prompting(self) -> Iterator[None]:
        with super()._prompting():
            self._stop_live()
            try:
                yield
            finally:
                self._start_live()

    def _render_live(self) -> RenderableType:
        """Render the plans, the calls in flight and the unfinished part of the reply.

        Rich calls this on its own thread, so it iterates over copies.
        """
        frame = self._spinner.render(self._console.get_time())
        lines = [_line(todo_list(plan), "bold") for plan in list(self._plans.values())]
        for call_id, text in list(self._calls.items()):
            line = _line(f" {text}", "")
            progress = _line(f"  {self._progress.get(call_id, '')}", "cyan")
            line.truncate(max(20, self._console.width - progress.cell_len - 2), overflow="ellipsis")
            lines.append(Text.assemble(str(frame), line, progress, no_wrap=True))
        if not self._tail:
            return Group(*lines) if self._calls else Group(*lines, frame)
        rows = self._console.render_lines(_markdown(self._tail), pad=False)
        rows = rows[-max(1, self._console.height - len(lines) - 2) :]
        return Group(*lines, Segments(each for row in rows for each in (*row, Segment.line())))

    def _end_reply(self) -> None:
        tail, self._tail = self._tail, ""
        self._print_markdown(tail)

    def _end_call(self, call_id: str, summary: str, *, failed: bool) -> None:
        self._progress.pop(call_id, None)
        mark = Text("✗ ", "red") if failed else Text("✓ ", "green")
        call = mark + _line(self._calls.pop(call_id, ""), "")
        self._console.print(call, no_wrap=True, overflow="ellipsis")
        outcome = _line(f"  {summary}", "red" if failed else "dim")
        self._console.print(outcome, no_wrap=not failed, overflow="fold" if failed else "ellipsis")

    def _end_turn(self, finished: events.RunFinished) -> None:
        self._end_reply()
        self._stop_live()
        for call_id in list(self._calls):
            self._end_call(call_id, "Not finished.", failed=True)
        while self._plans:
            self._print(todo_list(self._plans.popitem()[1]), "dim")
        if finished.answer.strip() != self._reply.strip():
            self._print_markdown(finished.answer)
        if finished.status != "done":
            style = "red" if finished.status == "failed" else "yellow"
            self._print(f"{finished.reason} /retry goes on from here.", style)

    def _print(self, text: str, style: str) -> None:
        self._console.print(_line(text, style))

    def _print_markdown(self, text: str) -> None:
        if text.strip():
            self._console.print(Group("", _markdown(text)))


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
