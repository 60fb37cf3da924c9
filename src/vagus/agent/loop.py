"""The agent loop: `next_step` decides from the journal alone, and `run_loop` acts on it.

New runs, resumed runs and sub-agents all take this path, as they keep no other state.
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
MAX_REPEATS = 7  # higher for calls that succeed, as the model may be polling
MAX_CORRECTIONS = 2

# Validates an answer: returns its final form, or raises ValueError to say what is wrong with it.
Check = Callable[[str], str]


class AskModel(Struct, frozen=True):
    """Request the model's next reply."""


class MakeCalls(Struct, frozen=True):
    """Make the calls that have no result yet."""

    calls: list[CallState]


class Correct(Struct, frozen=True):
    """Tell the model what is wrong with its answer, so that it answers again."""

    feedback: str


class Finish(Struct, frozen=True):
    """End the turn with an answer."""

    answer: str


class Stop(Struct, frozen=True):
    """End the turn without an answer."""

    reason: str


Step = AskModel | MakeCalls | Correct | Finish | Stop


def next_step(thread: Thread, max_steps: int, check: Check = str) -> Step:
    """Decide what an agent does next, given its conversation so far."""
    if waiting := [call for call in thread.calls if call.result is None]:
        return MakeCalls(waiting)

    if isinstance(last := thread.history[-1], Reply):
        try:
            return Finish(check(last.text))
        except ValueError as error:
            if thread.corrections < MAX_CORRECTIONS:
                return Correct(str(error))
            return Stop(f"The model's answer could not be used: {error}")

    failing = all(call.result and call.result.is_error for call in thread.calls)
    if thread.calls and thread.repeats >= (MAX_FAILING_REPEATS if failing else MAX_REPEATS):
        tool = thread.calls[0].tool
        return Stop(f"Stopped a loop: the model kept repeating {tool}, with the same result.")
    if thread.steps >= max_steps:
        return Stop(f"Stopped at the step limit of {max_steps}. Raise it with --max-steps.")
    return AskModel()


async def run_loop(agent: Agent, check: Check = str) -> str:
    """Run the agent until the model gives an answer that passes `check`, and return it.

    Raises `Paused` to wait for a person, and `AgentFailed` to give up.
    """
    agent.run_loop = run_loop
    while True:
        agent.read_queued_messages()
        match next_step(agent.thread, agent.max_steps, check):
            case AskModel():
                await agent.ask_model()
            case MakeCalls(calls):
                await make_calls(agent, calls)
            case Correct(feedback):
                agent.post(UserMessage(f"{feedback}\nAnswer again.", by="vagus"))
            case Finish(answer):
                return answer
            case Stop(reason):
                raise AgentFailed(reason)


def json_answer(schema: Json, text: str) -> str:
    """Extract the JSON from a reply, and validate it against `schema`.

    Raises ValueError with a message that tells the model what to correct.
    """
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


async def ask_agent(agent: Agent, message: str, parse: Callable[[str], Value]) -> Value:
    """Send a new agent one message, and return its answer as parsed by `parse`.

    If `parse` raises ValueError, the model is shown the error and answers again.
    """

    def check(text: str) -> str:
        parse(text)
        return text

    if not agent.thread.history:
        agent.post(UserMessage(message, by="vagus"))
    return parse(await run_loop(agent, check))
