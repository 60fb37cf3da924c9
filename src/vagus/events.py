"""The events of a run. The journal is a list of them, and every interface only consumes them.

Their JSON form is public (`run --json`, the HTTP API) and is what the store keeps, so a field is
only ever added, and always with a default.
"""

from typing import Any, Literal

from msgspec import Struct


class Usage(Struct, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    requests: int = 0
    cost: float | None = None  # US dollars, where the price is known

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.requests + other.requests,
            sum(costs) if costs else None,
        )


class Attachment(Struct, frozen=True):
    """An image, a sound or a document. A model that cannot take it is given a note instead."""

    media_type: str
    data: str  # base64


class ProposedCall(Struct, frozen=True):
    """A call that the model asks for."""

    id: str
    tool: str
    arguments: dict[str, Any]
    flaw: str | None = None  # why it must not run: its arguments were cut off, or were not JSON


class Answer(Struct, frozen=True):
    """A person's answer to a request for approval."""

    approved: bool
    remember: Literal["once", "always", "read_only"] = "once"  # the last: of the tool's server
    arguments: dict[str, Any] | None = None  # edited arguments, which are checked afresh
    reason: str = ""
    by: str = "user"


class _Event(Struct, frozen=True, kw_only=True, tag_field="type"):
    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class RunStarted(_Event, frozen=True, tag="run_started"):
    run_id: str


class UserMessage(_Event, frozen=True, tag="user_message"):
    text: str
    attachments: tuple[Attachment, ...] = ()


class Text(_Event, frozen=True, tag="text"):
    delta: str


class Reply(_Event, frozen=True, tag="reply"):
    """One whole reply of the model."""

    text: str = ""
    calls: tuple[ProposedCall, ...] = ()
    usage: Usage = Usage()
    cut: bool = False  # it ended at the output limit
    opaque: Any = None  # JSON that the provider wants back unchanged: reasoning, signatures


class ToolCall(_Event, frozen=True, tag="tool_call"):
    id: str
    tool: str
    arguments: dict[str, Any]


class Progress(_Event, frozen=True, tag="progress"):
    id: str
    progress: float
    total: float | None = None
    message: str = ""


class ApprovalRequired(_Event, frozen=True, tag="approval_required"):
    id: str
    tool: str
    arguments: dict[str, Any]
    reason: str
    server: str = ""
    firm: bool = False  # only a person can answer it: `--yes` does not


class ApprovalAnswered(_Event, frozen=True, tag="approval_answered"):
    id: str
    answer: Answer


class ToolResult(_Event, frozen=True, tag="tool_result"):
    id: str
    tool: str
    is_error: bool
    content: list[dict[str, Any]]
    structured: Any = None


class Notice(_Event, frozen=True, tag="notice"):
    """Something the user should know, such as a server that failed. The model does not see it."""

    message: str


class RunFinished(_Event, frozen=True, tag="run_finished"):
    run_id: str
    status: Literal["done", "failed", "paused"]
    answer: str = ""
    usage: Usage = Usage()
    reason: str = ""  # why it failed or paused


Event = (
    RunStarted
    | UserMessage
    | Text
    | Reply
    | ToolCall
    | Progress
    | ApprovalRequired
    | ApprovalAnswered
    | ToolResult
    | Notice
    | RunFinished
)
