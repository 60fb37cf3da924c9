"""The guard's answer."""

from typing import Literal

from msgspec import Struct

from vagus.config.policy import Action


class Decision(Struct, frozen=True):
    action: Action
    reason: str  # a sentence for the caller, which says what would change the answer
    rule: str  # what decided, for the audit log
    firm: bool = False  # a question that only a person answers: not `--yes`, and not for good
    approver: Literal["caller", "admin"] = "caller"
