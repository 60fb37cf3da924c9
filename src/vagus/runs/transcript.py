"""A run as a person reads it: plain text, Markdown or HTML. In each, its texts stay text."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct

from vagus import events
from vagus.agent.plans import todo_list
from vagus.events import Event
from vagus.protocol.content import result_text

SHOWN_LINES = 12
SHOWN_CHARACTERS = 1500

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
    kind: str  # user, model, call, result, error, question or note
    title: str
    text: str = ""


def passages(journal: Sequence[Event], *, whole: bool) -> Iterator[TranscriptEntry]:
    """Unless `whole`, only the start of a long result is given."""
    last_plans = {(e.id, e.version): e for e in journal if isinstance(e, events.Plan)}
    answer, ending = "", None
    for event in journal:
        if isinstance(event, events.RunStarted):
            ending = None
        elif isinstance(event, events.RunFinished):
            if ending and ending.reason == event.reason:
                continue  # `Run.rest` has repeated it
            ending = event
        if isinstance(event, events.Plan) and event is not last_plans[event.id, event.version]:
            continue
        for passage in _passages(event, answer):
            title = f"[{event.step}] {passage.title}" if event.step else passage.title
            brief = not whole and passage.kind not in ("user", "model")
            text = _start_of(passage.text) if brief else passage.text
            yield TranscriptEntry(passage.kind, " ".join(title.split()), text.strip("\n"))
        if isinstance(event, events.Reply):
            answer = event.text


def as_markdown(title: str, parts: Iterable[TranscriptEntry]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>&!#|~])", r"\\\1", text)

    blocks = [f"# {plain(title)}"]
    for part in parts:
        blocks.append(f"**{plain(part.title)}**")
        if part.text:
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", part.text))])
            blocks.append(f"{fence}\n{part.text}\n{fence}")
    return "\n\n".join(blocks)


def as_html(title: str, parts: Iterable[TranscriptEntry]) -> str:
    sections = (
        f'<section class="{part.kind}"><h2>{html.escape(part.title)}</h2>'
        f"<pre>{html.escape(part.text)}</pre></section>"
        for part in parts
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


def _passages(event: Event, last_answer: str) -> Iterator[TranscriptEntry]:
    match event:
        case events.UserMessage(by="vagus"):
            yield TranscriptEntry("note", "Vagus, to the model", event.text)
        case events.UserMessage():
            yield TranscriptEntry("user", "User" if event.by == "user" else "Prompt", event.text)
        case events.Reply() if event.text.strip():
            yield TranscriptEntry("model", "Model", event.text)
        case events.ToolCall():
            yield TranscriptEntry(
                "call", f"Call {event.id}: {event.tool}", _arguments(event.arguments)
            )
        case events.ToolResult():
            kind = "error" if event.is_error else "result"
            text = result_text(event.content, event.structured)
            yield TranscriptEntry(kind, f"{kind.title()} of {event.id}", text)
        case events.ApprovalRequired():
            yield TranscriptEntry("question", f"Question about {event.tool}", event.reason)
        case events.ApprovalAnswered(answer=answer):
            verdict = "Approved" if answer.approved else "Denied"
            edited = "" if answer.arguments is None else _arguments(answer.arguments)
            yield TranscriptEntry("question", f"{verdict} by {answer.by}", edited or answer.reason)
        case events.Plan():
            yield TranscriptEntry("model", f"Plan, version {event.version}", todo_list(event))
        case events.RunFinished():
            yield _ending(event, last_answer)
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


def _ending(finished: events.RunFinished, last_answer: str) -> TranscriptEntry:
    usage = finished.usage
    requests = "1 request" if usage.requests == 1 else f"{usage.requests} requests"
    spent = f"{requests}, {usage.input_tokens + usage.output_tokens:,} tokens"
    cost = "" if usage.cost is None else f", ${usage.cost:.4f}"
    text = finished.reason or (finished.answer if finished.answer != last_answer else "")
    kind = {"done": "note", "failed": "error", "paused": "question"}[finished.status]
    return TranscriptEntry(kind, f"{finished.status.title()} ({spent}{cost})", text)


def _arguments(arguments: dict[str, object]) -> str:
    return "\n".join(
        f"{name}: {value if isinstance(value, str) else msgspec.json.encode(value).decode()}"
        for name, value in arguments.items()
    )


def _start_of(text: str) -> str:
    start = "\n".join(text[:SHOWN_CHARACTERS].split("\n")[:SHOWN_LINES])
    return text if start == text.rstrip("\n") else f"{start}\n… {len(text):,} characters in all"
