"""A run's state, computed from its events.

This module does no I/O, and applying an event costs the same however long the run is.
"""

import re
from collections import defaultdict
from collections.abc import Iterable

import msgspec
from msgspec import Struct, field

from vagus import events
from vagus.events import Answer, ApprovalRequired, Event, ProposedCall, Reply, Usage, UserMessage
from vagus.guard.browsing import BROWSING_ONLY
from vagus.hub.search import unwrap
from vagus.protocol.result import Json

UNKNOWN_STATUSES = ("unknown", "timeout", "interrupted")  # leave a call's outcome unknown
PREVIOUS_ANSWER_CHARACTERS = 500
DELEGATED = "agent."  # begins the name of the thread of a sub-agent that the model started
UNDO = ":undo"  # in the id of the call that undoes another
HELD = "/held"  # ends the id of the call that applies what a command has held back
BY_APPROVE = "--approve"  # `Answer.by` of an answer given by `resume --approve`
OUTCOME_UNKNOWN = "outcome unknown:"  # begins the reason of each approval that asks about one

_STOPPED_NOTE = "[This answer was stopped here.]"
_UNDONE_MESSAGE = "[The user has undone the calls above, as far as they could be undone.]"


class CallState(Struct):
    """One tool call, and how far it has got."""

    id: str
    tool: str
    arguments: Json
    step: str = ""
    proposed: ProposedCall | None = None  # as the model wrote it, if the model did
    announced: bool = False  # its `tool_call` event has been recorded
    sent: events.CallSent | None = None
    result: events.ToolResult | None = None
    held_changes: events.ChangesHeld | None = None  # it has run, and these wait
    edited: Json | None = None  # the arguments that a person approved in place of the model's
    undone: bool = False
    repeated: bool = False  # the same call has had the same result earlier in this turn
    held: str = ""  # why it was held back, if it may repeat a call whose outcome is unknown
    acknowledged: bool = False  # its outcome is unknown, and a person has gone on knowing that
    # Its arguments before the journal masked them. Only the process that received them has these.
    unmasked: Json | None = None

    @property
    def in_doubt(self) -> bool:
        """Whether the call's outcome is unknown and it is not safe to repeat."""
        if self.sent is None or self.held_changes or self.sent.origin["repeatable"]:
            return False
        return self.result is None or self.result.status in UNKNOWN_STATUSES

    @property
    def has_side_effect(self) -> bool:
        """Whether the call had, or may have had, a side effect to undo.

        A program has none of its own: the calls that it makes are counted instead.
        """
        if self.sent is None or UNDO in self.id:
            return False
        if self.sent.origin["name"] in BROWSING_ONLY:
            return False
        acts = not (self.sent.origin["read_only"] or self.sent.origin.get("program"))
        if self.result is None or self.result.status in ("ok", *UNKNOWN_STATUSES):
            return acts
        data = self.result.structured  # a command can fail after it has changed files
        return acts and bool(self.sent.origin.get("bundled") and data and data.get("change"))


class TurnStart(Struct, frozen=True):
    """How far the run had got when a turn began, which is what a rewind goes back to."""

    text: str
    history: int  # the length of the main agent's history
    sent: int  # the length of `RunState.sent`
    compacted: events.Compacted
    plans: dict[str, events.Plan]


