"""The calls of a run that a macro repeats, and the user's choices about how."""

from typing import Any

from msgspec import Struct, field

from vagus.agent.state import UNDO, CallState, RunState
from vagus.events import UserMessage
from vagus.protocol.content import value_of
from vagus.protocol.result import Json


class RecordedCall(Struct, frozen=True):
    """A successful call that was not taken back."""

    tool: str
    arguments: Json
    result: Any
    origin: Json
    at: float

    @property
    def name(self) -> str:
        """The server's own name for the tool."""
        return str(self.origin["name"])

    @property
    def reads(self) -> bool:
        return bool(self.origin.get("read_only") or self.origin.get("claims_read_only"))

    @property
    def in_browser(self) -> bool:
        return self.name.startswith("browser_")

    @property
    def gives_data(self) -> bool:
        """Whether its result can hold the job's data, unlike a schema or a receipt."""
        if self.in_browser:
            return "[ref=" in str(self.result) or "### Result" in str(self.result)
        if not self.origin["bundled"]:
            return True
        return self.name != "describe" and (self.reads or self.name.startswith("run_"))


class RecordingChoices(Struct, frozen=True):
    """What the user has said about the values of a run."""

    parameters: dict[str, str] = field(default_factory=dict)  # each with its value in the run
    model_steps: frozenset[str] = frozenset()  # arguments that the model writes on each replay
    keep: tuple[str, ...] = ()  # text that is right on every replay
    places: dict[str, frozenset[int]] = field(default_factory=dict)  # that a parameter replaces
    instructions: str = ""  # from the config, which are the user's words too
    frozen: frozenset[tuple[int, str]] = frozenset()  # calls' arguments that failed the test


def recorded_calls(state: RunState) -> tuple[list[RecordedCall], list[str]]:
    """Return the calls to repeat, and the tools of those left out because they were undone."""
    undone = {call.id.partition("/")[0] for call in state.sent if call.undone}
    calls, left_out = [], []
    for call in filter(_is_own_success, state.sent):
        assert call.sent and call.result
        origin, result = call.sent.origin, value_of(call.result.content, call.result.structured)
        if call.id in undone:
            left_out.append(origin["id"])
        else:
            calls.append(
                RecordedCall(origin["id"], call.sent.arguments, result, origin, call.sent.at)
            )
    return calls, left_out


def task_of(state: RunState) -> str:
    messages = (each for each in state.threads[""].history if isinstance(each, UserMessage))
    return "\n".join(each.text for each in messages if each.by != "vagus")


def _is_own_success(call: CallState) -> bool:
    """Return whether this is a successful tool call, and neither a nested call nor an undo."""
    if call.sent is None or call.result is None or call.result.is_error:
        return False
    return call.sent.origin["kind"] == "tool" and "/" not in call.id and UNDO not in call.id
