"""The agent loop. `next_step` decides from the journal alone, and `run_loop` carries it out.

A new run, a resumed run and a sub-agent all take this path, as none keeps anything elsewhere.
"""

import re
from collections.abc import Callable
from itertools import islice

import jsonschema_rs
import msgspec
from msgspec import Struct

from vagus.agent.agent import Agent
from vagus.agent.calls import make_calls
from vagus.agent.run_context import AgentFailed, Value
from vagus.agent.state import CallState, Thread
from vagus.events import Reply, UserMessage
from vagus.protocol.result import Json

_FENCED = re.compile(r"```(?:json)?\s*\n(.*)\n\s*```", re.DOTALL)

MAX_FAILING_REPEATS = 3
MAX_REPEATS = 7  # more of them if they succeed, as a model may be waiting for something
MAX_CORRECTIONS = 2

# Returns the answer as it should be given, or raises ValueError with what is wrong with it.
Check = Callable[[str], str]


def json_answer(schema: Json, text: str) -> str:
    """The JSON in a reply, or a ValueError that tells the model what to mend."""
    fenced = None if text.lstrip().startswith(("{", "[", '"')) else _FENCED.search(text)
    answer = (fenced[1] if fenced else text).strip()
    try:
        value = msgspec.json.decode(answer)
    except (msgspec.DecodeError, RecursionError):
        shape = msgspec.json.encode(schema).decode()
        raise ValueError(f"The answer must be only JSON, of this schema: {shape}") from None
    errors = islice(jsonschema_rs.validator_for(schema, offline=True).iter_errors(value), 5)
    if problems := [f"/{'/'.join(map(str, e.instance_path))}: {e.message[-300:]}" for e in errors]:
        raise ValueError(f"The answer does not fit its schema: {'; '.join(problems)}")
    return answer


class AskModel(Struct, frozen=True):
    pass


class MakeCalls(Struct, frozen=True):
    calls: list[CallState]


class Correct(Struct, frozen=True):
    complaint: str


class Finish(Struct, frozen=True):
    answer: str


class Stop(Struct, frozen=True):
    reason: str


Step = AskModel | MakeCalls | Correct | Finish | Stop


def next_step(thread: Thread, max_steps: int, check: Check = str) -> Step:
    if waiting := [call for call in thread.calls if call.result is None]:
        return MakeCalls(waiting)

    if isinstance(last := thread.history[-1], Reply):
        try:
            return Finish(check(last.text))
        except ValueError as complaint:
            if thread.corrections < MAX_CORRECTIONS:
                return Correct(str(complaint))
            return Stop(f"The model's answer could not be used: {complaint}")

    failing = all(call.result and call.result.is_error for call in thread.calls)
    if thread.calls and thread.repeats >= (MAX_FAILING_REPEATS if failing else MAX_REPEATS):
        tool = thread.calls[0].tool
        return Stop(f"Stopped a loop: the model kept repeating {tool}, with the same result.")
    if thread.steps >= max_steps:
        return Stop(f"Stopped at the step limit of {max_steps}. Raise it with --max-steps.")
    return AskModel()


async def run_loop(agent: Agent, check: Check = str) -> str:
    """Go on until the model answers. Raises Paused to wait for a person, and Stuck to give up."""
    while True:
        match next_step(agent.thread, agent.max_steps, check):
            case AskModel():
                await agent.ask_model()
            case MakeCalls(calls):
                await make_calls(agent, calls)
            case Correct(complaint):
                agent.post(UserMessage(f"{complaint}\nAnswer again.", by="vagus"))
            case Finish(answer):
                return answer
            case Stop(reason):
                raise AgentFailed(reason)


async def ask_agent(agent: Agent, message: str, read: Callable[[str], Value]) -> Value:
    """Give a new agent one message, and `read` its answer. A ValueError sends that back."""

    def check(text: str) -> str:
        read(text)
        return text

    if not agent.thread.history:
        agent.post(UserMessage(message, by="vagus"))
    return read(await run_loop(agent, check))