class Thread(Struct):
    """The conversation of one agent: the main agent or a sub-agent."""

    history: list[UserMessage | Reply | CallState] = field(default_factory=list)
    calls: list[CallState] = field(default_factory=list)  # of the last reply
    compacted: events.Compacted = events.Compacted(0, 0)
    # The rest is about the current turn.
    task: int = 0  # the index of its message in the history
    steps: int = 0
    corrections: int = 0  # answers that were sent back as invalid
    repeats: int = 0  # replies in a row whose calls brought nothing new
    seen: set[int] = field(default_factory=set)  # hashes of calls with their results

    def goal(self) -> str:
        """Return this turn's message, with the start of the last answer, which it may refer to."""
        before, task = [None, None, *self.history[max(0, self.task - 1) : self.task + 1]][-2:]
        goal = task.text if isinstance(task, UserMessage) else ""
        if isinstance(before, Reply):
            return f"{goal}\n\n(The previous answer: {before.text[:PREVIOUS_ANSWER_CHARACTERS]})"
        return goal

    def keep_unmasked(self, reply: Reply) -> None:
        """Give the calls of the reply that was just recorded their arguments as written."""
        for call, proposed in zip(self.calls, reply.calls, strict=True):
            call.unmasked = unwrap(proposed.tool, proposed.arguments)[1]

    def begin_turn(self) -> None:
        self.steps = self.corrections = self.repeats = 0
        self.seen.clear()


