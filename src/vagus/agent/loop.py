"""The loop. `next_step` decides from the journal alone, and `converse` carries it out.

A new run, a resumed run and a sub-agent all take this path, as none keeps anything elsewhere.
"""

from collections.abc import Callable

from msgspec import Struct

from vagus.agent.actor import Actor
from vagus.agent.calls import make_calls
from vagus.agent.scope import Stuck, Value
from vagus.agent.state import Call, Thread
from vagus.events import Reply, UserMessage

MAX_FAILING_REPEATS = 3
MAX_REPEATS = 7  # more of them if they succeed, as a model may be waiting for something
MAX_CORRECTIONS = 2

# Returns the answer as it should be given, or raises ValueError with what is wrong with it.
Check = Callable[[str], str]


class AskModel(Struct, frozen=True):
    pass


class MakeCalls(Struct, frozen=True):
    calls: list[Call]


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


async def converse(actor: Actor, check: Check = str) -> str:
    """Go on until the model answers. Raises Paused to wait for a person, and Stuck to give up."""
    while True:
        match next_step(actor.thread, actor.max_steps, check):
            case AskModel():
                await actor.ask_model()
            case MakeCalls(calls):
                await make_calls(actor, calls)
            case Correct(complaint):
                actor.post(UserMessage(f"{complaint}\nAnswer again.", by="vagus"))
            case Finish(answer):
                return answer
            case Stop(reason):
                raise Stuck(reason)


async def consult(actor: Actor, message: str, read: Callable[[str], Value]) -> Value:
    """Give a new agent one message, and `read` its answer. A ValueError sends that back."""

    def check(text: str) -> str:
        read(text)
        return text

    if not actor.thread.history:
        actor.post(UserMessage(message, by="vagus"))
    return read(await converse(actor, check))
