"""Sign-ins in the audit log."""

from vagus.store.audit import AuditLog
from vagus.store.signins import Consent


async def record_sign_in(
    audit: AuditLog, action: str, consent: Consent, address: str, *, by: str = "", cause: str = ""
) -> None:
    """Record a sign-in's beginning or end. `by` is who ended it, if that was not its client."""
    person = consent.person
    details = {
        "client": consent.client_name,
        "redirect_uri": consent.redirect_uri,
        "cause": cause,
        "client_id": consent.client_id,
    }
    await audit.record_event(
        "auth",
        action,
        caller=by or person.name,
        about=person.name,
        display="" if by else person.display,
        address=address,
        details={name: each for name, each in details.items() if each},
    )