class RunState:
    """A run's conversations, calls, approvals, pins, plans and usage, as its events give them."""

    def __init__(self, earlier: Iterable[Event] = ()) -> None:
        self.threads: defaultdict[str, Thread] = defaultdict(Thread)
        self.calls: dict[str, CallState] = {}
        self.open: dict[str, CallState] = {}  # those with no result yet
        self.sent: list[CallState] = []  # in the order in which they first left
        self.unknown_outcomes: list[CallState] = []  # finished, with an unknown effect
        self.approvals: dict[str, ApprovalRequired] = {}  # those with no answer yet
        self.grants: list[tuple[events.Grant, ApprovalRequired]] = []  # with what each answered
        self.queued: list[events.MessageQueued] = []  # messages that the model has yet to read
        self.failed_prompt: events.PromptFailed | None = None  # which a resumption tries again
        self.unfinished_reply = ""  # what an earlier turn showed of a reply that never ended
        self.pins: dict[str, events.Pinned] = {}
        self.plans: dict[str, events.Plan] = {}
        # By plan, why each of its versions was given up, in order and without repeats.
        self.setbacks: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self.model: str | None = None
        self.usage = Usage()
        self.turns = 0
        self.undos = 0
        self.undoing = False  # this turn is an undo or a rewind
        self.rewound_to: TurnStart | None = None  # if it is a rewind
        self.turn_starts: list[TurnStart] = []  # of the turns that are still in the conversation
        self.ended = ""  # the status with which this turn last ended
        self.ending: events.RunFinished | None = None  # None in the middle of a turn
        self.approving = False  # a `resume --approve` is under way or was interrupted
        self.spent = Usage()  # in this turn
        self.steps = 0  # model requests in this turn
        self.delegated = False  # some of them were by a sub-agent that the model started
        self.seconds = 0.0  # in this turn, spent waiting for the model and for tools
        self._answers: defaultdict[str, dict[bytes, Answer]] = defaultdict(dict)
        self._streamed: list[str] = []  # of the main agent's reply, until it is whole
        self._last_event_at = 0.0
        self._prompt_is_new = False  # a prompt's first message begins a turn, and its others do not
        for event in earlier:
            self.apply(event)

    def answer_to(self, approval: ApprovalRequired) -> Answer | None:
        """Return the recorded answer to an approval with the same tool, arguments and reason."""
        return self._answers.get(approval.id, {}).get(_approval_content(approval))

    def provenance_denial(self, call_id: str) -> Answer | None:
        """Return the user's no to the provenance check's question about a call, if there is one."""
        for content, answer in self._answers.get(call_id, {}).items():
            if content.endswith(b',"provenance"]') and not answer.approved:
                return answer
        return None

    def apply(self, event: Event) -> None:
        if isinstance(event, events.Text | Reply | events.Progress | events.ToolResult):
            self.seconds += max(0, event.at - self._last_event_at)
        self._last_event_at = event.at
        thread = self.threads[event.step]
        match event:
            case events.RunStarted():
                self.ending = None
                self.unfinished_reply = "".join(self._streamed) or self.unfinished_reply
                self._streamed.clear()
            case events.Text(step=""):
                self._streamed.append(event.delta)
            case events.PromptUsed():
                self._prompt_is_new = True
            case events.PromptFailed():
                self.failed_prompt = event
            case UserMessage():
                self._on_user_message(thread, event)
            case events.MessageQueued():
                self.queued.append(event)
            case Reply():
                self._on_reply(thread, event)
            case events.ToolCall():
                if event.id not in self.calls:
                    self._add_call(CallState(event.id, event.tool, event.arguments, event.step))
                self.calls[event.id].announced = True
            case ApprovalRequired():
                self.approvals[event.id] = event
                if event.reason.startswith(OUTCOME_UNKNOWN) and event.id in self.calls:
                    self.calls[event.id].held = event.reason
            case events.ApprovalAnswered():
                self.approving |= event.answer.by == BY_APPROVE
                if approval := self.approvals.pop(event.id, None):
                    self._answers[event.id][_approval_content(approval)] = event.answer
                    self._note_edit(approval, event.answer)
                    if approval.kind == "plan" and not event.answer.approved:
                        plan, _, version = event.id.rpartition(".")
                        denial = f"The user denied plan {version}: {event.answer.reason}"
                        self.setbacks[plan][denial] = None
                    if event.answer.approved and event.answer.grant:
                        self.grants.append((event.answer.grant, approval))
            case events.CallSent():
                if self.calls[event.id].sent is None:
                    self.sent.append(self.calls[event.id])
                self.calls[event.id].sent = event
                if self.calls[event.id].held:
                    self._acknowledge_unknown_outcomes(event.origin["id"])
                self._close_approvals(event.id)  # an approval covers only one sending
            case events.ToolResult():
                self._on_tool_result(thread, event)
            case events.ChangesHeld():
                self.calls[event.id].held_changes = event
            case events.Pinned():
                self.pins[event.uri] = event
            case events.Unpinned():
                self.pins.pop(event.uri, None)
            case events.Compacted():
                thread.compacted = event
                self._add_usage(event.usage)
            case events.Spent():
                self.steps += 1
                self._add_usage(event.usage)
            case events.ModelSwitched():
                self.model = event.model
            case events.UndoBegun():
                self.undos, self.undoing = self.undos + 1, True
                self.rewound_to = self.failed_prompt = None
                self.approvals.clear()
                thread.history.append(UserMessage(_UNDONE_MESSAGE, by="vagus"))
            case events.Rewound():
                self._on_rewound(thread, event)
            case events.Plan():
                self.plans[event.id] = event
                for step in (each for each in event.steps if each.status == "failed"):
                    task = f"Its task in plan {event.version}: {step.task}"
                    failure = f"Step {step.id} failed: {step.result}\n  {task}"
                    self.setbacks[event.id][failure] = None
            case events.RunFinished():
                self.ended, self.ending = event.status, event
                self.approving &= event.cause == "interrupt"
                if event.status == "failed":
                    self._reset_budget_and_denials()  # whoever resumes it grants a new budget

    def _note_edit(self, approval: ApprovalRequired, answer: Answer) -> None:
        is_edit = answer.approved and answer.arguments not in (None, approval.arguments)
        if is_edit and approval.kind == "call" and approval.id in self.calls:
            self.calls[approval.id].edited = answer.arguments

    def _on_user_message(self, thread: Thread, message: UserMessage) -> None:
        if not message.step:
            self.unfinished_reply, self.failed_prompt = "", None
        if message.cut_in:
            thread.history.append(Reply(f"{message.cut_in}\n{_STOPPED_NOTE}"))
        if message.steering:
            del self.queued[:1]
            self._reset_budget_and_denials()
        elif message.by != "vagus":
            if not message.step and (message.by == "user" or self._prompt_is_new):
                self._prompt_is_new = False
                marks = len(thread.history), len(self.sent), thread.compacted, dict(self.plans)
                self.turn_starts.append(TurnStart(message.text, *marks))
            thread.task = len(thread.history)
            self.turns, self.ended, self.undoing = self.turns + 1, "", False
            self.approvals.clear()
            self._reset_budget_and_denials()
        elif thread.history and isinstance(thread.history[-1], Reply):
            thread.corrections += 1
        thread.history.append(message)
        thread.calls = []

    def _on_rewound(self, thread: Thread, event: events.Rewound) -> None:
        self.rewound_to = start = self.turn_starts[event.turn - 1]
        self.undos, self.undoing = self.undos + 1, True
        del self.turn_starts[event.turn - 1 :]
        thread.history = thread.history[: start.history]
        thread.calls, thread.task = [], 0
        thread.compacted = msgspec.structs.replace(start.compacted)  # a copy renews the window
        self.plans = dict(start.plans)
        self.approvals.clear()
        self.queued.clear()
        self.unfinished_reply, self.failed_prompt = "", None
        if any(call.undone for call in self.sent[: start.sent]):
            thread.history.append(UserMessage(_UNDONE_MESSAGE, by="vagus"))

    def _on_reply(self, thread: Thread, reply: Reply) -> None:
        if not reply.step:
            self.unfinished_reply = ""
            self._streamed.clear()
        thread.calls = []
        for proposed in reply.calls:
            # Providers reuse ids, and a slash would pose as a call inside another.
            unique = re.sub(
                "[/:]", ".", "/".join(filter(None, [reply.step, proposed.id or "call"]))
            )
            while unique in self.calls:
                unique = f"{unique}_{len(thread.history) + len(thread.calls)}"
            tool, arguments = unwrap(proposed.tool, proposed.arguments)
            thread.calls.append(
                self._add_call(CallState(unique, tool, arguments, reply.step, proposed))
            )
        thread.history += [reply, *thread.calls]
        thread.steps += 1
        self.delegated |= reply.step.startswith(DELEGATED)
        self.steps += 1
        self._add_usage(reply.usage)

    def _on_tool_result(self, thread: Thread, result: events.ToolResult) -> None:
        call = self.open.pop(result.id)
        call.result = result
        self._close_approvals(call.id)
        if call.in_doubt:
            self.unknown_outcomes.append(call)
        if UNDO in call.id and not result.is_error:
            self.calls[call.id.partition(UNDO)[0]].undone |= "/" not in call.id.partition(UNDO)[2]
        if call.proposed is None:
            return
        call_and_result = [call.tool, call.arguments, result.content, result.structured]
        signature = hash(msgspec.json.encode(call_and_result, order="sorted"))
        call.repeated = signature in thread.seen
        thread.seen.add(signature)
        if all(each.result for each in thread.calls):
            nothing_new = all(each.repeated for each in thread.calls)
            thread.repeats = thread.repeats + 1 if nothing_new else 0

    def _acknowledge_unknown_outcomes(self, tool: str) -> None:
        for call in self.unknown_outcomes:
            call.acknowledged |= call.sent is not None and call.sent.origin["id"] == tool

    def _close_approvals(self, call_id: str) -> None:
        self.approvals.pop(call_id, None)
        self._answers.pop(call_id, None)

    def _add_call(self, call: CallState) -> CallState:
        self.calls[call.id] = self.open[call.id] = call
        return call

    def _add_usage(self, usage: Usage) -> None:
        self.usage += usage
        self.spent += usage

    def _reset_budget_and_denials(self) -> None:
        """Reset the turn's budget, and forget denials so that those approvals are asked again."""
        self.spent, self.steps, self.seconds = Usage(), 0, 0.0
        self.delegated = False
        self.threads[""].begin_turn()
        for answers in self._answers.values():
            for content in [key for key, answer in answers.items() if not answer.approved]:
                del answers[content]


def _approval_content(approval: ApprovalRequired) -> bytes:
    # The provenance check's wording follows what has been read, and the release. Its question is
    # the same one for as long as the call is.
    reason = "provenance" if "outside content" in approval.reason else approval.reason
    return msgspec.json.encode([approval.tool, approval.arguments, reason], order="sorted")
