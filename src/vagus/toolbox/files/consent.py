"""Asking the user before a secret is read or Git's own folder is written."""

from collections.abc import Callable
from typing import Any

from mcp.server.mcpserver import Context
from mcp.server.mcpserver.resolve import Elicit, ElicitationResult
from pydantic import BaseModel, Field

from vagus.sandbox.roots import Access, NeedsConsent, Roots


class Consent(BaseModel):
    allow: bool = Field(description="Allow it this once")


Answer = ElicitationResult[Consent]


def asking(
    roots: Roots, access: Access
) -> Callable[[str, Context[Any, Any]], Consent | Elicit[Consent]]:
    """A resolver that asks about a tool's `path`, if that needs leave and someone can be asked."""

    def ask(path: str, context: Context[Any, Any]) -> Consent | Elicit[Consent]:
        try:
            roots.check(path, access)
        except NeedsConsent:
            if _can_ask(context):
                target = roots.check(path, access, leave=True)
                question = f"Let the model {access} {str(target)!r}? It is a sensitive file."
                return Elicit(question, Consent)
        return Consent(allow=False)

    return ask


def given(answer: Answer) -> bool:
    return answer.action == "accept" and answer.data.allow


def _can_ask(context: Context[Any, Any]) -> bool:
    offered = context.client_capabilities.elicitation if context.client_capabilities else None
    return offered is not None and (offered.form is not None or offered.url is None)
