"""The events of a run. The journal is a list of them, and every front end displays them.

Their JSON form is public (`run --json`, the HTTP API) and is what the store keeps, so a field is
only ever added, and always with a default. The classes' docstrings appear in the API's schema.
"""

from typing import Any, Literal

from msgspec import Struct

ApprovalKind = Literal["call", "plan", "config", "sampling"]


class Usage(Struct, frozen=True):
    """The tokens, requests and cost of using a model."""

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


class Attachment(Struct, frozen=True, omit_defaults=True):
    """An image, a sound or a document. A model that cannot take it is given a note instead."""

    media_type: str
    data: str  # base64
    path: str = ""  # of the file that it was read from, if any
    upload: str = ""  # the id of that file, if it was uploaded


class AttachedText(Struct, frozen=True, omit_defaults=True):
    """The text of a file, or a command's output, that goes with a message."""

    name: str
    text: str
    path: str = ""  # of the file that it was read from, if any
    upload: str = ""  # the id of that file, if it was uploaded


class ProposedCall(Struct, frozen=True):
    """A call that the model asks for."""

    id: str
    tool: str
    arguments: dict[str, Any]
    flaw: str | None = None  # why it must not run: its arguments were cut off, or were not JSON


class Grant(Struct, frozen=True):
    """The later calls that an approval covers too. With no prefix or folder, all of its tool's."""

    prefix: str = ""  # the first words of the argument "command", which must not be compound
    folder: str = ""  # that holds every file which the call changes
    scope: Literal["run", "project"] = "run"


class Answer(Struct, frozen=True):
    """A person's answer to a request for approval."""

    approved: bool
    remember: Literal["once", "always", "read_only"] = "once"  # read_only: on the tool's server
    arguments: dict[str, Any] | None = None  # edited arguments, which are checked afresh
    reason: str = ""
    by: str = "user"
    grant: Grant | None = None
    display: str = ""  # the name of whoever answered, if `by` is an issuer's opaque id


class _Event(Struct, frozen=True, kw_only=True, tag_field="type"):
    step: str = ""  # the sub-agent that it belongs to; empty for the run's own agent
    at: float = 0  # seconds since the epoch

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class RunStarted(_Event, frozen=True, tag="run_started"):
    """Begins each turn, and each resumption of one."""

    run_id: str


class UserMessage(_Event, frozen=True, tag="user_message"):
    """A message to the model: from the user, from a server's prompt, or from Vagus."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    by: Literal["user", "prompt", "vagus"] = "user"  # only "user" is the user's own words
    documents: tuple[AttachedText, ...] = ()
    steering: bool = False  # it is the oldest queued message, and joins the turn that is under way
    cut_in: str = ""  # the start of a reply that was shown and never finished, before this message


class MessageQueued(_Event, frozen=True, tag="message_queued"):
    """The user wrote during a turn. A `user_message` follows when the model is about to read it."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    documents: tuple[AttachedText, ...] = ()


class PromptUsed(_Event, frozen=True, tag="prompt_used"):
    """The user chose a server's prompt. Its messages follow."""

    name: str
    arguments: dict[str, Any]
    text: str
    origin: dict[str, Any]


class PromptFailed(_Event, frozen=True, tag="prompt_failed"):
    """The prompt that the user chose could not be fetched. Resuming the run tries it again."""

    name: str
    arguments: dict[str, Any]
    attachments: tuple[Attachment, ...] = ()
    documents: tuple[AttachedText, ...] = ()


class OutsideText(_Event, frozen=True, tag="outside_text"):
    """Outside content that came with the conversation, and not from a call of this run."""

    source: str
    text: str


class Text(_Event, frozen=True, tag="text"):
    """The next piece of the model's reply, while it is streamed."""

    delta: str


class Reply(_Event, frozen=True, tag="reply"):
    """One whole reply of the model."""

    text: str = ""
    calls: tuple[ProposedCall, ...] = ()
    usage: Usage = Usage()
    cut: bool = False  # it ended at the output limit
    opaque: Any = None  # JSON that the provider wants back unchanged: reasoning, signatures


class ToolCall(_Event, frozen=True, tag="tool_call"):
    """A tool call has been proposed. It has not been checked or sent yet."""

    id: str  # unique in its run; a call made by a program or a macro has the id OUTER/N
    tool: str
    arguments: dict[str, Any]


class CallSent(_Event, frozen=True, tag="call_sent"):
    """The call is about to leave. Until its result follows, its outcome is unknown."""

    id: str
    arguments: dict[str, Any]  # as they were checked and approved
    origin: dict[str, Any]  # the tool, and which of its annotations were trusted


class Progress(_Event, frozen=True, tag="progress"):
    """A server's report on the progress of a call."""

    id: str
    progress: float
    total: float | None = None
    message: str = ""


