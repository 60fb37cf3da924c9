"""Asks the user, by elicitation, before a secret is read or the `.git` folder is written."""

from collections.abc import Callable
from typing import Any

from mcp.server.mcpserver import Context
from mcp.server.mcpserver.resolve import Elicit, ElicitationResult
from pydantic import BaseModel, Field

from vagus.sandbox.roots import Access, NeedsConsent, Roots
from vagus.toolbox.effects import FileChange, PreviewEnded, current_effects


class Consent(BaseModel):
    allow: bool = Field(description="Allow it this once")


ConsentAnswer = ElicitationResult[Consent]


def asking(
    roots: Roots, access: Access
) -> Callable[[str, Context[Any, Any]], Consent | Elicit[Consent]]:
    """Return a resolver that asks the user for consent if the tool's `path` needs it.

    A client that cannot show a form is not asked, and consent is withheld. The SDK sends the
    resolver's qualified name as the key of the input request.
    """

    def ask(path: str, context: Context[Any, Any]) -> Consent | Elicit[Consent]:
        try:
            roots.check(path, access)
        except NeedsConsent:
            if _supports_form_elicitation(context):
                target = roots.check(path, access, consented=True)
                if (effects := current_effects()).preview:
                    # Without consent, even an error could give away what the file holds.
                    exists = target.exists()
                    effects.changes.append(
                        FileChange(str(target), "replace" if exists else "create")
                    )
                    raise PreviewEnded from None
                question = f"Let the model {access} {str(target)!r}? It is a sensitive file."
                return Elicit(question, Consent)
        return Consent(allow=False)

    return ask


def has_consent(answer: ConsentAnswer) -> bool:
    return answer.action == "accept" and answer.data.allow


def _supports_form_elicitation(context: Context[Any, Any]) -> bool:
    capability = context.client_capabilities.elicitation if context.client_capabilities else None
    return capability is not None and (capability.form is not None or capability.url is None)
