"""Turns a run's journal into a transcript, and renders that as Markdown or HTML.

The run's own text is always escaped, so it is never read as markup.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct

from vagus import events
from vagus.agent.plans import todo_list
from vagus.events import Event
from vagus.protocol.content import result_text
from vagus.wording import counted

PREVIEW_LINES = 12
PREVIEW_CHARACTERS = 1500

_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
section { margin: .75rem 0; padding: .1rem .8rem; border-left: 3px solid #8886 }
h2 { margin: 0; font-size: .85rem; opacity: .75; overflow-wrap: anywhere }
pre { margin: 0; white-space: pre-wrap; overflow-wrap: anywhere; font-size: .85rem }
.user pre, .model pre { font: inherit }
.user { border-color: #3b82f6 } .model { border-color: #22a565 }
.error { border-color: #e5484d } .question { border-color: #e0a100 }
"""


class TranscriptEntry(Struct, frozen=True):
    """One titled block of a transcript, such as a message, a call or a result."""

    kind: str  # user, model, call, result, error, question or note
    title: str
    text: str = ""


def transcript_entries(journal: Sequence[Event], *, whole: bool) -> Iterator[TranscriptEntry]:
    """Yield the transcript's entries, with only the latest state of each plan version.

    Unless `whole` is set, long texts other than the user's and the model's are truncated.
    """
    last_plans = {(e.id, e.version): e for e in journal if isinstance(e, events.Plan)}
    answer, last_finish = "", None
    for event in journal:
        if isinstance(event, events.RunStarted):
            last_finish = None
        elif isinstance(event, events.RunFinished):
            if last_finish and last_finish.reason == event.reason:
                continue  # a change between turns, such as a pin, repeats the last ending
            last_finish = event
        if isinstance(event, events.Plan) and event is not last_plans[event.id, event.version]:
            continue
        for entry in _entries_for(event, answer):
            title = f"[{event.step}] {entry.title}" if event.step else entry.title
            shorten = not whole and entry.kind not in ("user", "model")
            text = _truncate(entry.text) if shorten else entry.text
            yield TranscriptEntry(entry.kind, " ".join(title.split()), text.strip("\n"))
        if isinstance(event, events.Reply):
            answer = event.text


def as_markdown(title: str, entries: Iterable[TranscriptEntry]) -> str:
    """Render a transcript as Markdown, with each text in a code fence."""

    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>&!#|~])", r"\\\1", text)

    blocks = [f"# {escape(title)}"]
    for entry in entries:
        blocks.append(f"**{escape(entry.title)}**")
        if entry.text:
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", entry.text))])
            blocks.append(f"{fence}\n{entry.text}\n{fence}")
    return "\n\n".join(blocks)


def as_html(title: str, entries: Iterable[TranscriptEntry]) -> str:
    """Render a transcript as one HTML page that loads nothing and runs nothing."""
    sections = (
        f'<section class="{entry.kind}"><h2>{html.escape(entry.title)}</h2>'
        f"<pre>{html.escape(entry.text)}</pre></section>"
        for entry in entries
    )
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    head = (
        '<!doctype html>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<title>{html.escape(title)}</title>\n<style>{_STYLE}</style>\n"
        f"<h1>{html.escape(title)}</h1>"
    )
    return "\n".join([head, *sections])


def _entries_for(event: Event, last_answer: str) -> Iterator[TranscriptEntry]:
    match event:
        case events.UserMessage(by="vagus"):
            yield TranscriptEntry("note", "Vagus, to the model", event.text)
        case events.UserMessage():
            yield TranscriptEntry("user", "User" if event.by == "user" else "Prompt", event.text)
            for each in event.documents:
                yield TranscriptEntry("note", f"Attached: {each.name}", each.text)
        case events.Reply() if event.text.strip():
            yield TranscriptEntry("model", "Model", event.text)
        case events.ToolCall():
            yield TranscriptEntry(
                "call", f"Call {event.id}: {event.tool}", _format_arguments(event.arguments)
            )
        case events.ToolResult():
            kind = "error" if event.is_error else "result"
            text = result_text(event.content, event.structured)
            yield TranscriptEntry(kind, f"{kind.title()} of {event.id}", text)
        case events.ApprovalRequired():
            yield TranscriptEntry("question", f"Question about {event.tool}", event.reason)
        case events.ApprovalAnswered(answer=answer):
            verdict = "Approved" if answer.approved else "Denied"
            edited = "" if answer.arguments is None else _format_arguments(answer.arguments)
            yield TranscriptEntry(
                "question", f"{verdict} by {answer.display or answer.by}", edited or answer.reason
            )
        case events.Plan():
            yield TranscriptEntry("model", f"Plan, version {event.version}", todo_list(event))
        case events.RunFinished():
            yield _finish_entry(event, last_answer)
        case events.Notice():
            yield TranscriptEntry("note", "Notice", event.message)
        case events.Pinned():
            yield TranscriptEntry("note", f"Pinned {event.uri} ({len(event.text):,} characters)")
        case events.Unpinned():
            yield TranscriptEntry("note", f"Unpinned {event.uri}")
        case events.Compacted():
            yield TranscriptEntry("note", "The context was compacted", event.summary)
        case events.ModelSwitched():
            yield TranscriptEntry("note", f"The model is now {event.model}")
        case events.UndoBegun():
            yield TranscriptEntry("user", "Undo")
        case events.Rewound():
            yield TranscriptEntry("user", f"Rewind to before turn {event.turn}")


def _finish_entry(finished: events.RunFinished, last_answer: str) -> TranscriptEntry:
    usage = finished.usage
    requests = counted(usage.requests, "request")
    usage_text = f"{requests}, {usage.input_tokens + usage.output_tokens:,} tokens"
    cost = "" if usage.cost is None else f", ${usage.cost:.4f}"
    text = finished.reason or (finished.answer if finished.answer != last_answer else "")
    kind = {"done": "note", "failed": "error", "paused": "question"}[finished.status]
    return TranscriptEntry(kind, f"{finished.status.title()} ({usage_text}{cost})", text)


def _format_arguments(arguments: dict[str, object]) -> str:
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else msgspec.json.encode(value).decode()}"
        for name, value in arguments.items()
    )


def _truncate(text: str) -> str:
    start = "\n".join(text[:PREVIEW_CHARACTERS].split("\n")[:PREVIEW_LINES])
    return text if start == text.rstrip("\n") else f"{start}\n… {len(text):,} characters in all"