class ApprovalRequired(_Event, frozen=True, tag="approval_required"):
    """The run needs a person's approval to go on."""

    id: str
    tool: str
    arguments: dict[str, Any]
    reason: str
    server: str = ""
    firm: bool = False  # only a person can answer it: `--yes` does not
    approver: Literal["caller", "admin"] = "caller"
    # What is to be approved: a tool call, a plan, a changed config, or a server's use of the model.
    kind: ApprovalKind = "call"
    expires: float | None = None  # seconds since the epoch; None: it never expires
    changes: list[dict[str, Any]] = []  # what the call would do to files, as in `ToolResult`
    destinations: tuple[str, ...] = ()  # a yes also approves these for the tool's later calls
    offer: Grant | None = None  # a grant that the answer may include


class ApprovalAnswered(_Event, frozen=True, tag="approval_answered"):
    """An approval was granted or denied."""

    id: str
    answer: Answer


class ToolResult(_Event, frozen=True, tag="tool_result"):
    """The result of a call, including one that failed or was denied."""

    id: str
    tool: str
    is_error: bool
    content: list[dict[str, Any]]
    structured: Any = None
    status: str = ""  # as in the audit log: ok, error, denied, timeout, unknown, ...
    # The files that a bundled tool wrote. Each has an absolute "path", an "action" (create,
    # replace or delete) and perhaps a "diff", as the lines of a unified diff. One that can be
    # downloaded also has the "output" id of its copy, and that copy's "size".
    changes: list[dict[str, Any]] = []
    read: list[str] = []  # the absolute paths of the files whose content it returned
    outside: list[str] = []  # the files that it read and that hold outside content
    meta: Any = None  # the result's `_meta`, if the tool has an MCP App's page to give it to


class ChangesHeld(_Event, frozen=True, tag="changes_held"):
    """A command has run, and has held back some of its changes. The call ID/held applies them."""

    id: str
    result: ToolResult  # the command's own. The final one follows once the changes are settled.
    tool: str
    arguments: dict[str, Any]


class Pinned(_Event, frozen=True, tag="pinned"):
    """A resource or a file was pinned, or has a new text."""

    uri: str
    text: str
    origin: dict[str, Any] | None = None  # None: it is a file
    outside: bool = False  # it is a file that holds outside content


class Unpinned(_Event, frozen=True, tag="unpinned"):
    """A resource or a file is no longer pinned."""

    uri: str


class Compacted(_Event, frozen=True, tag="compacted"):
    """The model reads less of the history from here on. Both marks count its messages."""

    shelved: int  # results before this mark are moved to the scratchpad, and leave an excerpt
    dropped: int  # messages before this mark are replaced by the summary
    summary: str = ""
    usage: Usage = Usage()


class ModelSwitched(_Event, frozen=True, tag="model_switched"):
    """The run uses another model from here on."""

    model: str


class Spent(_Event, frozen=True, tag="spent"):
    """A request to the model outside the conversation: for a server, or for a macro."""

    usage: Usage


class UndoBegun(_Event, frozen=True, tag="undo_begun"):
    """The user asked to take the run's calls back. The call that undoes ID has the id ID:undoN."""


class Rewound(_Event, frozen=True, tag="rewound"):
    """The user went back to before a turn. It and the later ones are undone, and then unseen."""

    turn: int  # counted from 1, among the turns that are still in the conversation


class PlanStep(Struct, frozen=True):
    """One step of a plan, which a sub-agent carries out."""

    id: str
    task: str
    needs: tuple[str, ...] = ()
    tools: tuple[str, ...] | None = None  # None: all that the planner has
    profile: str | None = None
    split: bool = False  # it gets a plan of its own
    status: Literal["waiting", "running", "done", "failed"] = "waiting"
    result: str = ""


class Plan(_Event, frozen=True, tag="plan"):
    """The whole to-do list, each time that it changes."""

    id: str
    version: int  # one more after each failure
    steps: tuple[PlanStep, ...]


class Notice(_Event, frozen=True, tag="notice"):
    """Something the user should know, such as a server that failed. The model does not see it."""

    message: str


class RunFinished(_Event, frozen=True, tag="run_finished"):
    """Ends each turn, whether it is done, has failed or is paused."""

    run_id: str
    status: Literal["done", "failed", "paused"]
    answer: str = ""
    usage: Usage = Usage()
    reason: str = ""  # why it failed or paused
    cause: Literal["", "question", "interrupt", "config", "error"] = ""  # `reason` as a code


Event = (
    RunStarted
    | UserMessage
    | MessageQueued
    | PromptUsed
    | PromptFailed
    | OutsideText
    | Text
    | Reply
    | ToolCall
    | CallSent
    | Progress
    | ApprovalRequired
    | ApprovalAnswered
    | ToolResult
    | ChangesHeld
    | Pinned
    | Unpinned
    | Compacted
    | ModelSwitched
    | Spent
    | UndoBegun
    | Rewound
    | Plan
    | Notice
    | RunFinished
)
