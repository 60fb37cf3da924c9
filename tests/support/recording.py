"""Records a macro from calls that are written out, and replays it in the real interpreter."""

import json
import time

from vagus import events
from vagus.agent.state import RunState
from vagus.macros.interpreter import interpret
from vagus.protocol.result import Result
from vagus.runs.recording.saving import record_macro
from vagus.runs.recording.steps import RecordingChoices

READING = ("query", "read", "browser_snapshot")


class Stopped(Exception):
    """The replay stopped. `made` has the tools that it had called."""

    def __init__(self, reason, made):
        super().__init__(reason)
        self.made = made


def rows(columns, *cells):
    """A result of the bundled tool `tables__query`."""
    return {"columns": columns.split(), "rows": [list(row) for row in cells], "truncated": False}


def _text(result):
    return result if isinstance(result, str) else json.dumps(result)


async def recorded(task, calls, composed=(), keep=(), places=None, **parameters):
    state = RunState([events.UserMessage(task)])
    for number, (tool, arguments, result) in enumerate(calls):
        origin = {"id": tool, "name": tool, "kind": "tool", "schema": "0", "repeatable": False}
        origin |= {
            "bundled": tool in ("write_file", "send", "create"),
            "read_only": tool in READING,
        }
        content = [{"type": "text", "text": _text(result)}]
        state.apply(events.ToolCall(str(number), tool, arguments))
        state.apply(events.CallSent(str(number), arguments, origin, at=time.time()))
        state.apply(events.ToolResult(str(number), tool, False, content))
    choices = RecordingChoices(parameters, frozenset(composed), keep, places or {})
    return await record_macro("r1", state, choices)


async def calls_of(recording, results, now=None, **parameters):
    """The tool and arguments of each call. A tuple has the results of a tool's calls in turn."""
    made = []

    async def call(_key, tool, arguments):
        if tool == "ask_model":
            return Result.text(f"<{arguments['prompt']}>")
        result = results.get(tool, "ok")
        if isinstance(result, tuple):
            result = result[sum(each == tool for each, _ in made)]
        made.append((tool, arguments))
        return Result.text(_text(result))

    outcome = await interpret(recording.code, parameters, call, now or time.time())
    if outcome.error:
        raise Stopped(outcome.error, [tool for tool, _ in made])
    return made


async def replayed(recording, results, **parameters):
    """The arguments of its last call."""
    return (await calls_of(recording, results, **parameters))[-1][1]
